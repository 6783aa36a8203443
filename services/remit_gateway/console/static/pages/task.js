// One task. Its trail is followed, and all else is read again when the trail has grown.

import { address } from "../lib/address.js";
import { get, route } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { duration, money, number } from "../lib/format.js";
import { repeat } from "../lib/live.js";
import { attention } from "../parts/attention.js";
import {
  backLink,
  badge,
  card,
  disclosure,
  facts,
  figures,
  heading,
  scopeChips,
  taskLink,
  when,
} from "../parts/basics.js";
import { output, text } from "../parts/values.js";
import { controls, forkButton } from "../task/controls.js";
import { graphCard } from "../task/graph.js";
import { Story } from "../task/story.js";
import { teamChat } from "../task/team-chat.js";
import { timeline } from "../task/timeline.js";
import { treeCard } from "../task/tree.js";

// A small first page is on the screen sooner.
const [FIRST_ENTRIES, ENTRIES] = [200, 1000];
const isDone = (task) => ["completed", "failed", "cancelled"].includes(task.status);

export default async function taskPage({ id, signal }) {
  const path = route`/tasks/${id}`;
  const story = new Story();
  const steps = timeline(story, (entry) => forkButton(task, entry));
  const [status, tools, summary, news, about] = [
    "span",
    "div.row",
    "div",
    "div.stack",
    "div.stack",
  ].map((name) => h(name));
  const report = h("div.report");
  let [task, trail] = await Promise.all([
    get(path, {}, signal),
    get(`${path}/trail`, { limit: FIRST_ENTRIES }, signal),
  ]);
  const parts = [graphCard(story, signal), treeCard(story, signal), teamChat(story)];
  let drawn;

  function draw(latest) {
    task = latest;
    fill(summary, totals(task, story, trail.more));
    for (const part of parts) part.update(task);
    if (drawn === (drawn = JSON.stringify(task))) return;
    fill(status, badge(task.status));
    fill(tools, !isDone(task) && controls(task, draw, report));
    fill(news, attention(task), result(task));
    fill(about, card("Details", details(task)));
  }

  async function follow() {
    trail = await get(`${path}/trail`, { cursor: trail.cursor, limit: ENTRIES, wait: 20 }, signal);
    steps.update(story.add(trail.events));
    // A task at rest can change with no event of its own: a descendant's request is answered.
    const isStale = !trail.more && !isDone(task);
    const began = performance.now();
    draw(isStale ? await get(path, {}, signal) : task);
    if (trail.more) return 0;
    if (isDone(task) && trail.at_rest && !trail.events.length) return null;
    // A long task costs the gateway more to fold, so it is asked for less often.
    return Math.max(trail.at_rest ? 2000 : 500, 5 * (performance.now() - began));
  }

  steps.update(story.add(trail.events));
  draw(task);
  repeat(signal, trail.more ? 0 : 500, follow);
  const [graph, tree, chat] = parts.map((part) => part.element);
  return [
    backLink(address("tasks"), "Tasks"),
    heading([task.agent ?? "Task", " ", status], h("code", task.task_id), tools),
    report,
    summary,
    h("div.columns", h("div.stack", news, chat, steps.element), h("div.stack", graph, tree, about)),
  ];
}

function totals(task, { verdicts }, isPartial) {
  const tokens = (task.input_tokens ?? 0) + (task.output_tokens ?? 0);
  const counted = [
    [verdicts.allow, "allow", "allowed"],
    [verdicts.require_approval, "pending", "held"],
    [verdicts.deny, "deny", "denied"],
  ];
  return figures({
    [task.finished_at ? "Took" : "Started"]: task.finished_at
      ? duration(task.finished_at - task.created_at)
      : task.created_at
        ? when(task.created_at)
        : "Not yet",
    Calls: number(task.tool_invocations.length),
    Tokens: number(tokens),
    Cost: task.cost_usd === null ? (tokens ? "Unpriced" : money(0)) : money(task.cost_usd),
    [isPartial ? "Verdicts so far" : "Verdicts"]: h(
      "span.row",
      counted.map(
        ([times, tone, word], at) =>
          (times > 0 || at === 0) && badge(tone, `${number(times)} ${word}`),
      ),
    ),
  });
}

function result(task) {
  if (!task.output && !task.explanation) return null;
  const criterion = ({ name, met }) =>
    badge(
      met === null ? "plain" : met ? "met" : "missed",
      `${name}: ${met === null ? "not reported" : met ? "met" : "not met"}`,
    );
  return card(
    "Result",
    task.explanation && h("blockquote", text(task.explanation)),
    task.output &&
      (task.explanation && /^[[{]/.test(task.output)
        ? disclosure("Output", () => output(task.output))
        : output(task.output)),
    task.criteria.length > 0 && h("div.row", task.criteria.map(criterion)),
  );
}

function details(task) {
  return facts({
    "Requested by": task.requested_by,
    Started: task.created_at && when(task.created_at),
    Scope: scopeChips(task.scope),
    Metadata: scopeChips(task.metadata),
    Thread: task.thread_id && h("code", task.thread_id),
    Parent: task.parent_task_id && taskLink(task.parent_task_id),
    Tokens:
      task.input_tokens > 0 && `${number(task.input_tokens)} in, ${number(task.output_tokens)} out`,
  });
}
