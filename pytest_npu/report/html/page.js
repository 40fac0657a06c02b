"use strict";
const detail = document.getElementById("detail");
const filter = document.getElementById("filter");
const links = [...document.querySelectorAll("#matrix td a")];

// With scripts on, a <noscript> is kept as text, so a cell costs nothing until it is shown.
const cells = [...detail.querySelectorAll("noscript")].map((each) => each.textContent);

function show(hash) {
  const source = cells[/^#cell-(\d+)$/.exec(hash)?.[1]];
  if (!source) return;
  detail.innerHTML = source;
  detail.firstElementChild.removeAttribute("id"); // or a link would scroll the verdict away
  detail.scrollTop = 0;
  links.forEach((link) => (link.ariaCurrent = link.hash === hash ? "true" : null));
}

function applyFilter() {
  const words = filter.elements.words.value.toLowerCase().split(/\s+/);
  const kind = filter.elements.kind.value;
  const kept = new Set();
  for (const link of links) {
    const text = link.dataset.words.toLowerCase();
    const matches = link.dataset.kinds.split(" ").includes(kind) && words.every((w) => text.includes(w));
    link.classList.toggle("excluded", !matches);
    if (matches) kept.add(link.parentNode);
  }
  const columns = new Set([0, ...[...kept].map((cell) => cell.cellIndex)]);
  for (const row of document.getElementById("matrix").rows) {
    row.hidden = row.rowIndex > 0 && ![...row.cells].some((cell) => kept.has(cell));
    for (const cell of row.cells) cell.hidden = !columns.has(cell.cellIndex);
  }
  filter.elements.count.value = `${kept.size} of ${links.length} cells`;
}

if (links.length) {
  filter.querySelectorAll("[hidden]").forEach((control) => (control.hidden = false));
  filter.addEventListener("input", applyFilter);
  filter.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("hashchange", () => {
    show(location.hash);
    if (getComputedStyle(detail).position !== "sticky") detail.scrollIntoView();
  });
  applyFilter();
  show(location.hash || document.querySelector("#run a").hash);
}
