// Three panels that share a position, a zoom and a wipe between two layers.
async function startViewer(viewer) {
  const data = JSON.parse(viewer.querySelector("script").textContent), layers = {};
  for (const [name, layer] of Object.entries(data.Layers)) layers[name] = await decodeLayer(layer);
  const shape = layers.result.shape, form = viewer.querySelector("form"), { left, right, zoom, wipe, flicker } = form.elements;
  layers.bspline = splineLayer(layers.input, shape[0]);
  const extent = shape.map((count, axis) => count * Math.hypot(...data.Affine.map((row) => row[axis])));
  const directions = [0, 1, 2].map((world) => {
    const axis = data.Orientation.findIndex(([follows]) => follows === world);
    return { axis, sign: data.Orientation[axis][1] };
  });
  const index = shape.map((count) => Math.floor(0.58 * count));
  const position = () => index.map((at, axis) => (at + 0.5) / shape[axis]);
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  let timer, flipped = false;

  const panels = [...viewer.querySelectorAll("figure")].map((figure, world) => {
    const [across, up] = directions.filter((_, other) => other !== world);
    return { world, normal: directions[world], across, up, canvas: figure.querySelector("canvas"), slider: figure.querySelector("input"), label: figure.querySelector("output") };
  });

  // Where the cut lies on the canvas, and the position on the cut. A zoomed cut keeps that position in view.
  function frame({ canvas, across, up }) {
    const scale = (zoom.value * Math.min(canvas.width, canvas.height)) / Math.max(...extent);
    const size = [extent[across.axis] * scale, extent[up.axis] * scale], at = position();
    const shares = [across.sign > 0 ? at[across.axis] : 1 - at[across.axis], up.sign > 0 ? 1 - at[up.axis] : at[up.axis]];
    const corner = [canvas.width, canvas.height].map((room, i) =>
      size[i] <= room ? (room - size[i]) / 2 : clamp(room / 2 - shares[i] * size[i], room - size[i], 0));
    return { corner, size, point: shares.map((share, i) => corner[i] + share * size[i]) };
  }

  function draw() {
    const cut = flicker.checked ? +flipped : wipe.value / 100;
    for (const panel of panels) {
      const { canvas, normal } = panel, context = canvas.getContext("2d");
      [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
      const { corner, size, point } = frame(panel), edge = cut * canvas.width;
      for (const [choice, from, to] of [[left, 0, edge], [right, edge, canvas.width]]) {
        context.save();
        context.beginPath();
        context.rect(from, 0, to - from, canvas.height);
        context.clip();
        context.imageSmoothingEnabled = choice.value !== "input";
        context.drawImage(cutOf(layers[choice.value], panel, position(), choice.value === "field" && fieldColour), ...corner, ...size);
        Object.assign(context, { fillStyle: "#ffc53d", font: `${13 * devicePixelRatio}px sans-serif`, textAlign: choice === left ? "left" : "right" });
        context.fillText(choice.selectedOptions[0].text, choice === left ? 6 : canvas.width - 6, 16 * devicePixelRatio);
        context.restore();
      }
      context.fillStyle = "#ffc53d";
      context.fillRect(edge - 0.5, 0, 1, canvas.height);
      context.fillRect(edge - 4, canvas.height - 26, 8, 20);
      context.fillStyle = "#4fc3f7";
      context.fillRect(point[0] - 1, canvas.height - 8, 2, 8);
      context.fillRect(0, point[1] - 1, 8, 2);
      panel.slider.max = shape[normal.axis] - 1;
      panel.slider.value = index[normal.axis];
      const millimetres = [...index, 1].reduce((sum, at, axis) => sum + at * data.Affine[panel.world][axis], 0);
      panel.label.value = `${"xyz"[panel.world]} = ${millimetres.toFixed(1)} mm`;
    }
  }

  function move(axis, to) {
    index[axis] = clamp(to, 0, shape[axis] - 1);
  }

  for (const panel of panels) {
    const { canvas, slider, normal, across, up } = panel;
    const step = (by) => move(normal.axis, index[normal.axis] + by);
    const magnify = (by) => (zoom.value = +zoom.value + by / 2);
    const on = (target, type, handle) =>
      target.addEventListener(type, (event) => {
        if (handle(event) === false) return;
        event.preventDefault();
        draw();
      });
    let pressedAt = null, dragged = false;
    on(slider, "input", () => move(normal.axis, +slider.value));
    on(canvas, "pointerdown", (event) => {
      [pressedAt, dragged] = [event.offsetX, false];
      canvas.focus({ preventScroll: true });
    });
    on(canvas, "pointermove", (event) => {
      if (pressedAt === null || !event.buttons || !(dragged ||= Math.abs(event.offsetX - pressedAt) > 3)) return false;
      wipe.value = (100 * event.offsetX) / canvas.clientWidth;
    });
    on(canvas, "pointerup", (event) => {
      const clicked = pressedAt !== null && !dragged, { corner, size } = frame(panel);
      pressedAt = null;
      if (!clicked) return false;
      const [x, y] = [event.offsetX, event.offsetY].map((at, i) => (at * devicePixelRatio - corner[i]) / size[i]);
      move(across.axis, Math.floor((across.sign > 0 ? x : 1 - x) * shape[across.axis]));
      move(up.axis, Math.floor((up.sign > 0 ? 1 - y : y) * shape[up.axis]));
    });
    // Until a panel is clicked, the wheel scrolls the page.
    on(canvas, "wheel", (event) => document.activeElement === canvas && (event.ctrlKey ? magnify : step)(-Math.sign(event.deltaY)));
    on(canvas, "keydown", ({ key }) => {
      const [act, by] = { ArrowUp: [step, 1], ArrowDown: [step, -1], "+": [magnify, 1], "-": [magnify, -1] }[key] ?? [];
      return act ? act(by) : false;
    });
  }
  form.addEventListener("input", () => {
    clearInterval(timer);
    if (flicker.checked) timer = setInterval(() => { flipped = !flipped; draw(); }, 600);
    draw();
  });
  addEventListener("resize", draw);
  draw();
  viewer.dataset.ready = "true";
}

const nearing = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes)
    if (isIntersecting) {
      nearing.unobserve(target);
      startViewer(target);
    }
}, { rootMargin: "800px" });
for (const viewer of document.querySelectorAll(".viewer")) nearing.observe(viewer);
