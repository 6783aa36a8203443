// A story as a list that grows. Only the entries on show are drawn, and only again if they change.

import { fill, h } from "../lib/dom.js";
import { count, cut, duration, moment, words } from "../lib/format.js";
import { parse } from "../lib/json.js";
import { disclosure, toneOf } from "../parts/basics.js";
import { button, select } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { value } from "../parts/values.js";
import { tell } from "./entries.js";

const AT_FIRST = 200;
const VIEWS = {
  Everything: () => true,
  "Calls only": (entry) => entry.type === "Call",
  "People and problems": (entry) => {
    const { status, involvesPeople } = tell(entry);
    return involvesPeople || ["bad", "wait"].includes(toneOf(status));
  },
};

/** `extra` may add to an opened entry. */
export function timeline(story, extra) {
  const rows = new Map();
  const list = h("ol.timeline");
  const rest = h("div.row");
  let [view, room] = ["Everything", AT_FIRST];

  function update(changed = []) {
    for (const entry of changed) rows.get(entry)?.draw();
    const wanted = story.entries.filter(VIEWS[view]);
    // Rows that stay are not moved, which keeps the focus and any selected text.
    const shown = wanted.slice(0, room).map((entry) => {
      if (!rows.has(entry)) rows.set(entry, row(entry, story.entries[0].at, extra));
      return rows.get(entry).element;
    });
    const stays = new Set(shown);
    for (const element of [...list.children]) if (!stays.has(element)) element.remove();
    let next = list.firstChild;
    for (const element of shown) {
      if (element === next) next = next.nextSibling;
      else list.insertBefore(element, next);
    }
    const left = wanted.length - shown.length;
    const showAll = () => {
      room = Infinity;
      update();
      list.children[shown.length].querySelector("summary").focus();
    };
    fill(
      rest,
      left > 0 && button(`Show the other ${count(left, "entry", "entries")}`, showAll),
      !wanted.length && h("p.muted", "Nothing so far."),
    );
  }

  function choose({ target }) {
    view = target.value;
    update();
  }

  const chooser = select(
    { "aria-label": "Entries to show", onchange: choose },
    Object.keys(VIEWS).map((name) => [name, name]),
  );
  return {
    element: h("section.card", h("div.row.apart", h("h2", "Timeline"), chooser), list, rest),
    update,
  };
}

function row(entry, start, extra) {
  const details = disclosure(null, () => [
    tell(entry).body?.(),
    h("div.row.top", recorded(entry.events), extra(entry)),
  ]);
  const element = h("li", details);
  function draw() {
    const { sign, title, badges, status, gist, aside } = tell(entry);
    fill(
      details.firstChild,
      h(`span.sign.${toneOf(status)}`, icon(sign)),
      h(
        "span.said",
        h("span.row", h("span.title", title), badges),
        gist && h("span.gist", cut(gist, 200)),
      ),
      h(
        "small.aside",
        aside && h("span", aside),
        h("span", { title: moment(entry.at) }, `+${duration(Math.max(0, entry.at - start))}`),
      ),
    );
    if (details.open) details.dispatchEvent(new Event("toggle"));
  }
  draw();
  return { element, draw };
}

function recorded(events) {
  const one = ({ service, seq, type, at, data }) =>
    disclosure(`${words(type)} (${service} ${seq}, ${moment(at)})`, () =>
      h("div.data", value(parse(JSON.stringify(data)))),
    );
  return h(
    "div.recorded",
    disclosure(`${count(events.length, "event")} in the log`, () => events.map(one)),
  );
}
