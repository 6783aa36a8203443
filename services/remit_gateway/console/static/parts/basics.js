// The small parts that most pages have.

import { address } from "../lib/address.js";
import { fill, h } from "../lib/dom.js";
import { duration, moment, roughly, words } from "../lib/format.js";
import { icon } from "./icons.js";

const TONES = {
  good: ["completed", "approved", "answered", "ok", "allow", "active", "met"],
  bad: ["failed", "rejected", "deny", "denied", "error", "timeout", "lost", "missed"],
  wait: ["awaiting_approval", "pending", "require_approval", "paused", "unknown", "expired"],
  busy: ["running", "shadow"],
};
const NAMES = { ok: "Done", allow: "Allowed", deny: "Denied", require_approval: "Needs approval" };

export const toneOf = (status) =>
  Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";

export const nameOf = (status) => NAMES[status] ?? words(status);

export const badge = (status, text = nameOf(status)) => h(`span.badge.${toneOf(status)}`, text);

export const link = (page, id, ...text) => h("a", { href: address(page, id) }, text);

/** A long id loses its middle, since the jobs of one run differ only at the end. */
export function idLink(to, id) {
  const shown = id.length > 20 ? `${id.slice(0, 10)}…${id.slice(-7)}` : id;
  return h("a.id", { href: to, title: id }, shown);
}

export const taskLink = (id) => idLink(address("tasks", id), id);

export const backLink = (to, text) => h("a.back", { href: to }, icon("back"), text);

export function heading(title, lead, ...tools) {
  return h(
    "header.heading",
    h("div", h("h1", { tabindex: -1 }, title), lead && h("p.muted", lead)),
    h("div.row", tools),
  );
}

export const card = (title, ...content) => h("section.card", title && h("h2", title), content);

/** Names with their values, of which the empty are left out. */
export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value && value.length !== 0);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/** Likewise, as large figures. */
export function figures(pairs) {
  const list = facts(pairs);
  list.className = "figures";
  return list;
}

export const chips = (texts) => texts.map((text) => h("code.chip", text));

export const scopeChips = (scope) =>
  chips(Object.entries(scope ?? {}).map((pair) => pair.join("=")));

export function notice(tone, title, ...content) {
  const sign = { good: "check", bad: "warning", wait: "warning" }[tone] ?? "info";
  return h(`div.notice.${tone}`, icon(sign), h("div", h("strong", title), content));
}

export function problemNotice(error, title = error.title ?? "That did not work") {
  if (!error.code) reportError(error); // A fault of the console's own, not the gateway's answer.
  const shown = notice(
    "bad",
    title,
    h("p.text", error.message),
    error.remedy && h("p", error.remedy),
  );
  shown.setAttribute("role", "alert");
  return shown;
}

/** Stands in for a part that could not be loaded. A page that was left needs none. */
export const failure = (error) =>
  error.name !== "AbortError" && problemNotice(error, "This could not be loaded");

export const empty = (sign, title, hint) =>
  h("div.empty", icon(sign), h("strong", title), h("p", hint));

export const loading = (text = "Loading…") => h("p.loading", { role: "status" }, text);

/** A part that loads by itself, so that its delay or failure leaves the rest of the page alone. */
export function later(promise, text) {
  const place = h("div.stack", loading(text));
  promise.catch(failure).then((content) => fill(place, content));
  return place;
}

/** Content that is built only when someone opens it. */
export function disclosure(summary, content) {
  const body = h("div.stack");
  const details = h(
    "details",
    { ontoggle: () => fill(body, details.open && content()) },
    h("summary", summary),
    body,
  );
  return details;
}

export function meter(value, max, label) {
  return h("progress", { value, max: max || 1, "aria-label": label });
}

const TELLERS = {
  ago: (ms) => (ms < 5000 ? "just now" : `${roughly(ms)} ago`),
  left: (ms) => (ms > -1000 ? "no time left" : `${duration(Math.floor(-ms / 1000) * 1000)} left`),
  due: (ms) => (ms > -1000 ? "now" : `in ${roughly(-ms)}`),
};

/** A time told as "ago", "left" or "due", which keeps itself up to date. */
export function when(at, way = "ago") {
  const attributes = { datetime: new Date(at).toISOString(), title: moment(at), "data-way": way };
  return h("time", attributes, TELLERS[way](Date.now() - at));
}

setInterval(() => {
  for (const time of document.querySelectorAll("time[data-way]")) {
    const told = TELLERS[time.dataset.way](Date.now() - Date.parse(time.dateTime));
    if (told !== time.textContent) time.textContent = told;
  }
}, 1000);
