// What surrounds every page: the menu, who is signed in, and whether the page is up to date.

import { address } from "../lib/address.js";
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { repeat, trouble, updates } from "../lib/live.js";
import { actAs, may, session, signOut } from "../lib/session.js";
import { notice, scopeChips } from "../parts/basics.js";
import { ask, attempts, button, field } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { openPages, PAGES } from "./pages.js";
import { brand } from "./sign-in.js";

const MOST_COUNTED = 20;

/** `restart` is called when someone else is, or nobody is, signed in. */
export function frame(restart, signal) {
  const main = h("main.page", { tabindex: -1 });
  const links = new Map(
    openPages().map((name) => [
      name,
      h("a", { href: address(name) }, icon(name), PAGES.get(name).title),
    ]),
  );
  if (may("decide")) links.get("approvals").append(waiting(signal));
  const toggle = button(
    [icon("menu"), "Menu"],
    () => (toggle.ariaExpanded = toggle.ariaExpanded !== "true"),
    "menu",
  );
  const stale = h("div.stale", { role: "status" });
  updates.addEventListener(
    "change",
    () => {
      if (Boolean(trouble()) !== stale.hasChildNodes()) {
        fill(
          stale,
          trouble() && notice("wait", "This page is not up to date", h("p", trouble().message)),
        );
      }
    },
    { signal },
  );

  function mark(present) {
    toggle.ariaExpanded = false;
    for (const [name, link] of links) link.ariaCurrent = name === present ? "page" : null;
  }

  const drawer = h(
    "div.drawer",
    h("nav", { "aria-label": "Pages" }, [...links.values()]),
    person(restart),
  );
  const side = h(
    "header.side",
    button("Skip to the page", () => main.focus(), "skip"),
    brand(),
    toggle,
    drawer,
  );
  return { element: h("div.frame", side, main, stale), main, mark };
}

function waiting(signal) {
  const tally = h("span.tally");
  const recount = async () => {
    const { items, cursor } = await get("/approvals", { limit: MOST_COUNTED }, signal);
    fill(tally, items.length > 0 && `${items.length}${cursor ? "+" : ""}`);
    return 10_000;
  };
  repeat(signal, 0, recount);
  addEventListener("decided", () => repeat(signal, 0, () => recount().then(() => null)), {
    signal,
  });
  return tally;
}

function person(restart) {
  const [part, report] = [h("div.person"), h("div.report")];
  const attempt = attempts(part, report);
  return fill(
    part,
    h(
      "div",
      h("strong", session.name),
      h("small", [session.local && "local stack", ...session.roles].filter(Boolean).join(", ")),
    ),
    h("div.row", scopeChips(session.scope)),
    h(
      "div.row",
      session.local && button("Act as…", () => choosePerson(restart)),
      button("Sign out", () => attempt(() => signOut().then(restart))),
    ),
    report,
  );
}

function choosePerson(restart) {
  ask({
    title: "Act as someone else",
    content: [
      h(
        "p.muted",
        "On the local stack you say who acts. A requester cannot approve their own request.",
      ),
      field("Name", h("input", { name: "name", value: session.name, required: true })),
      field(
        "Roles",
        h("input", { name: "roles", value: session.roles.join(", ") }),
        "Those that approval rules name, with commas between.",
      ),
    ],
    verb: "Switch",
    async action({ name, roles }) {
      actAs({
        name: name.trim(),
        roles: roles
          .split(",")
          .map((role) => role.trim())
          .filter(Boolean),
      });
      await restart();
    },
  });
}
