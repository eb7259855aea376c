// The row's place, its tags, its numbers and the legend. A row is a pair of places in `episode.states`.

const TAG_MEANINGS = {
  first: "the episode starts",
  last: "the episode ends",
  gripper: "a gripper starts or ends a move",
  waypoint: "the task's own stop",
  rest: "the hands pause",
  "pose change": "a hand has gone or turned far",
  corner: "a hand changes direction",
  path: "a straight line would stray from the path",
  bounded: "a straight line would stray from the path",
  instruction: "the text changes",
  keypose: "recorded as a keyframe",
  listed: "from your list",
  custom: "by your own rule",
  idle: "nothing moves",
};

function showPosition(episode, row) {
  const { times, pairs, fps } = episode;
  const [from, to] = pairs[row];
  const parts = [`Row ${row + 1} of ${pairs.length}`];
  if (episode.has_steps) parts.push(episode.is_dense ? `step ${times[from]}` : `step ${times[from]} → ${times[to]}`);
  if (fps) parts.push(episode.is_dense ? `at ${(times[from] / fps).toFixed(2)} s` : `${((times[to] - times[from]) / fps).toFixed(2)} s`);
  const run = episode.rows?.findLast(([first]) => first <= row);
  if (run) parts.push(`store row ${run[1] + row - run[0]}`);
  byId("position").textContent = parts.join(" · ");
  const tag = (text) => make("span", { class: text === "idle" ? "tag idle" : "tag" }, text, TAG_MEANINGS[text] ? make("em", {}, `: ${TAG_MEANINGS[text]}`) : null);
  const tags = (role, label, texts = []) => (texts.length ? [make("span", { class: role }, label, ...texts.map(tag))] : []);
  byId("reasons").replaceChildren(
    ...tags("from", "now", episode.reasons[from] ?? (episode.is_dense ? [] : ["between keyframes"])),
    ...(from === to ? [] : tags("to", "target", episode.reasons[to])),
    ...(episode.idle[row] ? [tag("idle")] : []),
  );
  byId("reasons").title = byId("reasons").innerText;
}

/** The value is how wide the fingers are, which on an object or on the way is not what the state says. */
function gripperText(state) {
  const [isOpen, value, direction] = state.slice(7);
  if (value === isOpen) return isOpen ? "open" : "closed";
  let word = isOpen ? "open" : "closed";
  if (direction) word = direction > 0 ? "opening" : "closing";
  else if (!isOpen && value > 0.3) word = "grips at";
  else if (isOpen && value < 0.3) word = "ajar";
  return `${word} ${value.toFixed(2)}`;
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
      const cells = [...state.slice(0, 7).map((value) => fixed(value)), gripperText(state)];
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
    ...["○ open now", "● closed now", "◇ target", "+ keyframe", "drag to orbit, shift-drag to pan, scroll or pinch to zoom"].map((text) => item(text)),
  );
}
