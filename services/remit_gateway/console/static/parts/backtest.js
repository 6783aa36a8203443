// What a draft would have done to the actions in the log.

import { inquire } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { badge, figures, loading, notice, taskLink, when } from "./basics.js";
import { field, form, submit } from "./controls.js";
import { table } from "./lists.js";

const change = ({ was, would_be: wouldBe }) => [badge(was), "becomes", badge(wouldBe)];
const rule = (found) => h("code", found.rule);

const CHANGES = { Verdict: change, "By rule": rule, Actions: (found) => number(found.count) };
const EXAMPLES = {
  Task: (found) => taskLink(found.task_id),
  Action: (found) => [found.agent, h("code.chip", found.capability)],
  Verdict: change,
  "By rule": rule,
  When: (found) => when(found.at),
};

export function backtest(draft, signal) {
  const result = h("div.stack", { "aria-live": "polite" });
  const box = h("textarea.code", {
    name: "text",
    rows: 14,
    required: true,
    spellcheck: "false",
    autocapitalize: "off",
    wrap: "off",
    placeholder: "Paste a policy file, or open a version above to start from it.",
  });
  box.value = draft;
  async function run({ text }) {
    fill(result, loading("Judging every past action again…"));
    let shown;
    try {
      shown = report(
        await inquire("/policies/backtest", { files: [{ name: "draft.yaml", text }] }, signal),
      );
    } finally {
      fill(result, shown);
    }
  }
  const hint = "It is judged in place of the active policy with its code. Nothing is published.";
  return form(
    "form.card",
    run,
    h("h2", "Back-test"),
    field("Draft policy", box, hint),
    h("div", submit("Run the back-test")),
    result,
  );
}

function report({ actions, erased, changed, more_approvals: more, changes, examples }) {
  return [
    figures({
      "Actions judged": number(actions),
      "Verdicts that change": number(changed),
      "Approval requests": more
        ? `${number(Math.abs(more))} ${more > 0 ? "more" : "fewer"}`
        : "As many",
    }),
    erased > 0 &&
      h("p.muted", `Not judged, because their content was erased: ${count(erased, "action")}.`),
    changed
      ? [
          table("Changes", changes, CHANGES),
          h("section", h("h3", "Examples"), table("Examples", examples, EXAMPLES)),
        ]
      : notice("good", "Nothing would have gone otherwise"),
  ];
}
