// The participant's page: each result's form, and the keys.
function showRatings() {
  for (const form of rated) {
    const { decision, note } = ratingOf(form);
    form.elements.decision.value = decision;
    form.elements.note.value = note;
  }
}
for (const form of rated) {
  form.addEventListener("input", () => rate(form, { decision: form.elements.decision.value, note: form.elements.note.value }));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    form.closest("section").focus({ preventScroll: true });
  });
}
addEventListener("pageshow", showRatings);

addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.activeElement.blur();
  if (event.target.matches?.("[name=note], select") || event.ctrlKey || event.metaKey || event.altKey) return;
  // The current result is the one that was stepped to, or once that is out of sight the one that fills the window.
  const sections = rated.map((form) => form.closest("section"));
  const seen = sections.map((section) => section.getBoundingClientRect()).map(({ top, bottom }) => Math.min(bottom, innerHeight) - Math.max(top, 0));
  const stepped = sections.findIndex((section) => section.contains(document.activeElement)), stays = seen[stepped] > 100;
  const current = stays ? stepped : seen.indexOf(Math.max(...seen)), form = seen[current] > 0 ? rated[current] : null;
  const decide = (decision) => form && (rate(form, { decision }), showRatings());
  const go = (section) => section && (section.focus({ preventScroll: true }), section.scrollIntoView());
  const follow = (id) => document.getElementById(id)?.click();
  const action = {
    a: () => decide("accept"),
    r: () => decide("reject"),
    u: () => decide(""),
    n: () => form?.elements.note.focus(),
    j: () => go(stays ? sections[current + 1] : sections.find((section) => section.getBoundingClientRect().top > 8)),
    k: () => go(sections[current - 1]),
    g: () => follow("group"),
    "]": () => follow("next"),
    "[": () => follow("previous"),
  }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
});
