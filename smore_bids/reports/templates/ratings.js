// Decisions are kept by the browser, under the result's name and hash, until they are exported.
const rated = [...document.querySelectorAll("[data-output]")];
const keyOf = ({ dataset }) => `smore-bids ${dataset.output} ${dataset.hash}`;

// The browser's own, unless the one that the page was built with is later.
function ratingOf(element) {
  const { decision = "", note = "", at = "" } = element.dataset, kept = JSON.parse(localStorage.getItem(keyOf(element)));
  return kept && kept.at >= at ? kept : { decision, note, at };
}

function rate(element, change) {
  localStorage.setItem(keyOf(element), JSON.stringify({ ...ratingOf(element), ...change, at: new Date().toISOString() }));
}

function ratingsTable() {
  const cell = (text) => {
    const line = text.replace(/\s+/g, " ").trim().replace(/^[=+@-]/, "'$&") || "n/a";
    return line.includes('"') ? `"${line.replaceAll('"', '""')}"` : line;
  };
  const rows = rated.map((element) => [element.dataset, ratingOf(element)]).filter(([, rating]) => rating.at || rating.decision || rating.note)
    .map(([{ output, hash }, { decision, note, at }]) => [output, decision, note, at, hash].map(cell));
  return [["output", "rating", "note", "rated_at", "output_sha256"], ...rows].map((row) => row.join("\t") + "\n").join("");
}

const exporter = document.querySelector("#export");
exporter.addEventListener("click", () => {
  exporter.href = `data:text/tab-separated-values;charset=utf-8,${encodeURIComponent(ratingsTable())}`;
});
