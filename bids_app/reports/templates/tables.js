const collator = new Intl.Collator(undefined, { numeric: true });

function sortRows(heading) {
  const isText = heading.classList.contains("text");
  const sign = heading.getAttribute("aria-sort") === "descending" ? -1 : 1;
  const body = heading.closest("table").tBodies[0];
  const rows = Array.from(body.rows, (row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, text, value: parseFloat(text.replace("−", "-").replace(/[,<]/g, "")) };
  });
  // Missing numbers come last in either direction.
  rows.sort((a, b) =>
    isText
      ? sign * collator.compare(a.text, b.text)
      : isNaN(a.value) - isNaN(b.value) || sign * (a.value - b.value) || 0,
  );
  body.append(...rows.map(({ row }) => row));
  heading.closest(".table").scrollTop = 0;
}

document.addEventListener("click", (event) => {
  const heading = event.target.closest("th:has(button)");
  if (!heading) return;
  const order = heading.getAttribute("aria-sort");
  const descending = order ? order === "ascending" : !heading.classList.contains("text");
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  sortRows(heading);
});

let closed = [];
addEventListener("beforeprint", () => {
  closed = [...document.querySelectorAll("details:not([open])")];
  for (const section of closed) section.open = true;
});
addEventListener("afterprint", () => {
  for (const section of closed) section.open = false;
});
