// Numbers, times and codes in words.

const whole = new Intl.NumberFormat("en");
const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const cents = new Intl.NumberFormat("en", {
  style: "currency",
  currency: "USD",
  maximumSignificantDigits: 2,
});
const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];

export const number = (value) => whole.format(value);

export const count = (value, noun, plural = `${noun}s`) =>
  `${number(value)} ${value === 1 ? noun : plural}`;

export const money = (usd) => (usd && Math.abs(usd) < 0.1 ? cents : dollars).format(usd);

/** Rounded down, so that only a flawless rate reads 100%. */
export const percent = (share) => `${Math.floor(share * 1000 + 1e-9) / 10}%`;

export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${Math.floor(ms / 100) / 10} s`;
  const at = UNITS.findIndex(([, size]) => ms >= size);
  const [[unit, size], [finer, part]] = UNITS.slice(at);
  const rest = Math.floor((ms % size) / part);
  return `${Math.floor(ms / size)} ${unit}${rest ? ` ${rest} ${finer}` : ""}`;
}

/** To the largest unit alone. */
export function roughly(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? UNITS.at(-1);
  return `${Math.floor(ms / size)} ${unit}`;
}

const moments = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const moment = (at) => moments.format(at);

/** "awaiting_approval" and "RequestOpened" as people would write them. */
export function words(code) {
  const spaced = code.replace(/[_-]/g, " ").replace(/(?<=[a-z])(?=[A-Z])/g, " ");
  return spaced.charAt(0).toUpperCase() + spaced.slice(1).toLowerCase();
}

export const anyOf = (names) => new Intl.ListFormat("en", { type: "disjunction" }).format(names);

export const allOf = (names) => new Intl.ListFormat("en").format(names);

export const cut = (text, length) =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;
