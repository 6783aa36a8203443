// What each entry of a timeline says: `{sign, title, badges, status, gist, aside, body}`.
// `status` gives it a colour, and `body` is built only when the entry is opened.

import { h } from "../lib/dom.js";
import { allOf, count, duration, moment, money, words } from "../lib/format.js";
import { badge, facts, link, nameOf, taskLink } from "../parts/basics.js";
import { inBrief, json, output, text } from "../parts/values.js";

const code = (name) => h("code", name);
const section = (title, content) => content && h("section", h("h3", title), content);
const PAST = { pause: "paused", resume: "resumed", cancel: "cancelled", discard: "discarded" };

function usage({
  duration_ms: ms,
  input_tokens: read = 0,
  output_tokens: written = 0,
  cost_usd: cost,
}) {
  return [read + written > 0 && count(read + written, "token"), cost && money(cost), duration(ms)]
    .filter(Boolean)
    .join(" · ");
}

const TELLERS = {
  TaskAccepted: (data) => ({
    sign: "goal",
    title: "Goal accepted",
    gist: inBrief(data.input),
    body: () => [
      section("Input", data.input && output(data.input)),
      section("Evidence", data.context && json(data.context)),
      section("Success criteria", data.success_criteria && json(data.success_criteria)),
    ],
  }),
  ModelReplied: (data) => ({
    sign: "model",
    title: data.tool_calls.length
      ? `Model asked for ${count(data.tool_calls.length, "call")}`
      : "Model answered",
    gist: data.objection || data.explanation || data.text || inBrief(data.output),
    aside: usage(data),
    body: () => [
      section("Reply", (data.output || data.text) && output(data.output || data.text)),
      section("Explanation", data.explanation && text(data.explanation)),
      facts({ Model: code(data.model), Usage: data.estimated && "Estimated" }),
    ],
  }),
  ModelFailed: (data) => ({
    sign: "model",
    title: `Model failed${data.retry_at ? ", to be tried again" : ""}`,
    status: "failed",
    gist: data.error || words(data.outcome),
    aside: usage(data),
  }),
  HistorySummarized: (data) => ({
    sign: "model",
    title: "Older turns were summed up",
    aside: usage(data),
  }),
  TaskControlled: (data) => ({
    sign: "person",
    title: `${data.requested_by || "Someone"} ${PAST[data.action]} the task`,
    status: "paused",
  }),
  TaskHandedOver: (data) => ({ sign: "child", title: ["Handed over to ", code(data.agent)] }),
  TaskDelegated: (data) => ({
    sign: "child",
    title: "Delegated by its parent",
    gist: data.reason,
    body: () => facts({ Parent: taskLink(data.parent_task_id) }),
  }),
  TaskForked: (data) => ({
    sign: "child",
    title: `Forked at event ${data.origin_event} of another task`,
    body: () => facts({ Origin: taskLink(data.origin_task_id) }),
  }),
  MessagePosted: (data) => ({
    sign: "chat",
    title: [code(data.sender), " wrote"],
    gist: data.text,
    body: () => text(data.text),
  }),
  StepEnded: (data) => ({
    sign: "step",
    title: ["Step ", code(data.step)],
    gist: data.changes.length > 0 && `Changed ${allOf(data.changes.map(({ field }) => field))}`,
    aside: data.duration_ms > 0 && duration(data.duration_ms),
  }),
  StepFailed: (data) => ({
    sign: "step",
    title: ["Step ", code(data.step), " failed"],
    status: "failed",
    gist: data.error || data.error_code,
  }),
  StepSlept: (data) => ({
    sign: "clock",
    title: ["Step ", code(data.step), ` waits until ${moment(data.until)}`],
  }),
  SplitOpened: (data) => ({
    sign: "child",
    title: `Split into ${count(data.steps.length, "branch", "branches")}`,
  }),
  TaskFinished: (data) => ({
    sign: data.status === "completed" ? "check" : "cross",
    title: words(data.status),
    status: data.status,
    gist: data.error_code,
    aside: duration(data.duration_ms),
  }),
};

export function tell(entry) {
  if (entry.type === "Call") return call(entry);
  return TELLERS[entry.type]?.(entry.events[0].data) ?? { sign: "info", title: words(entry.type) };
}

function call({ last, use, events }) {
  const {
    VerdictGiven: verdict,
    CallEnded: ended,
    ChildStarted: child,
    StepCalled: step,
    CallReleased: released,
  } = last;
  const tool = step?.tool || last.ToolRequested?.tool || use?.name || verdict?.tool;
  const given = released?.edited || verdict?.arguments || step?.arguments || use?.arguments;
  const request = events.findLast(({ type }) => type === "RequestOpened");
  const status = ended?.outcome ?? openStatus(last, tool);
  const approvers = released?.approvers ?? verdict?.approvers ?? [];
  const run = last.AttemptEnded ?? last.OperationEnded;
  return {
    sign: child ? "child" : tool ? "tool" : "policies",
    title: child
      ? ["Delegated to ", code(child.agent)]
      : tool
        ? code(tool)
        : "Policy on the task's start",
    badges: [
      status !== "ok" && badge(status),
      approvers.length > 0 &&
        badge(
          "approved",
          `${released?.edited ? "Edited and approved" : "Approved"} by ${allOf(approvers)}`,
        ),
    ],
    status,
    involvesPeople: Boolean(request),
    gist: ended?.error || (tool && given && inBrief(given)),
    aside: run && duration(run.duration_ms),
    body: () => [
      section("Arguments", tool && given && json(given)),
      section(
        ended?.outcome === "answered" ? "A person's answer" : "Result",
        ended?.output && output(ended.output),
      ),
      section("Error", ended?.error && text(ended.error)),
      section("Verdicts and decisions", h("ul.plain", events.map(ruling))),
      facts({
        Request: request && link("approvals", request.stream, "Open in the inbox"),
        "Child task": child && taskLink(child.task_id),
      }),
    ],
  };
}

function openStatus(last, tool) {
  if (last.CallDelayed?.request_id)
    return last.CallReleased && !last.PersonAsked ? "running" : "awaiting_approval";
  return tool ? "running" : (last.VerdictGiven?.verdict ?? "running");
}

function ruling({ type, data }) {
  if (type === "VerdictGiven") {
    return h(
      "li",
      badge(data.verdict),
      data.rule && [" by ", code(data.rule)],
      data.policy_version && h("small", ` under ${data.policy_version}`),
    );
  }
  if (type !== "DecisionRuled") return null;
  return h(
    "li",
    badge(data.accepted ? "plain" : "failed", nameOf(data.decision)),
    ` by ${data.approver}`,
    !data.accepted && `, refused: ${data.refusal || data.refusal_code}`,
  );
}
