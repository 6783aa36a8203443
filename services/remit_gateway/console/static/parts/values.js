// Arguments, outputs and other data, shown so that what is read is what is there.

import { codePoint, fill, h, mark, UNSEEN } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { differences, Digits, members, parseOrKeep, stringify } from "../lib/json.js";
import { notice } from "./basics.js";
import { button } from "./controls.js";

const FIRST_CHARACTERS = 2000;
const FIRST_MEMBERS = 50;
const DEEPEST = 6;

// In a value even an emoji's joiner counts, and so does a space that only looks ordinary.
export const HIDDEN = new RegExp(`${UNSEEN.source}|((?! )\\p{Zs})\\2*`, "u");
// Left bare, right-to-left letters would pull the numbers around them out of order.
const RIGHTWARD =
  /(?:(?![\p{N}\p{C}])[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}])+/u;
const IN_VALUES = new RegExp(`${HIDDEN.source}|${RIGHTWARD.source}(?: ${RIGHTWARD.source})*`, "gu");
const LOOKALIKES =
  /\p{sc=Latin}[\p{sc=Cyrillic}\p{sc=Greek}]|[\p{sc=Cyrillic}\p{sc=Greek}]\p{sc=Latin}/u;

const exact = (text) =>
  mark(text, IN_VALUES, ([run, unseen, space]) =>
    unseen || space ? codePoint(run) : h("bdi", run),
  );

/** The start of something long, and a button that says how much more there is and shows it. */
function inParts(element, whole, first, noun, draw) {
  function show(length) {
    const left = whole.length - length;
    const more = button(`Show more (${count(left, noun)} left)`, () => show(length * 10), "more");
    return fill(element, draw(whole.slice(0, length)), left > 0 && more);
  }
  return show(first);
}

/** What a person or a model wrote. */
export const text = (whole) =>
  inParts(h("p.text"), whole, FIRST_CHARACTERS, "character", (part) => part);

/** A value from `parse`. */
export function value(data, depth = 0) {
  if (members(data).length && depth < DEEPEST) {
    const member = ([key, item]) =>
      h(
        "div.member",
        h("span.key", typeof key === "number" ? `${key + 1}.` : exact(key)),
        value(item, depth + 1),
      );
    return inParts(h("div.members"), members(data), FIRST_MEMBERS, "item", (part) =>
      part.map(member),
    );
  }
  const kind = typeof data === "string" ? "string" : data instanceof Digits ? "number" : "literal";
  return inParts(
    h(`span.value.${kind}`),
    kind === "string" ? data : stringify(data),
    FIRST_CHARACTERS,
    "character",
    exact,
  );
}

export const json = (source) => h("div.data", value(parseOrKeep(source)));

/** An output, which is JSON only if the agent or the tool gives structured ones. */
export function output(source) {
  const data = parseOrKeep(source);
  return members(data).length
    ? h("div.data", value(data))
    : text(typeof data === "string" ? data : source);
}

/** For a list's one line: an object's fields without JSON's brackets, or any other text as it is. */
export function inBrief(source) {
  const data = parseOrKeep(source);
  return data instanceof Map
    ? [...data].map(([key, item]) => `${key}: ${stringify(item)}`).join(", ")
    : source;
}

function* strings(data) {
  if (typeof data === "string") yield data;
  for (const member of members(data).flat()) yield* strings(member);
}

/** Warns of what an approver could misread, also in the parts that are not shown yet. */
export function cautions(data) {
  const has = (pattern) => [...strings(data)].some((each) => pattern.test(each));
  return [
    has(HIDDEN) &&
      notice(
        "wait",
        "The arguments hold invisible characters",
        h("p", "Each is shown by its code. The tool gets the character itself."),
      ),
    has(LOOKALIKES) &&
      notice(
        "wait",
        "A word in the arguments mixes alphabets",
        h("p", "Latin letters stand beside Cyrillic or Greek ones, which can look the same."),
      ),
  ];
}

export function diff(before, after) {
  const side = (tag, name, data) => data !== undefined && h(tag, h("span.tag", name), value(data));
  const place = (path) => path.map((key) => (typeof key === "number" ? key + 1 : key)).join(" › ");
  const change = (each) =>
    h(
      "li",
      h("span.key", exact(place(each.path))),
      side("del", "Was", each.before),
      side("ins", "Now", each.after),
    );
  const changes = differences(before, after);
  return changes.length
    ? h("ul.diff", { "aria-label": "Changes" }, changes.map(change))
    : h("p.muted", "Nothing is changed.");
}
