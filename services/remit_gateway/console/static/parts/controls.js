// Buttons, fields, filters and dialogs.

import { go, here, withQuery } from "../lib/address.js";
import { fill, h, newId } from "../lib/dom.js";
import { problemNotice } from "./basics.js";

export function button(text, onclick, look = "plain") {
  return h(`button.${look}`, { type: "button", onclick }, text);
}

export const submit = (text, look = "primary") => h(`button.${look}`, { type: "submit" }, text);

/** Runs one action at a time for a part of the page, and shows there why one failed. */
export function attempts(part, report) {
  return async (action) => {
    if (part.ariaBusy) return;
    part.ariaBusy = "true";
    fill(report);
    try {
      await action();
    } catch (error) {
      if (error.name !== "AbortError")
        fill(report, problemNotice(error)).scrollIntoView({ block: "nearest" });
    } finally {
      part.ariaBusy = null;
    }
  };
}

/** `send` gets the named fields' values. If it fails, what was typed stays. */
export function form(name, send, ...content) {
  const report = h("div.report");
  const element = h(name, content, report);
  const attempt = attempts(element, report);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(() => send(Object.fromEntries(new FormData(element))));
  });
  return element;
}

export function field(label, control, hint) {
  const [id, hintId] = [newId(), newId()];
  control.id = id;
  if (hint) control.setAttribute("aria-describedby", hintId);
  return h(
    "div.field",
    h("label", { for: id }, label),
    control,
    hint && h("small", { id: hintId }, hint),
  );
}

/** `choices` holds pairs of a value and its text. */
export function select(attributes, choices, chosen) {
  return h(
    "select",
    attributes,
    choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

/** Fields whose values live in the page's address. */
export function filters(...fields) {
  const apply = (values) => go(withQuery(values));
  const element = form("form.filters", apply, fields, submit("Search", "plain"));
  element.setAttribute("role", "search");
  element.addEventListener(
    "change",
    ({ target }) => target.matches("select") && element.requestSubmit(),
  );
  return element;
}

export function textFilter(label, name, placeholder) {
  const value = here().query[name];
  return field(
    label,
    h("input", { name, value, placeholder, type: "search", autocapitalize: "off" }),
  );
}

export const choiceFilter = (label, name, choices) =>
  field(label, select({ name }, choices, here().query[name]));

/** Links that set one filter. The first is the default. */
export function tabs(label, name, choices, to = withQuery) {
  const chosen = here().query[name] ?? choices[0][0];
  const tab = ([value, text]) =>
    h("a", { href: to({ [name]: value }), "aria-current": value === chosen && "true" }, text);
  return h("nav.tabs", { "aria-label": label }, choices.map(tab));
}

/** Asks before an action. It stays open if that fails, with the reason, or gives false. */
export function ask({ title, content, verb, look, action }) {
  const id = newId();
  const close = () => dialog.close();
  const send = (values) => action(values).then((done) => done === false || close());
  const buttons = h("div.row", button("Go back", close), submit(verb, look));
  const body = form("form.stack", send, h("h2", { id }, title), content, buttons);
  const dialog = h("dialog", { "aria-labelledby": id, onclose: () => dialog.remove() }, body);
  addEventListener("hashchange", close, { once: true });
  document.body.append(dialog);
  dialog.showModal();
}
