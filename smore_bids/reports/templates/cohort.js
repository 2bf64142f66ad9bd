// The group's list: filter, sort, and the decisions so far.
const search = document.querySelector("#search"), body = document.querySelector("#images tbody");
const rows = [...body.rows], headings = [...document.querySelectorAll("#images th")];

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = row.textContent.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
}

// A missing figure goes last in either direction.
function sort(column, direction) {
  const numeric = headings[column].classList.contains("value"), collator = new Intl.Collator("en", { numeric: true });
  const keyed = rows.map((row) => [numeric ? parseFloat(row.cells[column].dataset.value) : row.cells[column].textContent, row]);
  keyed.sort(([a], [b]) => (numeric ? isNaN(a) - isNaN(b) || direction * (a - b) : direction * collator.compare(a, b)));
  body.replaceChildren();
  body.append(...keyed.map(([, row]) => row));
  headings.forEach((heading, i) => (heading.ariaSort = i !== column ? null : direction > 0 ? "ascending" : "descending"));
  history.replaceState([column, direction], "");
}

headings.forEach((heading, column) => heading.addEventListener("click", () => sort(column, heading.ariaSort === "ascending" ? -1 : 1)));
search.addEventListener("input", filter);
// Going back restores the box's text just after this event.
addEventListener("pageshow", () => {
  for (const row of rated) {
    const { decision, note } = ratingOf(row), text = [decision, note].filter(Boolean).join(": ");
    if (row.cells[2].textContent !== text) row.cells[2].textContent = text;
  }
  if (history.state) sort(...history.state);
  setTimeout(filter);
});
