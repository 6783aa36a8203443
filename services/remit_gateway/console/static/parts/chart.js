// A chart over time. The legend reads out the point under the pointer, or the one that the arrow
// keys have reached, so that no figure is for the eye and the mouse alone.

import { fill, h, svg } from "../lib/dom.js";
import { card } from "./basics.js";

const [LEFT, TOP, BOTTOM] = [52, 8, 22];
const RULES = 4;

/**
 * Each series is `{name, tone, of}`, and `of` gives a point's value or null. They are stacked as
 * columns, unless `asLines`. `format` writes a value, and `label` a time.
 */
export function chart({ title, points, series, format, label, asLines, most }) {
  const legend = h("p.row.legend", { "aria-live": "polite" });
  const area = h("div.chart", {
    tabindex: 0,
    role: "group",
    "aria-label": `${title}. The left and right keys read each point.`,
  });
  const cursor = svg("rect.cursor");
  const heights = points.map((point) => series.map(({ of }) => of(point) ?? 0));
  const top =
    most ?? roundUp(Math.max(...heights.map((each) => (asLines ? Math.max(...each) : sum(each)))));
  let [slot, chosen] = [1, null];

  function choose(index) {
    chosen = index === null ? null : Math.max(0, Math.min(points.length - 1, index));
    const point = points[chosen];
    const figure = (of) =>
      point && h("strong", " ", of(point) === null ? "none" : format(of(point)));
    fill(
      legend,
      series.map(({ name, tone, of }) => h(`span.swatch.${tone}`, name, figure(of))),
      point && h("span", `at ${label(point.at)}`),
    );
    cursor.setAttribute("x", LEFT + chosen * slot);
    cursor.setAttribute("width", point ? slot : 0);
  }

  function draw() {
    const { clientWidth: width, clientHeight: height } = area;
    if (width <= LEFT) return;
    slot = (width - LEFT) / points.length;
    const x = (index) => LEFT + (index + 0.5) * slot;
    const y = (value) => TOP + (height - TOP - BOTTOM) * (1 - value / top);
    const every = Math.ceil(90 / slot);
    const rule = (_, at) => {
      const value = (top * at) / RULES;
      return [
        svg("line.rule", { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
        svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
      ];
    };
    const tick = ({ at }, index) =>
      index % every === Math.floor(every / 3) &&
      x(index) < width - 24 &&
      svg("text", { x: x(index), y: height - 4, "text-anchor": "middle" }, label(at));
    cursor.setAttribute("height", height - BOTTOM);
    const marks = asLines
      ? series.map((each) => line(each, points, x, y))
      : heights.map((each, index) => column(each, series, x(index), slot, y));
    fill(
      area,
      svg(
        "svg",
        { width, height, "aria-hidden": "true" },
        Array.from({ length: RULES + 1 }, rule),
        points.map(tick),
        cursor,
        marks,
      ),
    );
  }

  area.addEventListener("pointermove", ({ clientX }) =>
    choose(Math.floor((clientX - area.getBoundingClientRect().left - LEFT) / slot)),
  );
  area.addEventListener("pointerleave", () => choose(null));
  area.addEventListener("keydown", ({ key }) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (move) choose(chosen === null ? points.length - 1 : chosen + move);
  });
  new ResizeObserver(draw).observe(area);
  choose(null);
  return card(title, area, legend);
}

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** A height whose rules fall on round numbers. */
function roundUp(value) {
  const step = (value || RULES) / RULES;
  const unit = 10 ** Math.floor(Math.log10(step));
  return RULES * unit * [1, 2, 3, 5, 10].find((times) => times * unit >= step);
}

function column(values, series, middle, slot, y) {
  const width = Math.min(28, slot * 0.72);
  return values.map((value, at) => {
    const below = sum(values.slice(0, at));
    return (
      value > 0 &&
      svg(`rect.column.${series[at].tone}`, {
        x: middle - width / 2,
        y: y(below + value),
        width,
        height: y(below) - y(below + value),
      })
    );
  });
}

/** A gap in the data is a gap in the line, and a point between two gaps is a dot. */
function line({ tone, of }, points, x, y) {
  const values = points.map(of);
  const has = (index) => (values[index] ?? null) !== null;
  const path = values.map((value, index) =>
    has(index) ? `${has(index - 1) ? "L" : "M"}${x(index)} ${y(value)}` : "",
  );
  const dot = (value, index) =>
    has(index) &&
    !has(index - 1) &&
    !has(index + 1) &&
    svg(`circle.dot.${tone}`, { cx: x(index), cy: y(value), r: 3 });
  return [svg(`path.line.${tone}`, { d: path.join("") }), values.map(dot)];
}
