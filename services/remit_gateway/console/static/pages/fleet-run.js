// One run of a fleet, with its results.

import { address, go } from "../lib/address.js";
import { get, post, route } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, cut, number } from "../lib/format.js";
import { watch } from "../lib/live.js";
import { mayActOn } from "../lib/session.js";
import { backLink, badge, card, empty, figures, heading, taskLink, when } from "../parts/basics.js";
import { ask, attempts, button, tabs } from "../parts/controls.js";
import { paged, table } from "../parts/lists.js";
import { ended, runProgress, runStatus } from "../parts/run.js";

const RESULTS = {
  Job: (task) => taskLink(task.task_id),
  Status: (task) => badge(task.status),
  Input: (task) => h("span.text", cut(task.input ?? "", 80)),
  Result: (task) => h("span.text", cut(task.output ?? task.error ?? task.error_code ?? "", 200)),
  Ended: (task) => task.finished_at && when(task.finished_at),
};

export default async function fleetRun({ id, query, signal }) {
  const path = route`/fleets/${id}/runs/${query.run}`;
  const [status, tools, body, report] = ["span", "div.row", "div.stack", "div.report"].map((name) =>
    h(name),
  );
  const attempt = attempts(tools, report);
  const send = (action) => post(`${path}/controls`, { action }).then(show);

  function show(run) {
    const { queued, running, completed, failed, cancelled } = run;
    const counts = {
      Queued: queued,
      Running: running,
      "Awaiting approval": run.awaiting_approval,
      Completed: completed,
      Failed: failed,
      Cancelled: cancelled,
    };
    fill(status, runStatus(run));
    fill(
      body,
      card(ended(run), runProgress(run)),
      figures(Object.fromEntries(Object.entries(counts).map(([name, n]) => [name, number(n)]))),
    );
    fill(
      tools,
      mayActOn("control", run) && [
        run.status === "running" && button("Pause", () => attempt(() => send("pause"))),
        run.status === "paused" && button("Resume", () => attempt(() => send("resume"))),
        failed > 0 &&
          !run.status.startsWith("cancel") &&
          button("Retry the failed", () => askToRetry(path, failed)),
        ["running", "paused"].includes(run.status) &&
          button("Cancel", () => askToCancel(send), "danger"),
      ],
    );
  }

  const [results] = await Promise.all([
    paged({
      signal,
      path: `${path}/results`,
      query: { status: query.status },
      every: 5000,
      show: (items) => table("Results", items, RESULTS),
      none: empty("tasks", "No such results yet", "Jobs appear here in the order that they end."),
    }),
    watch(signal, () => get(path, {}, signal), show, 1500),
  ]);
  return [
    backLink(address("fleets"), "Fleets"),
    heading([id, " ", status], h("code", query.run), tools),
    report,
    body,
    h(
      "div.row.apart",
      h("h2", "Results"),
      tabs("Results", "status", [
        ["", "All"],
        ["failed", "Failed"],
      ]),
    ),
    results,
  ];
}

function askToCancel(send) {
  ask({
    title: "Cancel this run?",
    content: h("p", "Its queued jobs never start. Those that are running may finish."),
    verb: "Cancel the run",
    look: "danger",
    action: () => send("cancel"),
  });
}

function askToRetry(path, failed) {
  ask({
    title: `Retry ${count(failed, "failed job")}?`,
    content: h(
      "p",
      "Each starts afresh as a new task, so a tool that it had called may run again. A job gets three attempts in all.",
    ),
    verb: "Retry",
    async action() {
      let cursor;
      do ({ cursor } = await post(`${path}/retry`, { cursor }));
      while (cursor);
      go(location.hash);
    },
  });
}
