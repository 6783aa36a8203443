// The only way that pages make elements. A string becomes a text node and never markup, and
// characters that could hide or reorder text are shown by their code.

// A run of one character that controls, formats or draws nothing, other than a tab or a line's end.
const UNSEEN = /((?![\t\n]|\r\n)[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800])\1*/u;
const EMOJI =
  /\p{Extended_Pictographic}\p{Emoji_Modifier}?\ufe0f?(?:\u200d(?=\p{Extended_Pictographic}))?/u;
const IN_PROSE = new RegExp(`${UNSEEN.source}|${EMOJI.source}`, "gu");

/** An HTML element. `name` may carry classes, as in "p.muted"; the attributes may be left out. */
export function h(name, ...rest) {
  return build((tag) => document.createElement(tag), name, rest);
}

/** Likewise for SVG. */
export function svg(name, ...rest) {
  return build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), name, rest);
}

function build(create, name, rest) {
  const [tag, ...classes] = name.split(".");
  const element = create(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "href" && !value.startsWith("#/"))
      throw new Error("Links stay in the console.");
    else if (isShown(value)) element.setAttribute(key, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  return fill(element, rest);
}

const isShown = (value) => value !== null && value !== undefined && value !== false;

/** Replaces an element's children. If one had the focus, its like among the new ones gets it. */
export function fill(element, ...children) {
  const focused =
    element.isConnected && element.contains(document.activeElement) && document.activeElement;
  const takesMarks = element instanceof HTMLElement && !element.matches("option, textarea");
  const nodes = children
    .flat(Infinity)
    .filter(isShown)
    .flatMap((child) => (child instanceof Node ? child : prose(String(child), takesMarks)));
  const fragment = new DocumentFragment();
  for (const node of nodes) fragment.append(node);
  element.replaceChildren(fragment);
  if (focused && focused !== element) {
    const sign = (each) => each.getAttribute("href") ?? each.ariaLabel ?? each.textContent;
    const alike = [...element.querySelectorAll(focused.localName)];
    alike
      .find((each) => each === focused || sign(each) === sign(focused))
      ?.focus({ preventScroll: true });
  }
  return element;
}

function prose(text, takesMarks) {
  return mark(text, IN_PROSE, ([run, unseen]) => {
    if (!unseen) return run;
    return takesMarks ? codePoint(run) : `[${codePoint(run).textContent}]`;
  });
}

/** The pieces of a text, with each match of a global pattern replaced. */
export function mark(text, pattern, replace) {
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    pieces.push(text.slice(end, match.index), replace(match));
    end = match.index + match[0].length;
  }
  return [...pieces, text.slice(end)].filter((piece) => piece !== "");
}

/** Stands in for a run of one character. */
export function codePoint(run) {
  const code = run.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  const times = [...run].length;
  return h(
    "span.unseen",
    { title: "An invisible character" },
    `U+${code}${times > 1 ? ` ×${times}` : ""}`,
  );
}

export { UNSEEN };

let serial = 0;

export const newId = () => `part-${++serial}`;
