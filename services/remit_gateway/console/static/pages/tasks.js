import { address } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { duration, money, words } from "../lib/format.js";
import { may } from "../lib/session.js";
import { badge, empty, heading, scopeChips, taskLink, when } from "../parts/basics.js";
import { choiceFilter, filters, textFilter } from "../parts/controls.js";
import { paged, table } from "../parts/lists.js";

const STATUSES = [
  "scheduled",
  "running",
  "awaiting_approval",
  "paused",
  "completed",
  "failed",
  "cancelled",
];

const COLUMNS = {
  Task: (task) => taskLink(task.task_id),
  Status: (task) => [
    badge(task.status),
    task.stranded && badge("failed", "Stranded"),
    task.error_code && h("small", task.error_code),
  ],
  Agent: (task) => task.agent,
  "Requested by": (task) => task.requested_by,
  Scope: (task) => scopeChips(task.scope),
  Started: (task) => task.created_at && when(task.created_at),
  Took: (task) => task.finished_at && duration(task.finished_at - task.created_at),
  Cost: (task) => task.total_cost_usd > 0 && money(task.total_cost_usd),
};

export default async function tasks({ query: { search, status }, signal }) {
  const tryOne = may("submit") && [" Or ", h("a", { href: address("chat") }, "try an agent"), "."];
  return [
    heading("Tasks", "Newest first, as they happen."),
    filters(
      textFilter("Find", "search", "A whole id, agent, requester or site=north"),
      choiceFilter("Status", "status", [
        ["", "Any"],
        ...STATUSES.map((each) => [each, words(each)]),
      ]),
    ),
    await paged({
      signal,
      path: "/tasks",
      query: { search, status },
      every: 2000,
      show: (items) => table("Tasks", items, COLUMNS),
      none:
        search || status
          ? empty(
              "audit",
              "No task matches",
              "Each word must match whole. Inputs and outputs are encrypted, and cannot be searched.",
            )
          : empty("tasks", "No tasks yet", ["Submit a goal, and it appears here.", tryOne]),
    }),
  ];
}
