// A workflow's graph as edges, and a task's events as a path along them. No DOM here.
// Inside a split, a line that ends goes on to the join's step: that is the branch's `exit`.

export const [START, END, ANY_ERROR] = ["(start)", "(end)", "(any error)"];
const JOIN = "(join)";

export const edgeKey = (from, to) => JSON.stringify([from, to]);

const towards = (to, exit) => (to === END ? exit : to);

/** Each way from one step to another, once. */
export function edgesOf(graph) {
  const steps = new Map(graph.steps.map((step) => [step.name, step]));
  const [edges, seen] = [new Map(), new Set()];
  function lead(from, given, exit, kind) {
    const to = towards(given, exit);
    if (!edges.has(edgeKey(from, to))) edges.set(edgeKey(from, to), { from, to, kind });
    if (to !== exit) follow(to, exit);
  }
  function follow(name, exit) {
    if (name === exit || seen.has(edgeKey(name, exit))) return;
    seen.add(edgeKey(name, exit));
    const { routes, on_error: handler } = steps.get(name);
    if (!routes.length) lead(name, END, exit, "sure");
    for (const { to, split, join, choose } of routes) {
      const kind = routes.length > 1 || (choose && to.length > 1) ? "maybe" : "sure";
      for (const each of to) lead(name, each, split ? towards(join, exit) : exit, kind);
      if (split) follow(towards(join, exit), exit);
    }
    if (handler) lead(name, handler, exit, "error");
  }
  lead(START, graph.steps[0].name, END, "sure");
  if (graph.on_error) lead(ANY_ERROR, graph.on_error, END, "error");
  return [...edges.values()];
}

/** How often each step has ended, how each that was reached stands, and the edges taken. */
export function pathOf(events, status) {
  const [visits, states, taken] = [new Map(), new Map([[START, "completed"]]), new Set()];
  const branches = [{ exit: END }];
  function move(branch, from, given) {
    const to = towards(given, branch.exit);
    taken.add(edgeKey(from, to));
    branch.at = to === branch.exit ? null : to;
  }
  function giveUp(owner) {
    for (const inner of owner.inner?.splice(0) ?? []) {
      if (inner.at && !states.has(inner.at)) states.set(inner.at, "cancelled");
      inner.at = null;
      giveUp(inner);
    }
  }
  for (const { type, data } of events) {
    const branch = branches[data.branch];
    if (type === "StepEnded") {
      visits.set(data.step, (visits.get(data.step) ?? 0) + 1);
      states.set(data.step, "completed");
      if (data.to !== JOIN) move(branch, data.step, data.to);
    } else if (type === "StepFailed" && !data.retry_at) {
      states.set(data.step, "failed");
      branch.at = null;
      if (data.to) move(branch, data.step, data.to);
      if (data.to) taken.add(edgeKey(ANY_ERROR, data.to));
    } else if (type === "SplitOpened") {
      branch.inner = data.steps.map((step) => {
        const inner = { exit: towards(data.to, branch.exit) };
        move(inner, branch.at, step);
        branches.push(inner);
        return inner;
      });
      branch.at = null;
    } else if (type === "SplitClosed") giveUp(branch);
  }
  for (const { at } of branches) if (at) states.set(at, status === "failed" ? "cancelled" : status);
  if (status === "completed") states.set(END, status);
  return { visits, states, taken };
}
