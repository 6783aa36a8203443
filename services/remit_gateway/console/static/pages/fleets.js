// Each fleet with its newest runs, or one fleet with all of them.

import { address } from "../lib/address.js";
import { get, getAll, route } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { watch } from "../lib/live.js";
import {
  backLink,
  badge,
  card,
  empty,
  facts,
  heading,
  idLink,
  link,
  when,
} from "../parts/basics.js";
import { paged, table } from "../parts/lists.js";
import { ended, runProgress, runStatus } from "../parts/run.js";
import runPage from "./fleet-run.js";

const NEWEST = 5;

const RUNS = {
  Run: (run) => idLink(address("fleets", run.fleet, { run: run.run_id }), run.run_id),
  Status: runStatus,
  Progress: (run) => [
    runProgress(run),
    h("small", ended(run), run.failed > 0 && `, ${number(run.failed)} failed`),
  ],
  "Requested by": (run) => run.requested_by,
  Started: (run) => when(run.created_at),
};

export default async function fleets(place) {
  const { id, query, signal } = place;
  if (id) return query.run ? runPage(place) : allRuns(place);
  const body = h("div.stack");
  const withRuns = async (fleet) => [
    fleet,
    await get(route`/fleets/${fleet.name}/runs`, { limit: NEWEST }, signal),
  ];
  const load = async () => Promise.all((await getAll("/fleets", {}, signal)).map(withRuns));
  const none = empty(
    "fleets",
    "No fleets",
    "A fleet runs many jobs through one agent, a few at a time. Declare one in your app.",
  );
  await watch(signal, load, (all) => fill(body, all.length ? all.map(fleetCard) : none), 3000);
  return [heading("Fleets", "Many jobs for one agent, within a limit."), body];
}

function fleetCard([fleet, runs]) {
  const of = (now, most) => `${number(now)}${most ? ` of at most ${number(most)}` : ""}`;
  return card(
    [fleet.name, " ", fleet.removed && badge("removed")],
    facts({
      Target: fleet.target,
      Running: of(fleet.running, fleet.max_running),
      Queued: of(fleet.queued, fleet.max_queue),
    }),
    runs.items.length
      ? table(`Runs of ${fleet.name}`, runs.items, RUNS)
      : h("p.muted", "No runs yet."),
    runs.cursor && link("fleets", fleet.name, `All runs of ${fleet.name}`),
  );
}

async function allRuns({ id, signal }) {
  const runs = await paged({
    signal,
    path: route`/fleets/${id}/runs`,
    every: 3000,
    show: (items) => table("Runs", items, RUNS),
    none: empty(
      "fleets",
      "No runs yet",
      "Submit jobs to this fleet, and their progress appears here.",
    ),
  });
  return [backLink(address("fleets"), "Fleets"), heading(id, "Its runs, newest first."), runs];
}
