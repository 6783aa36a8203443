// Service levels and cost, over time and by agent.

import { withQuery } from "../lib/address.js";
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { duration, money, number, percent } from "../lib/format.js";
import { watch } from "../lib/live.js";
import { badge, empty, figures, heading } from "../parts/basics.js";
import { chart } from "../parts/chart.js";
import { tabs } from "../parts/controls.js";
import { table } from "../parts/lists.js";

const STEPS = [
  ["minute", "Last hour"],
  ["hour", "60 hours"],
  ["day", "60 days"],
];
const LABELS = {
  minute: { timeStyle: "short" },
  hour: { weekday: "short", hour: "numeric" },
  day: { month: "short", day: "numeric", timeZone: "UTC" },
};

const or = (value, format) => (value === null ? "None" : format(value));

export default async function levels({ query: { step = "minute", agent }, signal }) {
  const body = h("div.stack");
  const load = () => get("/service-levels", { step, agent }, signal);
  const none = empty(
    "levels",
    "No task ended in this period",
    "Choose a longer one, or come back when there has been work.",
  );
  await watch(
    signal,
    load,
    (found) => fill(body, found.total.tasks ? report(found, step) : none),
    30_000,
  );
  const lead = agent
    ? [
        "Of ",
        h("code", agent),
        " alone. ",
        h("a", { href: withQuery({ agent: null }) }, "Show all agents"),
      ]
    : "Of finished tasks. Latency leaves out waiting for people.";
  return [heading("Service levels and cost", lead, tabs("Period", "step", STEPS)), body];
}

function report({ total, points, agents }, step) {
  const label = new Intl.DateTimeFormat(undefined, LABELS[step]).format;
  const series = (...all) =>
    all.map(([name, tone, key]) => ({ name, tone, of: (point) => point[key] }));
  const draw = (title, format, lines, more) =>
    chart({ title, points, label, format, series: series(...lines), ...more });
  const tallest = Math.max(...points.map(({ tasks }) => tasks));
  return [
    figures({
      Tasks: number(total.tasks),
      "Success rate": or(total.success_rate, percent),
      "Median latency": or(total.latency_p50_ms, duration),
      "99th percentile": or(total.latency_p99_ms, duration),
      "Needed a person": number(total.escalations),
      Cost: money(total.cost_usd ?? 0),
    }),
    h(
      "div.charts",
      draw(
        "Tasks",
        number,
        [
          ["Completed", "good", "completed"],
          ["Failed", "bad", "failed"],
          ["Cancelled", "plain", "cancelled"],
        ],
        tallest < 4 && { most: 4 },
      ),
      draw("Cost of models", money, [["Cost", "busy", "cost_usd"]]),
      draw(
        "Latency",
        duration,
        [
          ["Median", "busy", "latency_p50_ms"],
          ["95th", "wait", "latency_p95_ms"],
          ["99th", "bad", "latency_p99_ms"],
        ],
        { asLines: true },
      ),
      draw(
        "Success rate",
        percent,
        [["Completed, of those not cancelled", "good", "success_rate"]],
        { asLines: true, most: 1 },
      ),
    ),
    table("By agent", agents, BY_AGENT),
  ];
}

const BY_AGENT = {
  Agent: ({ agent }) => h("a", { href: withQuery({ agent }) }, agent || "(none)"),
  Tasks: ({ tasks }) => number(tasks),
  "Success rate": ({ success_rate: rate, target }) => [
    or(rate, percent),
    target && h("small", `target ${percent(target)}`),
  ],
  "Error budget": ({ error_budget_remaining: left }) =>
    left !== null && (left > 0 ? badge("met", `${percent(left)} left`) : badge("missed", "Spent")),
  "99th percentile": ({ latency_p99_ms: ms, latency_target_ms: target }) => [
    or(ms, duration),
    target > 0 &&
      badge(
        ms > target ? "missed" : "met",
        `${ms > target ? "Over" : "Within"} ${duration(target)}`,
      ),
  ],
  Cost: ({ cost_usd: cost }) => money(cost ?? 0),
};
