// The menu. `list` and `one` name the files under pages/, where that is not the page's own name.

import { isBoundToScope, may } from "../lib/session.js";

export const PAGES = new Map([
  ["approvals", { title: "Approvals", right: "read" }],
  ["tasks", { title: "Tasks", right: "read", one: "task" }],
  ["chat", { title: "Chat", right: "submit" }],
  ["fleets", { title: "Fleets", right: "read" }],
  ["schedules", { title: "Schedules", right: "read" }],
  ["levels", { title: "Service levels", right: "audit" }],
  ["policies", { title: "Policies", right: "audit", isOfNoScope: true, one: "policy" }],
  ["audit", { title: "Audit", right: "audit" }],
  ["dead-letters", { title: "Dead letters", right: "audit" }],
]);

export function openPages() {
  const isOpen = ({ right, isOfNoScope }) => may(right) && !(isOfNoScope && isBoundToScope());
  return [...PAGES.keys()].filter((name) => isOpen(PAGES.get(name)));
}
