// A form made from a JSON Schema. Each editor is `{element, read}`, and gives back the very value
// that it was given until someone changes it, since a browser's fields alter line ends.
// The form checks only that a value can be read. Policy checks it against the whole schema.

import { fill, h } from "../lib/dom.js";
import { Digits, members, parse, stringify } from "../lib/json.js";
import { button, field, select } from "./controls.js";
import { HIDDEN } from "./values.js";

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$/;
const INTEGER = /^-?(0|[1-9]\d*)$/;
const BOUNDS = {
  minimum: "At least",
  exclusiveMinimum: "Above",
  maximum: "At most",
  exclusiveMaximum: "Below",
};
const MOST_FIELDS = 100;

/** Both come from `parse`. `read` throws a SyntaxError while a field cannot be read. */
export function schemaForm(schema, data) {
  return editor({ root: schema, schema, label: "Arguments", data });
}

function editor(given) {
  const part = { ...given, schema: resolved(given.root, given.schema) };
  const { schema, data } = part;
  const choices = schema.get("enum") ?? (schema.get("type") === "boolean" ? [true, false] : []);
  const present = withoutNull(schema);
  if (present) return optional({ ...part, schema: present }, null, "Give a value for");
  if (choices.some((choice) => stringify(choice) === stringify(data))) return choice(part, choices);
  if (members(data).length > MOST_FIELDS) return raw(part);
  switch (schema.get("type")) {
    case "string":
      return typeof data === "string" ? string(part) : raw(part);
    case "integer":
    case "number":
      return data instanceof Digits ? number(part) : raw(part);
    case "array":
      return Array.isArray(data) && !schema.has("prefixItems") ? list(part) : raw(part);
    case "object":
      if (!(data instanceof Map)) return raw(part);
      return schema.has("properties") ? record(part) : dictionary(part);
    default:
      return raw(part);
  }
}

function resolved(root, schema) {
  if (!(schema instanceof Map)) return new Map();
  const steps = schema.get("$ref")?.split?.("/").slice(1);
  const target = steps?.reduce((found, step) => found?.get?.(step), root);
  return target instanceof Map ? new Map([...target, ...schema]) : schema;
}

/** The schema of X, if this one says "X or null". */
function withoutNull(schema) {
  const options = schema.get("anyOf") ?? [];
  const others = options.filter((option) => option.get?.("type") !== "null");
  if (options.length !== 2 || others.length !== 1 || !(others[0] instanceof Map)) return null;
  return new Map([...[...schema].filter(([key]) => key !== "anyOf"), ...others[0]]);
}

/** What a field holds when it is added. */
function blank(root, given) {
  const schema = resolved(root, given);
  const empty = {
    string: "",
    integer: new Digits("0"),
    number: new Digits("0"),
    boolean: false,
    array: [],
    object: new Map(),
  };
  return schema.get("default") ?? schema.get("enum")?.[0] ?? empty[schema.get("type")] ?? null;
}

function hint(schema, ...more) {
  const bounds = Object.entries(BOUNDS).filter(([key]) => schema.has(key));
  return (
    [
      schema.get("description"),
      ...bounds.map(([key, text]) => `${text} ${schema.get(key)}.`),
      ...more,
    ]
      .filter(Boolean)
      .join(" ") || null
  );
}

/** One control, whose text `convert` makes a value of. */
function scalar({ schema, label, data }, control, convert, ...hints) {
  const first = control.value;
  const read = () => (control.value === first ? data : convert(control.value));
  control.addEventListener("input", () => {
    try {
      read();
      control.setCustomValidity("");
    } catch (error) {
      control.setCustomValidity(error.message);
    }
    control.ariaInvalid = String(!control.validity.valid);
  });
  return { element: field(label, control, hint(schema, ...hints)), read };
}

const AS_TYPED = {
  autocapitalize: "off",
  autocomplete: "off",
  autocorrect: "off",
  spellcheck: "false",
};

function textBox(text, isLong = /[\r\n]|.{60}/.test(text)) {
  const box = isLong ? h("textarea.code", { rows: 4, ...AS_TYPED }) : h("input.code", AS_TYPED);
  box.value = text;
  return box;
}

// A field cannot mark an invisible character, and would obey one that turns the text around.
const string = (part) =>
  HIDDEN.test(part.data) ? raw(part) : scalar(part, textBox(part.data), (text) => text);

function raw(part) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const text = stringify(part.data).replace(new RegExp(HIDDEN, "gu"), (run) =>
    run.split("").map(escape).join(""),
  );
  return scalar(part, textBox(text, true), parse, "As JSON.");
}

function number(part) {
  const isWhole = part.schema.get("type") === "integer";
  // Not type="number", which rounds to a double.
  return scalar(part, textBox(part.data.text, false), (text) => {
    if ((isWhole ? INTEGER : NUMBER).test(text.trim())) return new Digits(text.trim());
    throw new SyntaxError(
      `${part.label} must be ${isWhole ? "a whole number, such as 12" : "a number, such as 12.5"}.`,
    );
  });
}

function choice(part, choices) {
  const options = choices.map((each) => [
    stringify(each),
    typeof each === "string" ? each : stringify(each),
  ]);
  return scalar(part, select({}, options, stringify(part.data)), parse);
}

/** A value that may be `nothing`. Its editor is made on demand, as a schema may hold itself. */
function optional(part, nothing, verb) {
  const place = h("div");
  const box = h("input", { type: "checkbox", checked: part.data !== nothing, oninput: draw });
  let inner;
  function draw() {
    if (box.checked)
      inner ??= editor({
        ...part,
        data: part.data === nothing ? blank(part.root, part.schema) : part.data,
      });
    fill(place, box.checked && inner.element);
  }
  draw();
  return {
    element: h("div.optional", h("label.check", box, `${verb} ${part.label}`), place),
    read: () => (box.checked ? inner.read() : nothing),
  };
}

const group = ({ label, schema }, ...content) =>
  h("fieldset", h("legend", label), hint(schema) && h("small", hint(schema)), content);

function record(part) {
  const { root, schema, data } = part;
  const known = schema.get("properties");
  const editors = [...new Set([...data.keys(), ...known.keys()])].map((label) => {
    const member = { root, schema: known.get(label), label, data: data.get(label) };
    if (data.has(label)) return [label, editor(member)];
    const isNeeded = schema.get("required")?.includes(label);
    return [
      label,
      isNeeded
        ? editor({ ...member, data: blank(root, member.schema) })
        : optional(member, undefined, "Add"),
    ];
  });
  return {
    element: group(
      part,
      editors.map(([, each]) => each.element),
    ),
    read: () =>
      new Map(
        editors.map(([key, each]) => [key, each.read()]).filter(([, item]) => item !== undefined),
      ),
  };
}

/** Rows that can be added and removed. `row` makes the editors of one from its key and value. */
function rows(part, schema, row) {
  const all = new Set();
  const body = h("div.stack");
  let made = 0;
  const changed = () => body.dispatchEvent(new Event("input", { bubbles: true }));
  function add(key, data) {
    const label = `${part.label} ${++made}`;
    const editors = row(key, { root: part.root, schema, label, data });
    const remove = button("Remove", () => {
      all.delete(editors);
      element.remove();
      adder.focus();
      changed();
    });
    remove.ariaLabel = `Remove ${label}`;
    const element = h(
      "div.item",
      editors.map((each) => each.element),
      remove,
    );
    all.add(editors);
    return body.appendChild(element);
  }
  const adder = button(`Add to ${part.label}`, () => {
    add("", blank(part.root, schema)).querySelector("input, select, textarea, button").focus();
    changed();
  });
  for (const [key, data] of members(part.data)) add(key, data);
  return {
    element: group(part, body, adder),
    read: () => [...all].map((editors) => editors.map((each) => each.read())),
  };
}

function list(part) {
  const { element, read } = rows(part, part.schema.get("items"), (_, item) => [editor(item)]);
  return { element, read: () => read().map(([item]) => item) };
}

function dictionary(part) {
  const name = (key, item) =>
    string({ schema: new Map(), label: `Key of ${item.label}`, data: key });
  const pairs = rows(part, part.schema.get("additionalProperties"), (key, item) => [
    name(key, item),
    editor(item),
  ]);
  function read() {
    const given = pairs.read();
    if (given.some(([key]) => typeof key !== "string"))
      throw new SyntaxError(`A key of ${part.label} lacks its quotes.`);
    if (new Map(given).size < given.length)
      throw new SyntaxError(`Two keys of ${part.label} are the same.`);
    return new Map(given);
  }
  return { element: pairs.element, read };
}
