// The estate, as views/report/data.py stores it, and searching it.

const byId = (id) => document.getElementById(id);
const { clusters, services, nodes, shapes, sites, hidden } = JSON.parse(byId("estate").textContent);

/** Children that are strings become text, never markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const isLeaf = (id) => typeof nodes[id][0] === "string";
const siteOf = (id) => sites[nodes[id][1]];
const sourcesOf = (id) => (isLeaf(id) ? nodes[id].slice(2) : []);

/** A map's or a list's items, by the step that leads to each: `.key` or `[0]`. */
function itemsOf(id) {
  if (id === undefined || isLeaf(id)) return new Map();
  return new Map(shapes[nodes[id][0]].map((step, index) => [step, nodes[id][index + 2]]));
}

/** Every leaf below a node. `peers` are the nodes at the same path on the other clusters. */
function* leavesOf(id, peers, path = "") {
  const others = [...new Set(peers)].filter((peer) => peer !== id);
  if (isLeaf(id)) {
    const varies = others.some((peer) => nodes[peer]?.[0] !== nodes[id][0] || hidden[peer] !== hidden[id]);
    yield { id, varies, path: path.replace(/^\./, "") };
    return;
  }
  const theirs = others.map(itemsOf);
  for (const [step, item] of itemsOf(id)) {
    yield* leavesOf(item, theirs.map((items) => items.get(step)), path + step);
  }
}

const versionText = ({ chart, image }) => (image ? `${chart} · ${image}` : chart);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const holds = (text, word) => text.toLowerCase().includes(word);

/** A test for whether a word is in a node's text, its references or its file, or in those below. */
function valueSearch(word) {
  const inShape = shapes.map((steps) => steps.some((step) => holds(step, word)));
  const inSite = sites.map((site) => Boolean(site) && holds(`${site[0]} ${site[2] ?? ""}`, word));
  const found = new Uint8Array(nodes.length);
  // A node comes after all that it holds, so one pass is enough.
  nodes.forEach((node, id) => {
    const own = isLeaf(id) ? holds(node[0], word) || inSite[node[1]] : inShape[node[0]];
    found[id] = own || node.some((below, index) => index > 1 && found[below]);
  });
  return (id) => Boolean(found[id]);
}

/** Whether a node has a path of keys, such as `values.image.tag` or just `image.tag`. */
function hasPath(id, path) {
  if (!path.includes(".")) return false;
  const below = (at, key) => itemsOf(at).get(`.${key}`);
  const keys = path.split(".");
  return [id, below(id, "values")].some((start) => keys.reduce(below, start) !== undefined);
}

/** A word that is in a name or a version stands for that; any other is sought in the values. */
function wordSearch(typed) {
  const word = typed.toLowerCase();
  const inCluster = clusters.map(({ name, groups }) => holds([name, ...groups].join(" "), word));
  const inService = services.map(({ name, versions }) =>
    versions.map((version) => holds(`${name} ${versionText(version)}`, word)),
  );
  if (inCluster.includes(true) || inService.flat().includes(true)) {
    return { cell: (row, column, [rank]) => inCluster[column] || inService[row][rank] };
  }
  const inNode = valueSearch(word);
  return {
    cell: (row, column, [, root]) => inNode(root) || hasPath(root, typed),
    leaf: ({ id, path }) => holds(`values.${path}`, word) || inNode(id),
  };
}

/** Tests for a deployment, which must match every word, and for a leaf, which may match any. */
function search(query) {
  const words = query.split(/\s+/).filter(Boolean).map(wordSearch);
  return {
    isEmpty: !words.length,
    cell: (...cell) => words.every((word) => word.cell(...cell)),
    leaf: (leaf) => words.some((word) => word.leaf?.(leaf)),
  };
}
