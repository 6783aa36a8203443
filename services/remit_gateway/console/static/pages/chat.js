// A conversation with an agent. Each message is a real task, under the same policy as any other.

import { conversation } from "../chat/conversation.js";
import { address, go } from "../lib/address.js";
import { get, getAll, post, Problem, randomId, route, senderOfIds } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { cut } from "../lib/format.js";
import { session } from "../lib/session.js";
import { card, empty, heading, later, when } from "../parts/basics.js";
import { button, field, form, select, submit } from "../parts/controls.js";

export default async function chat({ id, signal }) {
  const [agents, thread] = await Promise.all([
    getAll("/agents", {}, signal),
    id ? wholeThread(id, signal) : null,
  ]);
  const top = heading(
    "Chat",
    "Each message is a real task: policy applies, and tools act.",
    button("New chat", () => go(address("chat"))),
  );
  if (!agents.length)
    return [
      top,
      empty("chat", "No agents are deployed", "Start an app, and its agents appear here."),
    ];
  const threadId = id || `chat-${randomId()}`;
  const log = conversation(thread?.tasks ?? [], signal);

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
    const submission = await withId(goal, (body) => post("/goals", body));
    history.replaceState(null, "", address("chat", threadId));
    log.add(values.input, submission);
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
      h("div.stack", log.element, composer),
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
    throw new Problem({
      code: "invalid_request",
      detail: "The scope cannot be read.",
      remedy: "Write NAME=VALUE, with commas between.",
    });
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
