// The buttons and forms that decide one revision of a request.

import { post, route, senderOfIds } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { differences, parse, stringify } from "../lib/json.js";
import { may, session } from "../lib/session.js";
import { ask, attempts, button, field, form, submit } from "../parts/controls.js";
import { schemaForm } from "../parts/schema-form.js";
import { cautions, diff } from "../parts/values.js";
import { KINDS, REFUSALS } from "./wording.js";

const DOUBLE_PRESS_MS = 400;

export function decisions(request, { decided, refused }) {
  if (!may("decide"))
    return h("p.muted", "Your roles let you read this request, and not decide it.");
  const kind = KINDS[request.kind];
  const hasVoted = request.approvers.includes(session.name);
  const allows = (decision) =>
    request.allowed_decisions.includes(decision) && !(hasVoted && decision === "approve");
  const withId = senderOfIds("decision_id");
  const [place, report] = [h("div.stack"), h("div.report")];
  const attempt = attempts(place, report);

  async function decide(decision, more) {
    const path = route`/approvals/${request.request_id}/decisions`;
    try {
      const body = { decision, revision: request.revision, ...more };
      const ruling = await withId(body, (whole) => post(path, whole));
      decided(ruling, request.revision + (decision === "edit"));
    } catch (error) {
      if (error.status === 409) {
        Object.assign(error, { title: "Your decision was refused", remedy: REFUSALS[error.code] });
        await refused();
      }
      throw error;
    }
  }

  function open(panel) {
    fill(place, panel).querySelector("input, textarea, select")?.focus();
  }

  function close() {
    fill(place, report, bar);
    bar.querySelector("button").focus();
  }

  const isDoubt = request.kind === "unknown_outcome";
  const approve = () =>
    isDoubt ? confirmRerun(request, decide) : attempt(() => decide("approve"));
  const leads = isDoubt || request.kind === "question" ? "respond" : "approve";
  const choices = [
    ["approve", kind.approve, approve],
    ["edit", "Edit", () => open(editForm(request, decide, close))],
    ["respond", kind.respond, () => open(responseForm(kind, decide, close))],
    ["reject", "Reject", () => confirmRejection(decide)],
  ].filter(([decision]) => allows(decision));
  choices.sort(([one], [other]) => (other === leads) - (one === leads));
  const looks = { [leads]: "primary", reject: "danger" };
  const bar = h(
    "div.bar",
    choices.map(([decision, text, act]) => button(text, act, looks[decision])),
  );
  // Approve can appear just where the last press fell, and a double press must not reach it.
  const [first] = bar.children;
  first.disabled = true;
  setTimeout(() => (first.disabled = false), DOUBLE_PRESS_MS);
  return fill(place, report, bar);
}

function editForm(request, decide, close) {
  const original = parse(request.arguments ?? "{}");
  const { element, read } = schemaForm(parse(request.arguments_schema ?? "{}"), original);
  const preview = h("div.stack", { "aria-live": "polite" });
  const approve = submit("Approve with changes");
  function compare() {
    try {
      const edited = read();
      fill(preview, diff(original, edited), cautions(edited));
      approve.disabled = differences(original, edited).length === 0;
    } catch (error) {
      fill(preview, h("p.invalid", error.message));
      approve.disabled = true;
    }
  }
  element.addEventListener("input", compare);
  // Enter in a field leads to the changes and the button below them. It does not approve.
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.target.matches("input, select")) return;
    event.preventDefault();
    approve.focus();
  });
  compare();
  return form(
    "form.stack",
    () => decide("edit", { arguments: stringify(read()) }),
    element,
    h("section", h("h3", "Your changes"), preview),
    h(
      "p.muted",
      "Policy checks the new arguments. If they pass, earlier votes are void and yours is the first.",
    ),
    h("div.row", approve, button("Cancel", close)),
  );
}

function responseForm(kind, decide, close) {
  return form(
    "form.stack",
    (values) => decide("respond", values),
    field(
      "Your answer",
      h("textarea", { name: "message", rows: 3, required: true }),
      kind.response,
    ),
    h("div.row", submit("Send"), button("Cancel", close)),
  );
}

function confirmRejection(decide) {
  ask({
    title: "Reject this request?",
    content: field(
      "Reason",
      h("textarea", { name: "message", rows: 3 }),
      "The whole task fails. Its requester sees your name and this reason.",
    ),
    verb: "Reject and fail the task",
    look: "danger",
    action: (values) => decide("reject", values),
  });
}

function confirmRerun(request, decide) {
  ask({
    title: "Run it a second time?",
    content: h(
      "p",
      "If the first run of ",
      h("code", request.tool),
      " did act, it will now happen twice. Go on only if you found that it did not.",
    ),
    verb: "Run it again",
    look: "danger",
    action: () => decide("approve"),
  });
}
