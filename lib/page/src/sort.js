for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const words = new Intl.Collator("en", { numeric: true });
    const keyed = Array.from(body.rows, (row) => {
      const cell = row.cells[heading.cellIndex];
      return { row, number: Number(cell.dataset.n), text: cell.textContent.trim() };
    });
    keyed.sort((one, other) =>
      (one.text === "") - (other.text === "") ||
      sign * (one.number - other.number || words.compare(one.text, other.text)));
    body.replaceChildren(...keyed.map((entry) => entry.row));
  });
}
