// Sorts the tables, links each figure's download to its embedded image, and expands collapsed panels for link targets
// and for printing. The page works without it; a figure's link then leads to the file beside the page.
"use strict";

const contents = document.getElementById("contents");
const wideScreen = matchMedia("(min-width: 70rem)");
const collator = new Intl.Collator("en", { numeric: true });

function getSortKey(cell) {
  if (cell.dataset.value !== undefined) return Number(cell.dataset.value);
  const text = cell.textContent.trim();
  return text === "" || text === "–" ? null : text;
}

function compareKeys(first, second, direction) {
  if (first === null || second === null) return (first === null) - (second === null); // Empty cells come last.
  const areNumbers = typeof first === "number" && typeof second === "number";
  return direction * (areNumbers ? Math.sign(first - second) || 0 : collator.compare(first, second));
}

// Clicking a column heading cycles through ascending, descending and the original order.
function makeSortable(table) {
  const headings = [...table.tHead.rows[0].cells];
  const originalRows = [...table.tBodies[0].rows];
  for (const heading of originalRows.length > 1 ? headings : []) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const order = { null: "ascending", ascending: "descending" }[heading.getAttribute("aria-sort")];
      const rows = originalRows.map((row) => [getSortKey(row.cells[heading.cellIndex]), row]);
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      if (order) {
        heading.setAttribute("aria-sort", order);
        rows.sort(([first], [second]) => compareKeys(first, second, order === "ascending" ? 1 : -1));
      }
      table.tBodies[0].append(...rows.map(([, row]) => row));
    });
  }
}

// A name in the narrow first column breaks after a separator, and not within a word.
function addBreakPoints(label) {
  const parts = label.firstChild?.nodeValue?.split(/(_+|[;|/])/) ?? [];
  const nodes = parts.flatMap((part, index) => (index % 2 ? [part, document.createElement("wbr")] : [part]));
  if (parts.length > 1) label.firstChild.replaceWith(...nodes);
}

function expandTarget(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let panel = target?.closest("details"); panel; panel = panel.parentElement.closest("details")) panel.open = true;
}

function loadImages(container) {
  container.querySelectorAll("img[loading]").forEach((image) => image.removeAttribute("loading"));
}

function resetContents() {
  contents.open = wideScreen.matches;
}

document.querySelectorAll("main table").forEach(makeSortable);
document.querySelectorAll("td:first-child > span").forEach(addBreakPoints);
for (const image of document.querySelectorAll("figure img")) {
  image.closest("figure").querySelector("a[download]")?.setAttribute("href", image.getAttribute("src"));
}
resetContents();
expandTarget(location.hash);
wideScreen.addEventListener("change", resetContents);

addEventListener("click", (event) => {
  const link = event.target.closest("a:not([download])");
  if (link) expandTarget(link.hash);
  if (link || !contents.contains(event.target)) resetContents();
});

contents.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  resetContents();
  contents.firstElementChild.focus();
});

// The event does not bubble, so it is captured.
document.querySelector("main").addEventListener("toggle", (event) => loadImages(event.target), true);

// The style sheet also expands the panels for printing, but only in recent browsers.
addEventListener("beforeprint", () => {
  loadImages(document);
  const closed = document.querySelectorAll("main details:not([open])");
  closed.forEach((panel) => (panel.open = true));
  addEventListener("afterprint", () => closed.forEach((panel) => (panel.open = false)), { once: true });
});
