// Changing a task's course: pause, resume, cancel and fork.

import { address, go } from "../lib/address.js";
import { post, route, senderOfIds } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { mayActOn } from "../lib/session.js";
import { notice } from "../parts/basics.js";
import { ask, attempts, button } from "../parts/controls.js";

export function controls(task, changed, report) {
  if (!mayActOn("control", task)) return null;
  const row = h("div.row");
  const attempt = attempts(row, report);
  const send = (action) => post(route`/tasks/${task.task_id}/controls`, { action }).then(changed);
  const cancel = () =>
    ask({
      title: "Cancel this task?",
      content: h(
        "p",
        "It starts nothing more, its children stop, and its requests are withdrawn. What it has done stays done.",
      ),
      verb: "Cancel the task",
      look: "danger",
      action: () => send("cancel"),
    });
  const [text, action] = task.status === "paused" ? ["Resume", "resume"] : ["Pause", "pause"];
  return fill(
    row,
    button(text, () => attempt(() => send(action))),
    button("Cancel", cancel, "danger"),
  );
}

/** A fork takes over whole rounds, so it begins at the goal or just before a model's reply. */
export function forkButton(task, { type, events: [first] }) {
  if (!mayActOn("submit", task) || !["TaskAccepted", "ModelReplied"].includes(type)) return null;
  return button("Fork from here", () => askToFork(task, Math.max(0, first.seq - 1)));
}

function askToFork(task, event) {
  const withId = senderOfIds("goal_id");
  const warning = h("div.report", { role: "alert" });
  async function fork() {
    const body = { event, confirm: warning.hasChildNodes() };
    const answer = await withId(body, (whole) => post(route`/tasks/${task.task_id}/forks`, whole));
    if (answer.task_id) return go(address("tasks", answer.task_id));
    fill(
      warning,
      notice(
        "wait",
        "A tool might act twice",
        answer.warnings.map((each) => h("p", each)),
        h("p", "Press Fork again to go on all the same."),
      ),
    );
    return false;
  }
  ask({
    title: "Fork this task?",
    content: [
      h(
        "p",
        "A new task takes over the calls that had ended by here, and asks its model afresh. You are its requester. It passes policy and approvals anew.",
      ),
      warning,
    ],
    verb: "Fork",
    action: fork,
  });
}
