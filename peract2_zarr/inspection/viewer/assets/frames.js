// Decode a shot's frames, and turn them into pictures and points.

const DEPTH_COLOURS = [[253, 231, 37], [94, 201, 98], [33, 145, 140], [59, 82, 139], [68, 1, 84]];

function halfToFloat(bits) {
  const exponent = (bits >> 10) & 31;
  const fraction = bits & 1023;
  if (exponent === 31) return NaN;
  const size = exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24;
  return bits >> 15 ? -size : size;
}
const HALVES = Float32Array.from({ length: 65536 }, (_, bits) => halfToFloat(bits));

async function decodeDepth(base64) {
  return Float32Array.from(await inflated(base64, Uint16Array), (bits) => HALVES[bits]);
}

async function decodeColour(base64) {
  const bitmap = await createImageBitmap(new Blob([bytesOf(base64)], { type: "image/jpeg" }));
  const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
  context.drawImage(bitmap, 0, 0);
  return context.getImageData(0, 0, bitmap.width, bitmap.height);
}

/** Near is yellow and far is violet, on a logarithmic scale. Pixels without depth stay clear. */
function depthPicture(depth, width, height) {
  const valid = depth.filter((metres) => metres > 0).sort();
  const [near, far] = [valid[0], valid[valid.length - 1]];
  const picture = new ImageData(width, height);
  const span = Math.log(far / near) || 1;
  depth.forEach((metres, pixel) => {
    if (!(metres > 0)) return;
    const place = Math.min(Math.log(metres / near) / span, 0.9999) * (DEPTH_COLOURS.length - 1);
    const low = Math.floor(place);
    for (let c = 0; c < 3; c++) {
      const from = DEPTH_COLOURS[low][c];
      picture.data[4 * pixel + c] = from + (DEPTH_COLOURS[low + 1][c] - from) * (place - low);
    }
    picture.data[4 * pixel + 3] = 255;
  });
  return { picture, label: valid.length ? `${near.toFixed(2)} to ${far.toFixed(2)} m` : "no depth" };
}

async function decodeShot(shot) {
  const [colour, depth] = await Promise.all([
    shot.rgb && decodeColour(shot.rgb),
    shot.depth && decodeDepth(shot.depth),
  ]);
  if (!depth) return { ...shot, colour };
  const shaded = depthPicture(depth, shot.width, shot.height);
  if (!shot.pose) return { ...shot, colour, shaded };
  const points = new Float32Array(3 * depth.length).fill(NaN);
  depth.forEach((metres, pixel) => {
    const [u, v] = [pixel % shot.width, Math.floor(pixel / shot.width)];
    if (metres > 0) toWorld(shot, u, v, metres, points, 3 * pixel);
  });
  return { ...shot, colour, points, metres: depth, shaded };
}

/** The row whose frames stand for this one, or null if the episode has none. */
function nearestWithFrames(episode, row) {
  episode.filmed ??= Object.keys(episode.shots).map(Number);
  const isNearer = (best, own) => best === null || Math.abs(own - row) < Math.abs(best - row);
  return episode.filmed.reduce((best, own) => (isNearer(best, own) ? own : best), null);
}

function decodedShots(episode, row) {
  if (episode.decoded?.row !== row) episode.decoded = { row, shots: Promise.all((episode.shots[row] ?? []).map(decodeShot)) };
  return episode.decoded.shots;
}
