// The panel for one service on one cluster: every value, and where it comes from.

const details = byId("details");
const MOST_OPEN_LEAVES = 300;
const MOST_LISTED = 20;
// The settings with a section of their own, apart from "Settings".
const SECTIONS = new Map([
  [".values", "Values"],
  [".externalSecret", "ExternalSecret"],
  [".manifestsBefore", "Manifests before the chart"],
  [".manifests", "Manifests"],
]);

function drawDetails(row, column, isMatch) {
  const { name, versions, cells } = services[row];
  const { groups, reach } = clusters[column];
  const [rank, root] = cells[column];
  byId("subject").textContent = name;
  byId("cluster").replaceChildren(
    ...clusters.flatMap((each, index) => (cells[index] ? new Option(each.name, index) : [])),
  );
  byId("cluster").value = column;
  const chip = (version, index) => {
    const others = counted(version.count - (index === rank), "other");
    const where = index !== rank ? `on ${others}` : version.count > 1 ? `here and on ${others}` : "only here";
    return element("span", `chip ${rankClass(index)}`, `${versionText(version)} ${where}`);
  };
  const about = [groups.length && `Groups: ${groups.join(", ")}`, reach].filter(Boolean).join(" · ");
  byId("about").replaceChildren(element("small", "", about), ...versions.map(chip).filter((_, index) => index < MOST_LISTED || index === rank));

  const peers = cells.filter(Boolean).map(([, peer]) => itemsOf(peer));
  const sections = new Map(["Values", "Settings", ...SECTIONS.values()].map((title) => [title, []]));
  for (const [step, id] of itemsOf(root)) {
    const leaves = leavesOf(id, peers.map((items) => items.get(step)), SECTIONS.has(step) ? "" : step);
    for (const leaf of leaves) {
      const isWorthShowing = siteOf(leaf.id) || leaf.varies || [".namespace", ".release"].includes(step);
      if (isWorthShowing && (leaf.varies || !byId("only-varying").checked)) {
        sections.get(SECTIONS.get(step) ?? "Settings").push({ ...leaf, isMatch: isMatch(leaf) });
      }
    }
  }
  const filled = [...sections].filter(([, leaves]) => leaves.length);
  byId("sections").replaceChildren(...filled.map(([title, leaves]) => section(title, leaves)));
  if (!filled.length) byId("sections").append(element("p", "", "Nothing here differs on another cluster."));
}

/** A long section is drawn only once it is opened. */
function section(title, leaves) {
  const box = element("details", "", element("summary", "", title, element("small", "", ` ${leaves.length}`)));
  const fill = () => leaves.forEach((leaf) => box.append(leafRow(leaf)));
  box.open = leaves.length <= MOST_OPEN_LEAVES;
  if (box.open) fill();
  else box.addEventListener("toggle", fill, { once: true });
  return box;
}

function leafRow({ id, path, varies, isMatch }) {
  const text = nodes[id][0];
  const value = element("code", text.includes("\n") ? "value block" : "value", text);
  const key = element("code", "key", path ? `${path}: ` : "");
  const line = element("div", "", key, varies && element("span", "badge", "varies"), value);
  return element("div", isMatch ? "leaf match" : "leaf", line, originList([id], new Set()));
}

/** Each definition, and below it those that its references led to. */
function originList(ids, seen) {
  const list = element("ul", "origins");
  for (const id of ids) {
    if (seen.has(id)) continue;
    if (seen.size > MOST_LISTED) {
      list.append(element("li", "", "and more: see gitopsmith explain"));
      break;
    }
    const [location, layer, template] = siteOf(id) ?? ["", "default"];
    const source = seen.size && isLeaf(id) ? nodes[id][0] : "";
    seen.add(id);
    const typed = template ?? source;
    const item = element("li", "", element("span", "location", location), element("span", "layer", layer));
    if (typed) item.append(element("code", "", typed));
    if (sourcesOf(id).length) item.append(originList(sourcesOf(id), seen));
    list.append(item);
  }
  return list;
}
