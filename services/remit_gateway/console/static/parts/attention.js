// What a task wants its reader to know first: whom it waits for, and what went wrong.

import { headline } from "../approval/wording.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { link, notice } from "./basics.js";
import { text } from "./values.js";

export function attention(task) {
  const request = (each) => h("li", link("approvals", each.request_id, headline(each)));
  return [
    task.requests.length > 0 &&
      notice(
        "wait",
        `Waiting for a person: ${count(task.requests.length, "request")}`,
        h("ul.plain", task.requests.map(request)),
      ),
    task.stranded &&
      notice("bad", "The deployed app lacks code that this task needs", text(task.stranded)),
    task.error_code &&
      notice("bad", ["Failed with ", h("code", task.error_code)], task.error && text(task.error)),
    task.warnings.length > 0 &&
      notice("wait", count(task.warnings.length, "warning"), task.warnings.map(text)),
  ];
}
