// The cameras' frames with the hands marked, as large as their box allows.

const GAP = 6; // Pixels between frames.
const CAPTION = 18;

/** Now is a ring with axes, filled while the gripper is closed. The target is never filled. */
function overlay(shot, episode, row) {
  const svg = make("svg", { viewBox: `0 0 ${shot.width} ${shot.height}` });
  const [now, target] = statesOfRow(episode, row);
  const radius = shot.width / 36;
  const line = (a, b, attributes) => a && b && make("line", { x1: a[0], y1: a[1], x2: b[0], y2: b[1], ...attributes });
  const outlined = (tag, shape, paint) => [make(tag, { ...shape, class: "shadow" }), make(tag, { ...shape, ...paint })];
  target.forEach((state, hand) => {
    const place = toPixel(shot, state);
    if (!place) return;
    const points = DIAMOND.map(([x, y]) => [place[0] + 2.2 * radius * x, place[1] + 2.2 * radius * y]).join(" ");
    const diamond = outlined("polygon", { points }, { stroke: handColour(hand), fill: "none" });
    const way = line(toPixel(shot, now[hand]), place, { class: "way" });
    svg.append(make("g", { class: "target", "data-hand": hand }, way, ...diamond));
  });
  now.forEach((state, hand) => {
    const place = toPixel(shot, state);
    if (!place) return;
    // The axes start outside the ring, so that nothing but a closed gripper fills it.
    const axes = axisTips(state).map((tip, axis) => {
      const end = toPixel(shot, tip);
      const length = end ? Math.hypot(end[0] - place[0], end[1] - place[1]) : 0;
      const rim = length > radius ? place.map((value, i) => value + ((end[i] - value) * radius) / length) : null;
      return line(rim, end, { stroke: AXIS_COLOURS[axis] });
    });
    const paint = { stroke: handColour(hand), fill: state[7] ? "none" : handColour(hand) };
    const ring = outlined("circle", { cx: place[0], cy: place[1], r: radius }, paint);
    svg.append(make("g", { class: "current", "data-hand": hand }, ...axes, ...ring));
  });
  return svg;
}

class Cameras {
  constructor(panel) {
    Object.assign(this, { panel, enlarged: null, layout: null });
    new ResizeObserver(() => this.fit()).observe(panel);
  }

  /** Show one camera alone, or with null all. */
  enlarge(camera) {
    this.enlarged = camera;
    if (this.shown) this.show(...this.shown);
  }

  show(episode, row, shots) {
    this.shown = [episode, row, shots];
    // A row without frames keeps the others' layout, so that nothing jumps while stepping.
    const isThinned = !episode.shots[row];
    const cameras = isThinned ? episode.shots.find(Boolean) ?? [] : shots;
    const hasDepth = episode.shots.some((own) => own?.some((shot) => shot.depth));
    const all = cameras.map((shot, index) => this.figure(shot, index, isThinned, hasDepth, cameras.length > 1));
    const alone = all.length > 1 && all.find((figure) => figure.dataset.camera === this.enlarged);
    this.panel.className = alone ? "enlarged" : all.length > 1 ? "several" : "";
    this.panel.replaceChildren(...(alone ? [alone] : all));
    const aspect = Math.min(...cameras.map((shot) => shot.width / shot.height));
    this.layout = { count: this.panel.childElementCount, frames: hasDepth ? 2 : 1, aspect };
    byId("key").textContent = this.keyText(episode, cameras, isThinned);
    this.fit();
  }

  figure(shot, index, isThinned, hasDepth, canEnlarge) {
    const [episode, row] = this.shown;
    const frame = (picture) => {
      const canvas = make("canvas", { width: shot.width, height: shot.height });
      if (picture) canvas.getContext("2d").putImageData(picture, 0, 0);
      const marks = isThinned || !shot.pose ? null : overlay(shot, episode, row);
      return make("div", { class: "frame", style: `aspect-ratio: ${shot.width} / ${shot.height}` }, canvas, marks);
    };
    const colour = `color: rgb(${CAMERA_COLOURS[index % CAMERA_COLOURS.length]})`;
    const notes = [!shot.colour && "No image", shot.shaded?.label ?? (hasDepth && "No depth")];
    const range = make("span", { class: "muted" }, isThinned ? "" : ` ${notes.filter(Boolean).join(" · ")}`);
    const toggle = () => this.enlarge(this.enlarged === shot.camera ? null : shot.camera);
    return make(
      "figure",
      { "data-camera": shot.camera, onclick: canEnlarge ? toggle : null },
      make("figcaption", { style: colour, title: `${shot.camera}${range.textContent}` }, shot.camera, range),
      frame(shot.colour),
      hasDepth ? frame(shot.shaded?.picture) : null,
    );
  }

  keyText(episode, cameras, isThinned) {
    if (isThinned && cameras.length) return `To keep the file small, only one row in ${episode.every} has its frames here.`;
    if (isThinned) return "To keep the file small, this episode's frames are left out.";
    if (!cameras.length) return "There are no cameras.";
    const absences = new Set(cameras.filter((shot) => !shot.colour).map((shot) => `No image: ${shot.absence}.`));
    const isMarked = cameras.some((shot) => shot.pose);
    const marks = isMarked ? ["○ open now", "● closed now", "◇ target"] : ["Without calibration, the hands cannot be marked in the frames."];
    return [...marks, ...absences].join("\u2003");
  }

  /** Try each number of columns, with the depth below the colour and beside it. */
  fit() {
    if (!this.layout?.count) return;
    const { count, frames, aspect } = this.layout;
    let best = { width: 0, columns: count, across: 1 };
    for (let columns = 1; columns <= count; columns++) {
      for (const across of new Set([1, frames])) {
        const down = frames / across;
        const byWidth = (this.panel.clientWidth + GAP) / (columns * across) - GAP;
        const figureHeight = (this.panel.clientHeight + GAP) / Math.ceil(count / columns);
        const byHeight = aspect * ((figureHeight - CAPTION) / down - GAP);
        const width = Math.floor(Math.min(byWidth, byHeight));
        if (width > best.width) best = { width, columns, across };
      }
    }
    this.panel.style.cssText = `--width: ${best.width}px; --columns: ${best.columns}; --across: ${best.across}`;
  }
}
