// Signs in, then shows the page that the address names.

import { here } from "./lib/address.js";
import { gateway } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { resume, session, signIn } from "./lib/session.js";
import { empty, heading, loading, problemNotice } from "./parts/basics.js";
import { button } from "./parts/controls.js";
import { frame } from "./shell/frame.js";
import { openPages, PAGES } from "./shell/pages.js";
import { signInForm } from "./shell/sign-in.js";

const PATIENCE_MS = 200;
const SIGN_IN = "#sign-in=";

let stay = new AbortController();
let visit = new AbortController();

function leave() {
  visit.abort();
  stay.abort();
  stay = new AbortController();
}

async function start() {
  leave();
  const token = location.hash.startsWith(SIGN_IN) && location.hash.slice(SIGN_IN.length);
  try {
    if (token) {
      history.replaceState(null, "", "/"); // The link is a credential: keep it out of the history.
      await signIn(decodeURIComponent(token));
    }
    await resume();
  } catch (error) {
    return askForKey((token || error.status !== 401) && error);
  }
  const { element, main, mark } = frame(start, stay.signal);
  fill(document.body, element);
  const navigate = () => location.hash.startsWith(SIGN_IN) || show(main, mark);
  addEventListener("hashchange", navigate, { signal: stay.signal });
  navigate();
}

function askForKey(error) {
  leave();
  document.title = "Sign in · Remit";
  fill(document.body, signInForm(error, start)).querySelector("input").focus();
}

async function show(main, mark) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const place = here();
  const name = place.name || openPages()[0];
  const title = PAGES.get(name)?.title ?? "Not found";
  const isSamePlace = main.dataset.place === `${name}/${place.id}`;
  document.title = `${title} · Remit`;
  mark(name);
  // The last page stays for a moment, so that a quick one does not flash.
  const slow = setTimeout(
    () => signal.aborted || fill(main, heading(title), loading()),
    PATIENCE_MS,
  );
  const focused = isSamePlace && document.activeElement.name;
  const content = await page(name, { ...place, signal }).catch(
    (error) =>
      signal.aborted || [
        heading(title),
        problemNotice(error, "This page could not be loaded"),
        h(
          "div",
          button("Try again", () => show(main, mark)),
        ),
      ],
  );
  clearTimeout(slow);
  if (signal.aborted) return;
  fill(main, content).dataset.place = `${name}/${place.id}`;
  if (!isSamePlace) scrollTo(0, 0);
  const target =
    (focused && document.getElementsByName(focused)[0]) ||
    main.querySelector("[autofocus]") ||
    main.querySelector("h1");
  target.focus({ preventScroll: true });
}

async function page(name, place) {
  if (openPages().includes(name)) {
    const { list = name, one = list } = PAGES.get(name);
    return (await import(`./pages/${place.id ? one : list}.js`)).default(place);
  }
  if (name && !PAGES.has(name))
    return [
      heading("Not found"),
      empty("info", "There is no such page", "Choose one from the menu."),
    ];
  const roles = session.roles.join(", ") || "none";
  return [
    heading("Not allowed"),
    empty(
      "policies",
      "Your credential does not open this page",
      `Your roles: ${roles}. An admin can give you another key.`,
    ),
  ];
}

addEventListener("hashchange", () => location.hash.startsWith(SIGN_IN) && start());
gateway.addEventListener("signed-out", () =>
  askForKey({
    code: "unauthenticated",
    title: "You were signed out",
    message: "The session has ended, or its key was revoked.",
  }),
);
fill(document.body, h("main", loading()));
start();
