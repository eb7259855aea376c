// The timeline, the cameras and the numbers. Text from the data only ever becomes text nodes.

const byId = (id) => document.getElementById(id);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const handColour = (hand) => HAND_COLOURS[hand % HAND_COLOURS.length];

function make(tag, attributes = {}, ...children) {
  const isShape = ["svg", "g", "line", "circle"].includes(tag);
  const node = isShape ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") node.onclick = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child !== null));
  return node;
}

function showTimeline(episode, row, goTo) {
  const times = episode.steps ?? episode.states.map((_, key) => key);
  const rows = times.length - 1;
  const percent = (key) => (100 * (times[key] - times[0])) / (times[rows] - times[0]);
  const marks = times.map((time, key) => make("button", {
    class: `mark${key === row ? " current" : key === row + 1 ? " target" : ""}`,
    style: `left: ${percent(key)}%`,
    title: [`${episode.steps ? "step" : "keyframe"} ${time}`, ...episode.reasons[key]].join(", "),
    tabindex: -1,
    onclick: () => goTo(Math.min(key, rows - 1)),
  }));
  const lanes = episode.hands.map((name, hand) => make(
    "div",
    { class: "lane", style: `color: ${handColour(hand)}`, title: "Thick while the gripper is closed" },
    make("b", {}, name),
    ...times.map((_, key) => make("i", {
      class: episode.states[key][hand][7] ? "open" : "closed",
      style: `left: ${percent(key)}%; width: ${key < rows ? percent(key + 1) - percent(key) : 0.5}%`,
    })),
  ));
  byId("timeline").replaceChildren(...marks, ...lanes);

  const parts = [`Row ${row + 1} of ${rows}`];
  if (episode.steps) parts.push(`step ${times[row]} → ${times[row + 1]}`, `${((times[row + 1] - times[row]) / episode.fps).toFixed(2)} s`);
  if (episode.rows) parts.push(`store row ${episode.rows[row]}`);
  byId("position").textContent = parts.join(" · ");
  byId("reasons").replaceChildren(
    ...episode.reasons[row].map((reason) => make("span", { class: "tag" }, reason)),
    ...(episode.idle[row] ? [make("span", { class: "tag idle" }, "idle")] : []),
  );
}

function overlay(shot, episode, row) {
  const svg = make("svg", { viewBox: `0 0 ${shot.width} ${shot.height}` });
  for (const [role, key] of [["target", row + 1], ["current", row]]) {
    episode.states[key].forEach((state, hand) => {
      const origin = toPixel(shot, state);
      if (!origin) return;
      const [x1, y1] = origin;
      const lines = axisTips(state).map((tip, axis) => {
        const end = toPixel(shot, tip);
        return end && make("line", { x1, y1, x2: end[0], y2: end[1], stroke: AXIS_COLOURS[axis] });
      });
      const fill = state[7] ? "none" : handColour(hand);
      const ring = make("circle", { cx: x1, cy: y1, r: shot.width / 50, stroke: handColour(hand), fill });
      svg.append(make("g", { class: role, "data-hand": hand }, ...lines, ring));
    });
  }
  return svg;
}

/** Clicking a camera shows it alone and larger, until it is clicked again. */
let enlarged = null;

function showCameras(episode, row, shots) {
  const toggle = (camera) => () => {
    enlarged = enlarged === camera ? null : camera;
    showCameras(episode, row, shots);
  };
  const frame = (shot, picture, label) => {
    const canvas = make("canvas", { width: shot.width, height: shot.height });
    if (picture) canvas.getContext("2d").putImageData(picture, 0, 0);
    const style = `aspect-ratio: ${shot.width} / ${shot.height}`;
    return make("div", { class: "frame", style }, canvas, overlay(shot, episode, row), label ? make("span", {}, label) : null);
  };
  const all = shots.map((shot, index) => make(
    "figure",
    { "data-camera": shot.camera, onclick: toggle(shot.camera) },
    make("figcaption", { style: `color: rgb(${CAMERA_COLOURS[index % CAMERA_COLOURS.length]})` }, shot.camera),
    frame(shot, shot.colour, shot.colour ? "" : `No image: ${shot.absence}`),
    shot.shaded ? frame(shot, shot.shaded.picture, shot.shaded.label) : shot.colour ? frame(shot, null, `No depth: ${shot.absence}`) : null,
  ));
  const alone = all.find((figure) => figure.dataset.camera === enlarged);
  const figures = alone ? [alone] : all;
  const why = episode.shots[row] ? "There are no cameras." : `To keep the file small, only one row in ${episode.every} has its frames here.`;
  const panel = byId("cameras");
  panel.style.setProperty("--count", figures.length > 5 ? 3 : figures.length || 1);
  panel.classList.toggle("single", figures.length === 1);
  panel.replaceChildren(...(figures.length ? figures : [make("div", { class: "muted" }, why)]));
}

function showNumbers(episode, row) {
  const fixed = (value, digits = 3) => (value === null ? "NaN" : (value + 0).toFixed(digits).replace(/^-(0\.0+)$/, "$1"));
  const line = (attributes, ...cells) => make("tr", attributes, ...cells);
  const lines = [line({}, ...["", "x", "y", "z", "qx", "qy", "qz", "qw", "gripper"].map((title) => make("th", {}, title)))];
  episode.hands.forEach((name, hand) => {
    for (const [label, key] of [[`${name} now`, row], ["target", row + 1]]) {
      const state = episode.states[key][hand];
      const cells = [...state.slice(0, 7).map((value) => fixed(value)), state[7] ? "open" : "closed"];
      const title = make("td", { style: `color: ${handColour(hand)}` }, label);
      lines.push(line({ class: key === row ? "first" : "" }, title, ...cells.map((cell) => make("td", {}, cell))));
    }
    const notes = [`moves ${fixed(100 * episode.metres[row][hand], 1)} cm, turns ${fixed(episode.degrees[row][hand], 1)}°`];
    if (episode.joints) notes.push(`joints ${episode.joints[row][hand].map((angle) => fixed(angle, 2)).join(" ")}`);
    lines.push(line({}, make("td"), make("td", { colspan: 8 }, notes.join(" · "))));
  });
  byId("numbers").replaceChildren(...lines);
}

function showLegend(episode) {
  const item = (text, colour) => make("span", colour ? { style: `color: ${colour}` } : {}, text);
  byId("legend").replaceChildren(
    ...episode.hands.map((name, hand) => item(name, handColour(hand))),
    item("○ open  ● closed"),
    item("solid: now, dashed: target"),
    item("drag to orbit, shift-drag to pan, scroll to zoom"),
  );
}
