// Keeping a page up to date until it is left, which aborts its signal.

import { Problem } from "./api.js";

const AFTER_FAILURE_MS = 3000;
const failing = new Map();

/** Fires "change" when `trouble()` may have changed. */
export const updates = new EventTarget();

/** Why something on show is not up to date, if so. */
export const trouble = () => [...failing.values()].at(0);

function note(step, problem) {
  if (problem) failing.set(step, problem);
  else failing.delete(step);
  updates.dispatchEvent(new Event("change"));
}

/**
 * Calls `step` after `pause` ms, and again after as many as it returns, until it returns null.
 * It rests while the tab is hidden, and goes on through the gateway's outages.
 */
export async function repeat(signal, pause, step) {
  signal.addEventListener("abort", () => note(step, null));
  while (pause !== null) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) {
      await new Promise((resolve) =>
        document.addEventListener("visibilitychange", resolve, { once: true }),
      );
    }
    if (signal.aborted) return;
    try {
      pause = await step();
      note(step, null);
    } catch (error) {
      if (signal.aborted) return;
      note(step, error);
      if (!(error instanceof Problem)) throw error;
      pause = AFTER_FAILURE_MS;
    }
  }
}

/** Shows what `load` gives now, and again whenever that has changed. */
export async function watch(signal, load, show, pause = 2000) {
  let shown;
  async function step() {
    const value = await load();
    const text = JSON.stringify(value);
    if (text !== shown) show(value);
    shown = text;
    return pause;
  }
  repeat(signal, await step(), step);
}
