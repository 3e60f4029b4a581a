// Choosing a step in the execution graph. Without this script, the links do it alone.
"use strict";

const graph = document.querySelector(".graph");
const panel = document.querySelector(".steps");
const nodes = [...graph.querySelectorAll(".node")];
const flows = [...graph.querySelectorAll(".flow")];
const byNumber = new Map(nodes.map((node) => [node.dataset.number, node]));

const nodeAt = (fragment) => byNumber.get(/^#step-(\d+)$/.exec(fragment)?.[1]);

/** The nodes on this page at the far end of the flows whose `near` end is `node`. */
function across(node, near, far) {
  const own = flows.filter((flow) => flow.dataset[near] === node.dataset.number);
  return own.map((flow) => byNumber.get(flow.dataset[far])).filter(Boolean);
}
const sourcesOf = (node) => across(node, "target", "source");
const usesOf = (node) => across(node, "source", "target");

function lightFlowsOf(node) {
  const linked = new Set([...sourcesOf(node), ...usesOf(node)]);
  for (const other of nodes) other.classList.toggle("linked", linked.has(other));
  for (const flow of flows) {
    const lit = [flow.dataset.source, flow.dataset.target].includes(node.dataset.number);
    if (flow.classList.toggle("lit", lit)) flow.parentNode.append(flow); // above the others
  }
}

function choose(node) {
  for (const other of nodes) {
    other.classList.toggle("chosen", other === node);
    other.setAttribute("aria-current", other === node);
    other.setAttribute("tabindex", other === node ? 0 : -1); // the graph is one stop for Tab
  }
  panel.querySelector(".chosen").classList.remove("chosen");
  document.getElementById(`step-${node.dataset.number}`).classList.add("chosen");
  panel.scrollTop = 0;
  lightFlowsOf(node);
}

function goTo(node) {
  choose(node);
  node.focus({ preventScroll: true });
  node.querySelector(".box").scrollIntoView({ block: "nearest", inline: "start" });
}

/** Bring the whole graph into view first, so that the step's details show too. */
function jumpTo(node) {
  graph.closest(".explorer").scrollIntoView({ block: "nearest" });
  goTo(node);
}

const near = (node, rows) => nodes[Math.max(0, Math.min(nodes.indexOf(node) + rows, nodes.length - 1))];
const moves = {
  ArrowDown: (node) => near(node, 1),
  ArrowUp: (node) => near(node, -1),
  PageDown: (node) => near(node, 10),
  PageUp: (node) => near(node, -10),
  Home: () => nodes[0],
  End: () => nodes.at(-1),
  ArrowLeft: (node) => latest(sourcesOf(node)) ?? byNumber.get(node.dataset.parent),
  ArrowRight: (node) => earliest(usesOf(node)) ?? nodes.find((other) => other.dataset.parent === node.dataset.number),
};
const earliest = (some) => nodes.find((node) => some.includes(node));
const latest = (some) => nodes.findLast((node) => some.includes(node));
const modified = (event) => event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;

graph.addEventListener("keydown", (event) => {
  const node = event.target.closest(".node");
  if (!node || !Object.hasOwn(moves, event.key) || modified(event)) return;
  event.preventDefault();
  goTo(moves[event.key](node) ?? node);
});

graph.addEventListener("pointerover", (event) => {
  lightFlowsOf(event.target.closest(".node") ?? graph.querySelector(".chosen"));
});
graph.addEventListener("pointerleave", () => lightFlowsOf(graph.querySelector(".chosen")));

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  const node = link && !modified(event) && nodeAt(link.getAttribute("href"));
  if (!node) return;
  event.preventDefault();
  const within = link.closest(".explorer");
  // Back returns to the finding or the message that led here.
  history[within ? "replaceState" : "pushState"](null, "", link.getAttribute("href"));
  (within ? goTo : jumpTo)(node);
});

function followAddress() {
  const node = nodeAt(location.hash);
  if (node) jumpTo(node);
}
addEventListener("hashchange", followAddress);
addEventListener("load", followAddress);

panel.classList.add("scripted");
document.getElementById("keys").hidden = false;
const first = nodeAt(location.hash) ?? graph.querySelector(".chosen");
choose(first);
const canvas = graph.parentNode;
canvas.scrollTop = first.getBoundingClientRect().top - graph.getBoundingClientRect().top - canvas.clientHeight / 2;
