// The fourth picture of each view lays the result over a baseline. Without scripts, the other three remain.
for (const form of document.querySelectorAll(".controls")) {
  const { baseline, wipe, flicker } = form.elements;
  let timer, showsResult = true;

  const show = () => {
    const name = baseline.selectedOptions[0].text;
    const cut = flicker.checked ? (showsResult ? 0 : 100) : wipe.value;
    for (const view of form.parentElement.querySelectorAll(".view")) {
      const figure = view.querySelector(".compare"), [caption, frame] = figure.children;
      const layers = [baseline.value, "result"].map((kind) => view.querySelector(`figure > .${kind}`).cloneNode());
      frame.replaceChildren(...layers);
      frame.style.setProperty("--cut", `${cut}%`);
      caption.textContent = flicker.checked ? (showsResult ? "Result" : name) : `${name} | Result`;
      figure.hidden = false;
    }
  };

  form.addEventListener("input", () => {
    clearInterval(timer);
    wipe.disabled = flicker.checked;
    if (flicker.checked) timer = setInterval(() => { showsResult = !showsResult; show(); }, 600);
    show();
  });
  form.hidden = false;
  show();
}
