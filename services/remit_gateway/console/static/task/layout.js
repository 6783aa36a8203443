// Places a directed graph in rows, so that edges run downward and pass between the nodes.

/** `edges` are `{from, to}`. Gives the size, each node's middle, and each edge's points. */
export function layOut(names, edges, { widthOf, height, gapX, gapY }) {
  const rank = ranks(names, edges);
  const rows = [];
  const add = (row, width) => {
    const node = { width, row, above: [], x: 0, y: row * (height + gapY) + height / 2 };
    (rows[row] ??= []).push(node);
    return node;
  };
  const nodes = new Map(names.map((name) => [name, add(rank.get(name), widthOf(name))]));
  // An edge that spans several rows gets a narrow place of its own in each of them.
  const chains = edges.map(({ from, to }) => {
    const [top, bottom] = [nodes.get(from), nodes.get(to)].sort(
      (one, other) => one.row - other.row,
    );
    const chain = [top];
    for (let row = top.row + 1; row < bottom.row; row++) chain.push(add(row, 0));
    chain.push(bottom);
    if (top !== bottom) chain.slice(1).forEach((node, at) => node.above.push(chain[at]));
    return top === nodes.get(from) ? chain : chain.reverse();
  });
  for (const row of rows) spread(row, gapX);
  const all = rows.flat();
  const left = Math.min(...all.map((node) => node.x - node.width / 2));
  for (const node of all) node.x -= left;
  const width = Math.max(...all.map((node) => node.x + node.width / 2));
  return { nodes, chains, width, height: rows.length * (height + gapY) - gapY };
}

/** The longest way to each node, leaving out the edges that close a cycle. */
function ranks(names, edges) {
  const next = (name) => edges.filter(({ from }) => from === name).map(({ to }) => to);
  const [seen, order] = [new Set(), []];
  function visit(name) {
    if (seen.has(name)) return;
    seen.add(name);
    next(name).forEach(visit);
    order.unshift(name);
  }
  names.forEach(visit);
  const rank = new Map(names.map((name) => [name, 0]));
  order.forEach((name, at) => {
    for (const to of next(name)) {
      if (order.indexOf(to) > at) rank.set(to, Math.max(rank.get(to), rank.get(name) + 1));
    }
  });
  return rank;
}

/** Puts each node as nearly under those above it as its neighbours allow. */
function spread(row, gap) {
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / (values.length || 1);
  for (const node of row) node.wish = mean(node.above.map(({ x }) => x));
  row.sort((one, other) => one.wish - other.wish);
  let edge = -Infinity;
  for (const node of row) {
    node.x = Math.max(node.wish, edge + node.width / 2);
    edge = node.x + node.width / 2 + gap;
  }
  const drift = mean(row.map((node) => node.x - node.wish));
  for (const node of row) node.x -= drift;
}
