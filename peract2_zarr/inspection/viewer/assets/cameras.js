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

  /** `filmed` is the row to which the shots belong. */
  show(episode, row, shots, filmed, hasCameras) {
    this.shown = [episode, row, shots, filmed, hasCameras];
    episode.hasDepth ??= Object.values(episode.shots).some((own) => own.some((shot) => shot.depth));
    episode.hasView ??= Object.values(episode.shots).some((own) => own.some((shot) => shot.rgb || shot.depth || shot.pose));
    const alone = shots.length > 1 && shots.find((shot) => shot.camera === this.enlarged);
    const shown = episode.hasView ? (alone ? [alone] : shots) : [];
    this.panel.className = alone ? "enlarged" : shots.length > 1 ? "several" : "";
    byId("film").classList.toggle("empty", !shown.length);
    // The figures stay from row to row, or a click that spans two rows would be lost.
    const form = JSON.stringify([episode.hasDepth, shown.map(({ camera, width, height }) => [camera, width, height])]);
    if (form !== this.form) {
      this.form = form;
      this.panel.replaceChildren(...shown.map((shot) => this.figure(shot, shots.indexOf(shot), episode.hasDepth)));
      const aspect = Math.min(...shown.map((shot) => shot.width / shot.height));
      this.layout = { count: shown.length, frames: episode.hasDepth ? 2 : 1, aspect };
      this.fit();
    }
    shown.forEach((shot, at) => this.paint(this.panel.children[at], shot));
    byId("key").textContent = this.keyText();
  }

  figure(shot, index, hasDepth) {
    const frame = () => make("div", { class: "frame", style: `aspect-ratio: ${shot.width} / ${shot.height}` }, make("canvas", { width: shot.width, height: shot.height }));
    const colour = `color: rgb(${CAMERA_COLOURS[index % CAMERA_COLOURS.length]})`;
    return make(
      "figure",
      { "data-camera": shot.camera, onclick: () => this.enlarge(this.enlarged === shot.camera ? null : shot.camera) },
      make("figcaption", { style: colour, title: shot.camera }, shot.camera, make("span", { class: "muted" })),
      frame(),
      hasDepth ? frame() : null,
    );
  }

  paint(figure, shot) {
    const [episode, row, , filmed] = this.shown;
    const notes = [!shot.colour && "No image", shot.shaded?.label ?? (episode.hasDepth && "No depth")];
    figure.querySelector("span").textContent = ` ${notes.filter(Boolean).join(" · ")}`;
    figure.querySelectorAll(".frame").forEach((frame, at) => {
      const picture = [shot.colour, shot.shaded?.picture][at];
      const context = frame.firstChild.getContext("2d");
      if (picture) context.putImageData(picture, 0, 0);
      else context.clearRect(0, 0, shot.width, shot.height);
      frame.querySelector("svg")?.remove();
      if (filmed === row && shot.pose && episode.hands.length) frame.append(overlay(shot, episode, row));
    });
  }

  keyText() {
    const [episode, row, shots, filmed, hasCameras] = this.shown;
    if (!hasCameras) return "There are no cameras.";
    if (filmed === null) return "To keep the file small, this episode's frames are left out.";
    if (filmed !== row) return `To keep the file small, these are the nearest frames: those of row ${filmed + 1}.`;
    const absences = new Set(shots.filter((shot) => !shot.colour).map((shot) => `No image: ${shot.absence}.`));
    let marks = ["○ open now", "● closed now", "◇ target"];
    if (!shots.some((shot) => shot.pose)) marks = ["Without calibration, the hands cannot be marked in the frames."];
    return [...(episode.hands.length && episode.hasView ? marks : []), ...absences].join("\u2003");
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
