// Who delegated to whom, from the root down.

import { address } from "../lib/address.js";
import { get, route } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { money } from "../lib/format.js";
import { watch } from "../lib/live.js";
import { badge, card, later } from "../parts/basics.js";

const MOST_TASKS = 200;

export function treeCard(story, signal) {
  const element = h("div.stack");
  async function follow({ task_id: id }) {
    const place = h("div.stack");
    const load = () => get(route`/tasks/${id}/tree`, { limit: MOST_TASKS }, signal);
    const show = ({ items, cursor }) =>
      fill(
        place,
        tree(items, id),
        cursor &&
          h(
            "p.muted",
            `Only the first ${MOST_TASKS} tasks are drawn. The timeline links to every child.`,
          ),
      );
    await watch(signal, load, show, 3000);
    return place;
  }
  function update(task) {
    const hasKin = task.parent_task_id || story.own.some(({ type }) => type === "ChildStarted");
    if (hasKin && !element.hasChildNodes()) fill(element, card("Delegation", later(follow(task))));
  }
  return { element, update };
}

function tree(tasks, present) {
  const branch = (task) => {
    const children = tasks.filter((each) => each.parent_task_id === task.task_id);
    const name = h(
      "a",
      { href: address("tasks", task.task_id), "aria-current": task.task_id === present && "page" },
      task.agent,
    );
    return h(
      "li",
      h(
        "span.row",
        name,
        badge(task.status),
        task.total_cost_usd > 0 && h("small", money(task.total_cost_usd)),
      ),
      children.length > 0 && h("ul", children.map(branch)),
    );
  };
  return h("ul.tree", tasks.filter((task) => !task.parent_task_id).map(branch));
}
