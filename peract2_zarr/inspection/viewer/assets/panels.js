// The timeline, the numbers and the legend. A row is a pair of places in `episode.states`.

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
    ...["○ open now", "● closed now", "◇ target", "+ keyframe", "drag to orbit, shift-drag to pan, scroll to zoom"].map((text) => item(text)),
  );
}
