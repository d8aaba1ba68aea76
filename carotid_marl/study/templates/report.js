const byText = new Intl.Collator(undefined, { numeric: true }).compare;

/** Millimetres come before pixels, and empty cells last, whichever way the column is sorted. */
function sortKey({ dataset: { v, px }, classList, textContent }) {
  if (classList.contains("n")) return v ? [0, +v] : px ? [1, +px] : [2, 0];
  return textContent.trim() ? [0, textContent] : [2, 0];
}

for (const table of document.querySelectorAll("table")) {
  table.querySelectorAll("th").forEach((heading, column, headings) => {
    heading.onclick = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      headings.forEach((other) => (other.ariaSort = null));
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const rows = [...table.tBodies[0].rows].map((row) => [row, ...sortKey(row.cells[column])]);
      rows.sort(([, kindA, a], [, kindB, b]) => kindA - kindB || sign * (typeof a === "string" ? byText(a, b) : a - b));
      table.tBodies[0].replaceChildren(...rows.map(([row]) => row));
    };
  });
}

onclick = ({ target }) => {
  if (!target.matches(".print")) return;
  target.closest("section").classList.add("alone");
  print();
};
onbeforeprint = () => {
  document.querySelector("details").open = true;
  for (const image of document.querySelectorAll(document.querySelector(".alone") ? ".alone img" : "img")) image.loading = "eager";
};
onafterprint = () => document.querySelector(".alone")?.classList.remove("alone");
