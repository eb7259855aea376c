// The timeline, the cameras and the numbers. A row is a pair of places in `episode.states`.

const handColour = (hand) => HAND_COLOURS[hand % HAND_COLOURS.length];

function showTimeline(episode, row, goTo) {
  const { times, pairs } = episode;
  const [from, to] = pairs[row];
  const [start, end] = [times[0], times.at(-1)];
  const percent = (time) => (100 * (time - start)) / (end - start);
  const box = (a, b) => `left: ${percent(a)}%; width: ${percent(b) - percent(a)}%`;
  const marks = times.map((time, at) => make("i", {
    class: episode.reasons[at] ? "mark" : "mark between",
    style: `left: ${percent(time)}%`,
  }));
  const lanes = episode.lanes.map((changes, hand) => make(
    "div",
    { class: "lane", style: `color: ${handColour(hand)}`, title: "Thick while the gripper is closed" },
    make("b", {}, episode.hands[hand]),
    ...changes.map(([time, open], at) => make("i", {
      class: open ? "open" : "closed",
      style: box(time, changes[at + 1]?.[0] ?? end),
    })),
  ));
  const timeline = byId("timeline");
  timeline.replaceChildren(make("div", { class: "span", style: box(times[from], times[to]) }), ...marks, ...lanes);
  timeline.onclick = ({ clientX }) => {
    const { left, width } = timeline.getBoundingClientRect();
    const time = start + ((end - start) * (clientX + 0.5 - left)) / width;
    goTo(pairs.findLastIndex(([seen]) => times[seen] <= time));
  };

  const parts = [`Row ${row + 1} of ${pairs.length}`];
  if (episode.has_steps) parts.push(`step ${times[from]} → ${times[to]}`);
  if (episode.fps) parts.push(`${((times[to] - times[from]) / episode.fps).toFixed(2)} s`);
  if (episode.rows) parts.push(`store row ${episode.rows[row]}`);
  byId("position").textContent = parts.join(" · ");
  const tags = (role, label, texts) => (texts.length ? [make("span", { class: role }, label, ...texts.map((text) => make("span", { class: "tag" }, text)))] : []);
  byId("reasons").replaceChildren(
    ...tags("from", "now", episode.reasons[from] ?? ["between keyframes"]),
    ...tags("to", "target", episode.reasons[to]),
    ...(episode.idle[row] ? [make("span", { class: "tag idle" }, "idle")] : []),
  );
}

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

/** Clicking one of several cameras shows it alone and larger, until it is clicked again. */
let enlarged = null;

function showCameras(episode, row, shots) {
  // A row without frames keeps the others' layout, so that nothing jumps while stepping.
  const thinned = !episode.shots[row];
  const cameras = thinned ? episode.shots.find(Boolean) ?? [] : shots;
  const frame = (shot, picture, label) => {
    const canvas = make("canvas", { width: shot.width, height: shot.height });
    if (picture) canvas.getContext("2d").putImageData(picture, 0, 0);
    const style = `aspect-ratio: ${shot.width} / ${shot.height}`;
    const marks = thinned || !shot.pose ? null : overlay(shot, episode, row);
    return make("div", { class: "frame", style }, canvas, marks, label ? make("span", { class: picture ? "" : "absent" }, label) : null);
  };
  const ranged = episode.shots.some((each) => each?.some((shot) => shot.depth));
  const toggle = (camera) => () => {
    enlarged = enlarged === camera ? null : camera;
    showCameras(episode, row, shots);
  };
  const all = cameras.map((shot, index) => make(
    "figure",
    { "data-camera": shot.camera, onclick: cameras.length > 1 ? toggle(shot.camera) : null },
    make("figcaption", { style: `color: rgb(${CAMERA_COLOURS[index % CAMERA_COLOURS.length]})` }, shot.camera),
    frame(shot, shot.colour, shot.colour || thinned ? "" : `No image: ${shot.absence}`),
    ranged ? frame(shot, shot.shaded?.picture, shot.shaded?.label ?? (thinned ? "" : "No depth")) : null,
  ));
  const alone = all.length > 1 && all.find((figure) => figure.dataset.camera === enlarged);
  const figures = alone ? [alone] : all;
  const wide = ranged && (figures.length === 1 || figures.length > 3);
  const panel = byId("cameras");
  panel.style.setProperty("--count", wide ? Math.min(figures.length, 2) : Math.min(figures.length, 3) || 1);
  panel.className = [wide && "wide", alone ? "enlarged" : all.length > 1 && "several"].filter(Boolean).join(" ");
  panel.replaceChildren(...figures);
  const left = cameras.length ? `only one row in ${episode.every} has its frames here` : "this episode's frames are left out";
  const unmarked = cameras.length ? "Without calibration, the hands cannot be marked in the frames." : "There are no cameras.";
  const key = cameras.some((shot) => shot.pose) ? "○ open now   ● closed now   ◇ target" : unmarked;
  byId("key").textContent = thinned ? `To keep the file small, ${left}.` : key.replaceAll("   ", "\u2003");
}

function showNumbers(episode, row) {
  const fixed = (value, digits = 3) => (value === null ? "NaN" : (value + 0).toFixed(digits).replace(/^-(0\.0+)$/, "$1"));
  const line = (attributes, ...cells) => make("tr", attributes, ...cells);
  const lines = [line({}, ...["", "x", "y", "z", "qx", "qy", "qz", "qw", "gripper"].map((title) => make("th", {}, title)))];
  const [from] = episode.pairs[row];
  const [now, target] = statesOfRow(episode, row);
  episode.hands.forEach((name, hand) => {
    for (const [label, states] of [[`${name} now`, now], ["target", target]]) {
      const state = states[hand];
      const share = state[8] === state[7] ? "" : ` ${fixed(state[8], 2)}`;
      const cells = [...state.slice(0, 7).map((value) => fixed(value)), (state[7] ? "open" : "closed") + share];
      const title = make("td", { style: `color: ${handColour(hand)}` }, label);
      lines.push(line({ class: states === now ? "first" : "" }, title, ...cells.map((cell) => make("td", {}, cell))));
    }
    const notes = [`moves ${fixed(100 * episode.metres[row][hand], 1)} cm, turns ${fixed(episode.degrees[row][hand], 1)}°`];
    if (episode.joints) notes.push(`joints ${episode.joints[from][hand].map((angle) => fixed(angle, 2)).join(" ")}`);
    lines.push(line({}, make("td"), make("td", { colspan: 8 }, notes.join(" · "))));
  });
  byId("numbers").replaceChildren(...lines);
}

function showLegend(episode) {
  const item = (text, colour) => make("span", colour ? { style: `color: ${colour}` } : {}, text);
  byId("legend").replaceChildren(
    ...episode.hands.map((name, hand) => item(name, handColour(hand))),
    ...["○ open now", "● closed now", "◇ target", "drag to orbit, shift-drag to pan, scroll to zoom"].map((text) => item(text)),
  );
}
