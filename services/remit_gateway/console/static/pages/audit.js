// Searching the log, and checking it against its seals.

import { getAll, inquire } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { allOf, count, moment, words } from "../lib/format.js";
import { isBoundToScope } from "../lib/session.js";
import { badge, card, empty, heading, later, notice, taskLink, when } from "../parts/basics.js";
import { button, choiceFilter, filters, textFilter } from "../parts/controls.js";
import { paged, table } from "../parts/lists.js";

const KINDS = ["verdict", "decision", "tool-call", "model-call", "task", "control", "erasure"];
const PERIODS = [
  ["", "Any time"],
  ["1", "Last hour"],
  ["24", "Last day"],
  ["168", "Last 7 days"],
  ["720", "Last 30 days"],
];

const COLUMNS = {
  When: ({ at }) => h("time", moment(at)),
  What: ({ kind, tool }) => [words(kind), tool && h("code.chip", tool)],
  Outcome: ({ outcome, detail }) => [outcome && badge(outcome), detail && h("small", detail)],
  Agent: ({ agent }) => agent,
  By: ({ people }) => allOf(people),
  Task: ({ task_id: id }) => id && taskLink(id),
};

export default async function audit({ query, signal }) {
  const { kind, agent, tool, person, task_id, scope, hours } = query;
  const since = hours ? Date.now() - hours * 3_600_000 : null;
  const findings = paged({
    signal,
    path: "/audit",
    query: { kind, agent, tool, person, task_id, scope, since },
    show: (items) => table("Findings", items, COLUMNS),
    none: empty("audit", "Nothing was found", "Names must match whole. Try fewer filters."),
  });
  return [
    heading(
      "Audit",
      "What was done, allowed and decided, newest first. Findings hold facts and no content.",
    ),
    !isBoundToScope() && card(null, later(seals(signal))),
    filters(
      choiceFilter("Kind", "kind", [["", "Any"], ...KINDS.map((each) => [each, words(each)])]),
      choiceFilter("Period", "hours", PERIODS),
      textFilter("Agent", "agent"),
      textFilter("Tool", "tool"),
      textFilter("Person", "person"),
      textFilter("Task", "task_id"),
      textFilter("Scope", "scope", "site=north"),
    ),
    later(findings, "Searching…"),
  ];
}

async function seals(signal) {
  const newest = await getAll("/audit/seals", {}, signal);
  const result = h("div.report", { role: "status" });
  const verify = () =>
    fill(
      result,
      later(inquire("/audit/verify", {}, signal).then(verdict), "Reading the whole log…"),
    );
  const records = newest.reduce((total, seal) => total + seal.records, 0);
  const state = newest.length
    ? [
        `${count(records, "record")} under seal in ${count(newest.length, "partition")}. The newest seal was signed `,
        when(Math.max(...newest.map(({ at }) => at))),
        ".",
      ]
    : "Nothing is sealed yet.";
  return [
    h(
      "div.row.apart",
      h("div", h("h2", "Seals"), h("p.muted", state)),
      button("Verify the log", verify),
    ),
    result,
  ];
}

function verdict({ ok, seals, records, faults, unsealed }) {
  const tail = unsealed.reduce((total, each) => total + each.records, 0);
  if (ok) {
    const rest = tail > 0 && ` The newest ${count(tail, "record")} had yet to be sealed.`;
    return notice(
      "good",
      "The log matches its seals",
      h("p", `${count(records, "record")} and ${count(seals, "seal")} were checked.`, rest),
    );
  }
  const fault = ({ topic, partition, number, offset, problem }) =>
    h(
      "li",
      h("code", topic),
      `, partition ${partition}, record ${number} at offset ${offset}: ${problem}`,
    );
  return notice(
    "bad",
    "The log and its seals disagree",
    h("ul.plain", faults.map(fault)),
    h("p", "Nothing after a fault in its partition is proved."),
  );
}
