// A workflow's steps, with the path that this task took.

import { get, route } from "../lib/api.js";
import { fill, h, svg } from "../lib/dom.js";
import { count, cut } from "../lib/format.js";
import { card, failure, toneOf } from "../parts/basics.js";
import { edgeKey, edgesOf, pathOf } from "./flow.js";
import { layOut } from "./layout.js";

const [HEIGHT, MARGIN, LETTER, LONGEST_NAME] = [44, 28, 7.8, 22];

export function graphCard(story, signal) {
  const element = h("div.stack");
  let asked, definition, drawn;
  async function update(task) {
    if (!story.own.some(({ type }) => type === "WorkflowBegun")) return;
    const digest = story.own.findLast(({ data }) => data.definition).data.definition;
    if (asked !== (asked = digest))
      definition = get(route`/agents/${task.agent}`, { digest }, signal);
    try {
      const agent = await definition;
      if (agent.kind !== "workflow" || drawn === (drawn = `${story.own.length} ${task.status}`))
        return;
      fill(element, card("Workflow", drawing(agent.graph, pathOf(story.own, task.status))));
    } catch (error) {
      fill(element, failure(error));
    }
  }
  return { element, update };
}

function drawing(graph, { visits, states, taken }) {
  const steps = new Map(graph.steps.map((step) => [step.name, step]));
  const edges = edgesOf(graph);
  const names = [...new Set(edges.flatMap(({ from, to }) => [from, to]))];
  const lines = (name) => {
    const step = steps.get(name);
    if (!step) return [name.slice(1, -1)];
    const times = visits.get(name) > 1 ? ` ×${visits.get(name)}` : "";
    const kind = step.target && step.target !== name ? `${step.kind} ${step.target}` : step.kind;
    return [cut(name, LONGEST_NAME), cut(kind, LONGEST_NAME) + times];
  };
  const widthOf = (name) =>
    24 + LETTER * Math.max(...lines(name).map((line, at) => line.length * (at ? 0.85 : 1)));
  const { nodes, chains, width, height } = layOut(names, edges, {
    widthOf,
    height: HEIGHT,
    gapX: 22,
    gapY: 30,
  });
  const ran = [...steps.keys()].filter((name) => states.has(name));
  const picture = svg(
    "svg.graph",
    {
      viewBox: `${-MARGIN} -2 ${width + 2 * MARGIN} ${height + 4}`,
      width: width + 2 * MARGIN,
      role: "img",
      "aria-label": `${count(steps.size, "step")}. Reached: ${ran.map((name) => `${name} (${states.get(name)})`).join(", ") || "none"}.`,
    },
    edges.map((edge, at) => arrow(chains[at], edge.kind, taken.has(edgeKey(edge.from, edge.to)))),
    names.map((name) => box(nodes.get(name), lines(name), states.get(name))),
  );
  picture.style.minWidth = `${0.75 * (width + 2 * MARGIN)}px`;
  return h(
    "div.scrolls",
    { tabindex: 0, role: "group", "aria-label": "The workflow's graph" },
    picture,
  );
}

function box({ x, y, width }, [name, kind], state) {
  return svg(
    `g.node.${state ? toneOf(state) : "unreached"}`,
    svg("rect", {
      x: x - width / 2,
      y: y - HEIGHT / 2,
      width,
      height: HEIGHT,
      rx: kind ? 8 : HEIGHT / 2,
    }),
    svg("text", { x, y: y + (kind ? -3 : 4) }, name),
    kind && svg("text.kind", { x, y: y + 13 }, kind),
  );
}

function arrow(chain, kind, isTaken) {
  const [first, last] = [chain[0], chain.at(-1)];
  const way = Math.sign(last.y - first.y);
  let line, head;
  if (way === 0) {
    const x = first.x + first.width / 2;
    line = `M${x} ${first.y - 10} c28 -8 28 26 5 20`;
    head = `M${x} ${first.y + 9} l8 -3 l-2 8z`;
  } else {
    // An edge that runs back up keeps to the side, clear of the one that came down.
    const aside = (node) => node.x + (way < 0 ? node.width / 4 : 0);
    const rim = (way * HEIGHT) / 2;
    line = `M${aside(first)} ${first.y + rim}`;
    chain.slice(1).forEach((node, at) => {
      const middle = (chain[at].y + node.y) / 2;
      const end = node === last ? `${node.y - rim - way * 5}` : `${node.y - rim} V${node.y + rim}`;
      line += ` C${aside(chain[at])} ${middle} ${aside(node)} ${middle - way * 4} ${aside(node)} ${end}`;
    });
    head = `M${aside(last)} ${last.y - rim} l-4 ${-way * 7} h8z`;
  }
  return svg(
    `g.edge.${kind}${isTaken ? ".taken" : ""}`,
    svg("path", { d: line }),
    svg("path.head", { d: head }),
  );
}
