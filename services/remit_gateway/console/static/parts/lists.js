// Tables, and lists that the gateway gives a page at a time.

import { here, withQuery } from "../lib/address.js";
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { watch } from "../lib/live.js";
import { empty } from "./basics.js";

const PAGE_SIZE = 50;
const SEARCH_MS = 5000;

// A list that can still grow always has a cursor, and says whether anything follows it yet.
const hasMore = (page) => page.more ?? Boolean(page.cursor);

/** `columns` maps each heading to its cell's function. On a phone, a row becomes a small card. */
export function table(label, items, columns) {
  const all = Object.entries(columns);
  const cells = (item) =>
    all.map(([name, cell]) => h("td", { "data-name": name }, h("div", cell(item))));
  return h(
    "table",
    { "aria-label": label },
    h(
      "thead",
      h(
        "tr",
        all.map(([name]) => h("th", { scope: "col" }, name)),
      ),
    ),
    h(
      "tbody",
      items.map((item) => h("tr", cells(item))),
    ),
  );
}

// The gateway bounds the work of one call, so a rare match may lie several pages on.
const unfinished = ({ searched_to: at }) =>
  empty(
    "audit",
    "Nothing in this stretch",
    `The search ${at ? `has gone back to ${moment(at)}` : "has not reached the end"}. The next page goes on with it.`,
  );

/** The page of a list that the address names. With `every`, it is read again that often, in ms. */
export async function paged({ signal, path, query, every = null, show, none }) {
  const { cursor } = here().query;
  const list = h("div.stack");
  const read = (from) => get(path, { ...query, cursor: from, limit: PAGE_SIZE }, signal);
  async function load() {
    const until = performance.now() + (every ? 0 : SEARCH_MS);
    let page = await read(cursor);
    while (!page.items.length && hasMore(page) && performance.now() < until)
      page = await read(page.cursor);
    return page;
  }
  const turn = (to, text) => h("a.button", { href: withQuery({ cursor: to }) }, text);
  function draw(page) {
    const turns = [
      cursor && turn(null, "First page"),
      hasMore(page) && turn(page.cursor, "Next page"),
    ].filter(Boolean);
    fill(
      list,
      page.items.length ? show(page.items) : hasMore(page) ? unfinished(page) : none,
      turns.length > 0 && h("div.row", turns),
    );
  }
  await watch(signal, load, draw, every);
  return list;
}
