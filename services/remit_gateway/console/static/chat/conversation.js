// The messages of a thread: those that it holds, and those that are being written.

import { events, get, route } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { repeat } from "../lib/live.js";
import { badge, empty, later, link, loading } from "../parts/basics.js";
import { attention } from "../parts/attention.js";
import { output, text } from "../parts/values.js";

const said = (role, ...content) => h(`div.bubble.${role}`, content);

const call = (tool, status) => h("span.row", h("code", tool), status && badge(status));

const footer = (task) => h("small", link("tasks", task.task_id, "See the task"));

/** `tasks` are those that the thread has so far. `add` takes a goal that was just sent. */
export function conversation(tasks, signal) {
  const element = h("div.conversation", { role: "log", "aria-label": "Conversation" });
  let queue = Promise.resolve();
  function follow(taskId, receipt) {
    const { bubble, step } = reply(taskId, receipt, signal);
    // One stream at a time, as a thread runs its tasks: a browser has few connections to give.
    queue = queue.then(() => repeat(signal, 0, step));
    return bubble;
  }
  function add(input, { task_id: taskId, receipt }) {
    element.querySelector(".empty")?.remove();
    element.append(said("user", text(input)), follow(taskId, receipt));
  }
  const turns = tasks.map((task) =>
    task.finished_at ? past(task) : [later(goalOf(task, signal)), follow(task.task_id)],
  );
  fill(
    element,
    turns.length
      ? turns
      : empty("chat", "Try an agent", "Its answer appears here as it is written."),
  );
  return { element, add };
}

function past(task) {
  const of = (role) => task.messages.filter((message) => message.role === role);
  return [
    of("user").map(({ content }) => said("user", text(content))),
    said(
      "agent",
      of("assistant").map(({ content, tool_calls: calls }) => [
        content && output(content),
        calls.map(({ name }) => call(name)),
      ]),
      task.status !== "completed" && h("span.row", badge(task.status), task.error_code),
      footer(task),
    ),
  ];
}

async function goalOf(task, signal) {
  const trail = await get(route`/tasks/${task.task_id}/trail`, { limit: 5 }, signal);
  const accepted = trail.events.find(({ type }) => type === "TaskAccepted");
  return accepted && said("user", text(accepted.data.input));
}

/** `step` follows the task until it rests, and says when to look again, as `repeat` wants. */
function reply(taskId, receipt, signal) {
  const [written, end] = [transcript(taskId), h("div.stack", loading("Working…"))];
  const path = route`/tasks/${taskId}`;
  let cursor, shown;
  async function step() {
    let isAtRest = false;
    for await (const item of events(`${path}/stream`, { cursor, receipt }, signal)) {
      if (item.event) written.take(item.event);
      if (item.event && shown) {
        shown = null;
        fill(end, loading("Working…"));
      }
      [cursor, isAtRest] = [item.cursor, item.at_rest];
    }
    if (!isAtRest) return 200;
    const task = await get(path, {}, signal);
    // A stream may lose a piece. The task's output is the answer that counts.
    if (task.output) written.dropAnswer();
    if (shown !== JSON.stringify(task)) {
      const stopped = ["paused", "cancelled"].includes(task.status) && h("div", badge(task.status));
      fill(end, task.output && output(task.output), attention(task), stopped, footer(task));
    }
    shown = JSON.stringify(task);
    return task.finished_at ? null : 2000;
  }
  return { bubble: said("agent", written.element, end), step };
}

/** What a stream's events say, its descendants' among them. */
function transcript(taskId) {
  const element = h("div.stack");
  const places = new Map();
  let answer;
  function place(key, name) {
    if (!places.has(key)) places.set(key, element.appendChild(h(name)));
    return places.get(key);
  }
  function take(event) {
    const isOwn = event.task_id === taskId;
    if (event.type === "text" || event.type === "retry") {
      const paragraph = place(`${event.task_id} ${event.step}`, isOwn ? "p.text" : "p.text.muted");
      if (event.type === "retry") fill(paragraph);
      else paragraph.append(h("span", event.text));
      if (isOwn) answer = paragraph;
    } else if (event.type === "tool_called" || event.type === "tool_ended") {
      fill(place(event.call_id, "div"), call(event.tool, event.status));
      if (isOwn) answer = null;
    } else if (event.type === "message") {
      element.append(h("div", h("strong", event.name), text(event.text)));
    } else if (event.type === "step") {
      element.append(h("small", "Step ", h("code", event.name)));
    }
  }
  return { element, take, dropAnswer: () => answer?.remove() };
}
