// JSON that comes back as it went in. JSON.parse rounds 9007199254740993, turns 1.0 into 1 and
// reorders keys, so here a number keeps its digits and an object is a Map.

export class Digits {
  constructor(text) {
    this.text = text;
  }

  toString() {
    return this.text;
  }
}

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s"[\]{},:]+/g;

/** Throws a SyntaxError, as JSON.parse does. */
export function parse(text) {
  JSON.parse(text); // The grammar is checked here, so commas and colons can be skipped below.
  const tokens = text.matchAll(TOKEN);
  const next = () => tokens.next().value[0];

  function read(token) {
    if (token === "[") {
      const items = [];
      while ((token = next()) !== "]") items.push(read(token));
      return items;
    }
    if (token === "{") {
      const fields = new Map();
      while ((token = next()) !== "}") fields.set(JSON.parse(token), read(next()));
      return fields;
    }
    return /^[-\d]/.test(token) ? new Digits(token) : JSON.parse(token);
  }

  return read(next());
}

/** The value, or the text itself where it is no JSON, as a model's arguments may be. */
export function parseOrKeep(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

export function stringify(value) {
  if (value instanceof Digits) return value.text;
  if (Array.isArray(value)) return `[${value.map(stringify).join(", ")}]`;
  if (!(value instanceof Map)) return JSON.stringify(value);
  const fields = [...value].map(([key, item]) => `${JSON.stringify(key)}: ${stringify(item)}`);
  return `{${fields.join(", ")}}`;
}

/** The keys or indexes of an object or a list, each with its value. Nothing for any other value. */
export function members(value) {
  return value instanceof Map || Array.isArray(value) ? [...value.entries()] : [];
}

/** Where two values differ, as `{path, before, after}`. What is absent is undefined. */
export function differences(before, after, path = []) {
  const [old, present] = [before, after].map((value) => new Map(members(value)));
  if (old.size && present.size && before.constructor === after.constructor) {
    const keys = [...new Set([...old.keys(), ...present.keys()])];
    return keys.flatMap((key) => differences(old.get(key), present.get(key), [...path, key]));
  }
  return stringify(before) === stringify(after) ? [] : [{ path, before, after }];
}
