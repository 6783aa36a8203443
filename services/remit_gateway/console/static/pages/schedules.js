import { go } from "../lib/address.js";
import { post, route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { may } from "../lib/session.js";
import { badge, empty, heading, link, scopeChips, when } from "../parts/basics.js";
import { ask, attempts, button } from "../parts/controls.js";
import { paged, table } from "../parts/lists.js";

const SKIPS = { missed: "the time was missed", overlap: "the last task had not ended" };

const COLUMNS = {
  Schedule: ({ name, scope }) => [h("strong", name), scopeChips(scope)],
  Target: ({ target }) => target,
  Times: ({ cron, timezone }) => [h("code", cron), h("small", timezone)],
  Next: ({ paused, next_at: at }) => (paused ? badge("paused") : at ? when(at, "due") : "Never"),
  Last: (schedule) => [
    schedule.last_task_id
      ? link("tasks", schedule.last_task_id, when(schedule.last_at))
      : "Not yet",
    schedule.last_status && badge(schedule.last_status),
    schedule.skipped_at > (schedule.last_at ?? 0) &&
      h("small", "Skipped ", when(schedule.skipped_at), `: ${SKIPS[schedule.skipped_why]}`),
  ],
};

export default async function schedules({ signal }) {
  const report = h("div.report");
  const attempt = attempts(report, report);
  function actions({ name, target, paused }) {
    const send = (action) =>
      post(route`/schedules/${name}/controls`, { action }).then(() => go(location.hash));
    const fire = () =>
      ask({
        title: `Run ${name} now?`,
        content: h("p", `This starts a real task of ${target}, beside the scheduled ones.`),
        verb: "Run now",
        action: () => send("fire"),
      });
    return [
      button(paused ? "Resume" : "Pause", () => attempt(() => send(paused ? "resume" : "pause"))),
      button("Run now", fire),
    ];
  }
  const columns = { ...COLUMNS, ...(may("administer") && { Actions: actions }) };
  return [
    heading("Schedules", "Goals that start by the clock."),
    report,
    await paged({
      signal,
      path: "/schedules",
      every: 5000,
      show: (items) => table("Schedules", items, columns),
      none: empty(
        "schedules",
        "No schedules",
        "Declare one in your app, and its next and last times appear here.",
      ),
    }),
  ];
}
