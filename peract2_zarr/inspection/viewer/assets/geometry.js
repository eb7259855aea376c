// Vectors, poses and pinhole cameras, with the conventions of the store.

const HAND_COLOURS = ["#4dabf7", "#ffa94d"];
const AXIS_COLOURS = ["#ff5252", "#4cd964", "#5c7cff"];
const AXIS_METRES = 0.07;
const DIAMOND = [[0, -1], [1, 0], [0, 1], [-1, 0]];

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const minus = (a, b) => [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
const along = (point, direction, length) => direction.map((d, i) => point[i] + d * length);

/** The tips of the x, y and z axes of a state (x, y, z, qx, qy, qz, qw, open). */
function axisTips(state) {
  const length = Math.hypot(...state.slice(3, 7));
  const [x, y, z, w] = state.slice(3, 7).map((part) => part / length);
  return [
    [1 - 2 * (y * y + z * z), 2 * (x * y + z * w), 2 * (x * z - y * w)],
    [2 * (x * y - z * w), 1 - 2 * (x * x + z * z), 2 * (y * z + x * w)],
    [2 * (x * z + y * w), 2 * (y * z - x * w), 1 - 2 * (x * x + y * y)],
  ].map((axis) => along(state, axis, AXIS_METRES));
}

/** A world point's pixel, measured from the image's corner; null behind the camera. */
function toPixel(shot, point) {
  const offset = minus(point, shot.pose.map((row) => row[3]));
  const local = [0, 1, 2].map((axis) => dot(shot.pose.map((row) => row[axis]), offset));
  if (!(local[2] > 0.01)) return null;
  return [0, 1].map((axis) => dot(shot.intrinsics[axis], local) / local[2] + 0.5);
}

/** The world point of pixel (u, v) at a depth, written into `out` at `at`. */
function toWorld(shot, u, v, depth, out, at) {
  const [first, second] = shot.intrinsics;
  const y = (v - second[2]) / second[1];
  const x = (u - first[2] - first[1] * y) / first[0];
  for (let axis = 0; axis < 3; axis++) {
    const row = shot.pose[axis];
    out[at + axis] = (row[0] * x + row[1] * y + row[2]) * depth + row[3];
  }
}

/** What a row observes and what it aims at, each by hand. */
function statesOfRow(episode, row) {
  const [now, reached] = episode.pairs[row].map((at) => episode.states[at]);
  return [now, episode.commands?.[row] ?? reached];
}
