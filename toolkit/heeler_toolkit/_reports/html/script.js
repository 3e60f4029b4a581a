// The page reads without this. It adds a filter, arrow keys in the grid, and a view of any run.
"use strict";

const grid = document.querySelector(".grid");
const rows = [...grid.tBodies[0].rows];
const dialog = document.querySelector("dialog");
const filter = document.querySelector("input[type=search]");
const hint = document.getElementById("packed");
const HINT = "Choose a run to see its steps. The arrow keys move between runs.";

async function findRun(id) {
  const plain = document.getElementById(id);
  if (plain) return plain.cloneNode(true);
  const pack = document.querySelector(`script[data-runs~="${id}"]`).textContent;
  const bytes = Uint8Array.from(atob(pack), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const template = document.createElement("template");
  template.innerHTML = await new Response(stream).text(); // escaped when the report was written
  return template.content.getElementById(id);
}

async function showRun(cell) {
  const run = await findRun(`${cell.closest("tr").dataset.case}-${cell.dataset.run}`);
  run.removeAttribute("id");
  dialog.lastElementChild.replaceChildren(run);
  dialog.showModal();
  dialog.scrollTop = 0;
}

// The runs are one stop for the Tab key, however many there are.
let tabStop = null;
function setTabStop(cell) {
  if (tabStop) tabStop.tabIndex = -1;
  if ((tabStop = cell)) cell.tabIndex = 0;
}

function cellInNextRow(cell, direction) {
  const column = [...cell.parentElement.children].indexOf(cell);
  const shown = rows.filter((row) => !row.hidden && row.querySelector(".cell"));
  const cells = shown[shown.indexOf(cell.closest("tr")) + direction]?.querySelectorAll(".cell");
  return cells?.[Math.min(column, cells.length - 1)];
}

const MOVES = {
  ArrowLeft: (cell) => cell.previousElementSibling,
  ArrowRight: (cell) => cell.nextElementSibling,
  ArrowUp: (cell) => cellInNextRow(cell, -1),
  ArrowDown: (cell) => cellInNextRow(cell, 1),
  Home: (cell) => cell.parentElement.firstElementChild,
  End: (cell) => cell.parentElement.lastElementChild,
};

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = `${row.cells[0].textContent} ${row.cells[1].textContent}`.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  hint.textContent = shown < rows.length ? `Showing ${shown} of ${rows.length} cases.` : HINT;
  setTabStop(grid.querySelector("tr:not([hidden]) .cell"));
}

function revealCase(event) {
  const link = event.target.closest("a[href^='#c']:not(.cell)");
  const details = link && document.querySelector(link.hash).closest("details");
  if (details) details.open = true;
}

grid.addEventListener("click", (event) => {
  if (!event.target.matches(".cell")) return;
  event.preventDefault();
  setTabStop(event.target);
  showRun(event.target);
});
grid.addEventListener("keydown", (event) => {
  if (!event.target.matches(".cell") || event.altKey || event.metaKey) return;
  if (!(event.key in MOVES)) return;
  event.preventDefault();
  setTabStop(MOVES[event.key](event.target) ?? event.target);
  tabStop.focus();
});
dialog.addEventListener("click", (event) => {
  if (event.target.matches("dialog, button")) dialog.close();
});
document.addEventListener("click", revealCase);
filter.addEventListener("input", applyFilter);
filter.hidden = rows.length < 10;
applyFilter();
