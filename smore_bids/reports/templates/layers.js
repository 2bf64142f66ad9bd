// A layer is a volume of bytes, with the thick axis first. It is decoded from a sheet of its slices.
async function decodeLayer({ Shape: shape, Cell: cell, Columns: columns, Sheet: sheet }) {
  const image = new Image();
  await new Promise((done, failed) => Object.assign(image, { onload: done, onerror: failed, src: sheet }));
  const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0);
  const pixels = context.getImageData(0, 0, image.width, image.height).data;
  const values = new Uint8ClampedArray(shape[0] * shape[1] * shape[2]);
  for (let z = 0, i = 0; z < shape[0]; z++)
    for (let y = 0; y < shape[1]; y++) {
      const row = (Math.floor(z / columns) * cell[0] + y) * image.width + (z % columns) * cell[1];
      for (let x = 0; x < shape[2]; x++) values[i++] = pixels[4 * (row + x)];
    }
  return { shape, values };
}

// Cubic B-spline interpolation to `count` slices, through its cardinal kernel.
function splineLayer({ shape, values }, count) {
  const basis = (d) => (d < 1 ? 2 / 3 - d * d + d ** 3 / 2 : d < 2 ? (2 - d) ** 3 / 6 : 0);
  const plane = shape[1] * shape[2], result = new Uint8ClampedArray(count * plane);
  for (let z = 0; z < count; z++) {
    const at = ((z + 0.5) * shape[0]) / count - 0.5, sum = new Float32Array(plane);
    for (let s = Math.floor(at) - 5; s <= at + 6; s++) {
      let weight = 0;
      for (let j = -8; j <= 8; j++) weight += Math.sqrt(3) * (Math.sqrt(3) - 2) ** Math.abs(j) * basis(Math.abs(at - s - j));
      const start = Math.min(Math.max(s, 0), shape[0] - 1) * plane;
      for (let i = 0; i < plane; i++) sum[i] += weight * values[start + i];
    }
    result.set(sum, z * plane);
  }
  return { shape: [count, shape[1], shape[2]], values: result };
}

// Blue where a bias field is a half or less, white at 1, red at 2 or more.
function fieldColour(value) {
  const share = Math.abs(value - 127.5) / 127.5;
  return (value < 128 ? [33, 102, 172] : [178, 24, 43]).map((end) => 247 + share * (end - 247));
}

// The upright cut of a layer through `position`, which is a share of the box along each array axis.
function cutOf({ shape, values }, { normal, across, up }, position, colour) {
  const [width, height] = [shape[across.axis], shape[up.axis]], strides = [shape[1] * shape[2], shape[2], 1];
  const start = Math.min(Math.floor(position[normal.axis] * shape[normal.axis]), shape[normal.axis] - 1) * strides[normal.axis];
  const picture = new ImageData(width, height);
  for (let row = 0, i = 0; row < height; row++)
    for (let column = 0; column < width; column++, i += 4) {
      const x = across.sign > 0 ? column : width - 1 - column, y = up.sign > 0 ? height - 1 - row : row;
      const value = values[start + x * strides[across.axis] + y * strides[up.axis]];
      picture.data.set([...(colour ? colour(value) : [value, value, value]), 255], i);
    }
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d").putImageData(picture, 0, 0);
  return canvas;
}
