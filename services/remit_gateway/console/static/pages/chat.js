// A conversation with an agent. Each message is a real task, under the same policy as any other.

import { headline } from "../approval/wording.js";
import { address } from "../lib/address.js";
import { events, get, getAll, post, randomId, route, senderOfIds } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { cut } from "../lib/format.js";
import { repeat } from "../lib/live.js";
import { session } from "../lib/session.js";
import {
  badge,
  card,
  empty,
  heading,
  later,
  link,
  loading,
  notice,
  when,
} from "../parts/basics.js";
import { field, form, select, submit } from "../parts/controls.js";
import { output, text } from "../parts/values.js";

export default async function chat({ id, signal }) {
  const [agents, thread] = await Promise.all([
    getAll("/agents", {}, signal),
    id && wholeThread(id, signal),
  ]);
  const top = heading(
    "Chat",
    "Each message is a real task: policy applies, and tools act.",
    h("a.button", { href: address("chat", null, { new: randomId().slice(0, 6) }) }, "New chat"),
  );
  if (!agents.length)
    return [
      top,
      empty("chat", "No agents are deployed", "Start an app, and its agents appear here."),
    ];
  const threadId = id || `chat-${randomId()}`;
  const log = h("div.conversation", { role: "log", "aria-label": "Conversation" });
  if (thread)
    fill(
      log,
      thread.tasks.map((task) => turn(task, signal)),
    );
  else fill(log, empty("chat", "Try an agent", "Its answer appears here as it is written."));

  const agent = select(
    { name: "agent" },
    agents.map(({ name, kind }) => [name, kind === "agent" ? name : `${name} (${kind})`]),
    thread?.agent,
  );
  const input = h("textarea", {
    name: "input",
    rows: 2,
    required: true,
    autofocus: true,
    onkeydown: sendOnEnter,
  });
  const scope = Object.entries(thread?.scope ?? session.scope)
    .map((pair) => pair.join("="))
    .join(", ");
  const withId = senderOfIds("goal_id");
  async function send(values) {
    const goal = {
      agent: values.agent,
      input: values.input,
      thread_id: threadId,
      stream: true,
      scope: pairs(values.scope),
      context: values.context || null,
    };
    const { task_id, receipt } = await withId(goal, (body) => post("/goals", body));
    history.replaceState(null, "", address("chat", threadId));
    log.querySelector(".empty")?.remove();
    log.append(said("user", text(values.input)), reply(task_id, receipt, signal));
    if (input.value === values.input) input.value = "";
    input.scrollIntoView({ block: "nearest" });
  }
  const more = h(
    "details",
    h("summary", "Scope and evidence"),
    h(
      "div.stack",
      field(
        "Scope",
        h("input", { name: "scope", value: scope, placeholder: "site=north, shift=night" }),
        "Grants may hold for one scope only. A chat keeps the scope of its first message.",
      ),
      field(
        "Evidence",
        h("textarea.code", { name: "context", rows: 3 }),
        "The goal's context, as JSON.",
      ),
    ),
  );
  const composer = form(
    "form.card.composer",
    send,
    field("Message", input),
    h("div.row.apart.bottom", field("Agent", agent), submit("Send")),
    more,
  );
  return [
    top,
    h(
      "div.columns",
      h("div.stack", log, composer),
      card("Recent threads", later(recent(id, signal))),
    ),
  ];
}

function sendOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

function pairs(typed) {
  const given = typed
    .split(",")
    .filter((part) => part.trim())
    .map((part) => part.match(/^\s*([^=]+?)\s*=\s*(.*?)\s*$/)?.slice(1));
  if (given.includes(undefined))
    throw {
      code: "invalid_request",
      message: "The scope cannot be read.",
      remedy: "Write NAME=VALUE, with commas between.",
    };
  return Object.fromEntries(given);
}

async function wholeThread(id, signal) {
  const read = (cursor) => get(route`/threads/${id}`, { cursor, limit: 1000 }, signal);
  const thread = await read();
  for (let part = thread; part.cursor; thread.tasks.push(...part.tasks))
    part = await read(part.cursor);
  return thread;
}

async function recent(present, signal) {
  const { items } = await get("/threads", { limit: 12 }, signal);
  const one = ({ thread_id: id, title, agent, updated_at: at }) =>
    h(
      "li",
      h(
        "a",
        { href: address("chat", id), "aria-current": id === present && "page" },
        cut(title ?? id, 80),
      ),
      h("small", agent, " · ", when(at)),
    );
  return items.length ? h("ul.plain.threads", items.map(one)) : h("p.muted", "None yet.");
}

const said = (role, ...content) => h(`div.bubble.${role}`, content);

const call = (tool, status) => h("span.row", h("code", tool), status && badge(status));

const footer = (task) => h("small", link("tasks", task.task_id, "See the task"));

/** A task that was in the thread before the page was opened. */
function turn(task, signal) {
  if (!task.finished_at) return [later(goalOf(task, signal)), reply(task.task_id, null, signal)];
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

/** Follows a task until it ends, across the times when it waits for a person. */
function reply(taskId, receipt, signal) {
  const [parts, end] = [h("div.stack"), h("div.stack", loading("Working…"))];
  const [places, texts] = [new Map(), new Map()];
  const place = (key) => places.get(key) ?? places.set(key, parts.appendChild(h("div"))).get(key);
  const path = route`/tasks/${taskId}`;
  let cursor, lastText, rest;

  function take(event) {
    const key = `${event.task_id} ${event.step}`;
    if (event.type === "text" || event.type === "retry") {
      texts.set(key, event.type === "text" ? (texts.get(key) ?? "") + event.text : "");
      fill(place(key), h("p.text", texts.get(key)));
      if (event.task_id === taskId) lastText = key;
    } else if (event.type === "tool_called" || event.type === "tool_ended") {
      fill(place(event.call_id), call(event.tool, event.status));
      if (event.task_id === taskId) lastText = null;
    } else if (event.type === "message") {
      parts.append(h("div", h("strong", event.name), text(event.text)));
    } else if (event.type === "step") {
      parts.append(h("small", "Step ", h("code", event.name)));
    }
  }

  repeat(signal, 0, async () => {
    let isAtRest = false;
    for await (const item of events(`${path}/stream`, { cursor, receipt }, signal)) {
      if (item.event) take(item.event);
      [cursor, isAtRest] = [item.cursor, item.at_rest];
    }
    if (!isAtRest) return 200;
    const task = await get(path, {}, signal);
    // A stream may lose a piece. The task's output is the answer that counts.
    if (task.output) places.get(lastText)?.remove();
    if (rest !== (rest = JSON.stringify(task))) fill(end, standing(task), footer(task));
    return task.finished_at ? null : 2000;
  });
  return said("agent", parts, end);
}

function standing(task) {
  const request = (each) => h("p", link("approvals", each.request_id, headline(each)));
  return [
    task.output && output(task.output),
    task.requests.length > 0 && notice("wait", "Waiting for a person", task.requests.map(request)),
    task.error_code &&
      notice("bad", ["Failed with ", h("code", task.error_code)], task.error && text(task.error)),
    ["paused", "cancelled"].includes(task.status) && h("div", badge(task.status)),
    task.warnings.map((warning) => h("small.text", warning)),
  ];
}
