// How far a fleet's run has come.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { badge } from "./basics.js";

const SHARES = { completed: "good", failed: "bad", cancelled: "plain", running: "busy" };

export const runStatus = (run) =>
  run.status === "finished"
    ? badge(run.failed ? "pending" : "completed", "Finished")
    : badge(run.status);

export const ended = (run) =>
  `${number(run.completed + run.failed + run.cancelled)} of ${number(run.total)} ended`;

export function runProgress(run) {
  const share = ([name, tone]) => {
    const part = h(`span.${tone}`);
    part.style.width = `${(100 * run[name]) / (run.total || 1)}%`;
    return part;
  };
  const label = [...Object.keys(SHARES), "queued"]
    .map((name) => `${number(run[name])} ${name}`)
    .join(", ");
  return h(
    "div.shares",
    { role: "img", "aria-label": label, title: label },
    Object.entries(SHARES).map(share),
  );
}
