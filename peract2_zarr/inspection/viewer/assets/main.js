// The page's state: which row of which episode is shown, and whether it plays.

const ROW_MILLISECONDS = 600; // For a store that does not know its steps.
const USUAL_FPS = 30;

const readJson = (id) => JSON.parse(byId(id)?.textContent ?? "{}");
const index = readJson("index");
const state = { entry: null, episode: null, clock: null, row: 0, request: 0, player: null, isFiltered: false };
const scene = new Scene(byId("scene"));
const cameras = new Cameras(byId("cameras"));
const timeline = new Timeline(byId("timeline"), seek);
const curves = new Curves(byId("curves"), byId("signal"), seek);
const address = new Address(index.episodes);
const narrow = matchMedia("(max-width: 850px)");
const keptControls = new Kept("sessionStorage", "controls");
const lists = new Lists(index, showTrim, (entry, isChosen) => {
  say("");
  // Typing passes through many episodes, of which Back needs none.
  if (entry !== state.entry && (isChosen || !state.isFiltered)) address.push(entry);
  if (isChosen && narrow.matches) fold(true);
  openEpisode(entry);
  state.isFiltered = !isChosen;
});

function say(message) {
  Object.assign(byId("message"), { textContent: message, hidden: !message });
}

function openEpisode(entry, row = 0) {
  const episode = { ...readJson(`episode-${entry.number}`), shots: readJson(`frames-${entry.number}`) };
  Object.assign(state, { entry, episode, clock: null, isFiltered: false });
  byId("name").textContent = entry.name;
  byId("findings").replaceChildren(...entry.findings.map(findingItem));
  byId("crop-label").textContent = episode.hands.length > 1 ? "Near the hands" : "Near the hand";
  byId("space").hidden = byId("numbers-card").hidden = !episode.hands.length;
  byId("trimming").hidden = !episode.has_steps;
  byId("panels").className = `columns ${episode.is_dense ? "dense" : ""}`;
  lists.select(entry);
  showLegend(episode);
  state.opened = unpack(episode).then(() => {
    if (state.episode !== episode) return;
    state.clock = new Clock(episode);
    timeline.open(state.clock, entry.findings);
    curves.open(state.clock, entry.findings);
    showTrim();
  });
  goTo(row);
  play(Boolean(state.player) && entry.rows > 1);
}

function findingItem(finding) {
  const { severity, kind, message, steps } = finding;
  const text = `${SIGNS[severity]} ${severity}, ${kindName(kind)}: ${message}`;
  if (!steps.length) return make("div", { class: severity }, text);
  return make("button", { class: severity, title: "Go there", onclick: () => goToFinding(finding, steps[0][0]) }, text);
}

async function goToFinding(finding, step) {
  await state.opened;
  curves.reveal(finding);
  seek(step);
}

function showInstruction(entry, episode, row) {
  const change = episode.text_changes.findLast(([from]) => from <= row);
  const [first, ...others] = change ? [change[1] || undefined] : episode.instructions;
  const wordings = first === undefined ? ["no instruction recorded"] : others.map((text) => `“${text}”`);
  byId("instruction").textContent = first ?? entry.task;
  byId("details").textContent = ["", `variation ${entry.variation}`, ...wordings].join(" · ");
}

/** `time` is given while playing, when it may lie between rows. */
async function goTo(wanted, time) {
  const { entry, episode } = state;
  const row = state.row = Math.min(Math.max(wanted, 0), entry.rows - 1);
  const request = ++state.request;
  if (time === undefined && state.player) state.player.time = null;
  address.replace(entry, row);
  showInstruction(entry, episode, row);
  const filmed = nearestWithFrames(episode, row);
  const [shots] = await Promise.all([decodedShots(episode, filmed), state.opened]);
  if (request !== state.request) return;
  timeline.show(row);
  curves.show(time ?? state.clock.timeOf(row));
  showPosition(episode, row);
  cameras.show(episode, row, shots, filmed, entry.has_cameras);
  byId("crop").disabled = !shots.some((shot) => shot.points);
  byId("colour").disabled = !shots.some((shot) => shot.points && shot.colour);
  if (episode.hands.length) {
    showNumbers(episode, row);
    scene.show(episode, row, shots);
  }
  document.body.dataset.shown = `${entry.number}/${row}`;
}

function seek(time) {
  if (state.clock) goTo(state.clock.rowAt(time));
}

/** The next row in that direction at which a gripper does something. */
async function goToGripper(direction) {
  await state.opened;
  const { episode, clock } = state;
  const told = Object.keys(episode.reasons).filter((at) => /open|close|narrow|grip/.test(episode.reasons[at].join()));
  const times = [...told.map((at) => episode.times[at]), ...episode.lanes.flatMap((lane) => lane.slice(1).map(([time]) => time))];
  const rows = (episode.hands.length ? times : episode.gripper_steps).map((time) => clock.rowAt(time));
  const ahead = rows.filter((row) => direction * (row - state.row) > 0);
  if (ahead.length) goTo(direction > 0 ? Math.min(...ahead) : Math.max(...ahead));
}

/** In this episode, or else in the next of the list that has any. */
async function goToNextFinding(direction) {
  await state.opened;
  const starts = (entry) => entry.findings.flatMap((finding) => finding.steps.map(([step]) => [finding, step]))
    .sort((a, b) => direction * (a[1] - b[1]));
  const here = starts(state.entry).find(([, step]) => direction * (state.clock.rowAt(step) - state.row) > 0);
  if (here) return goToFinding(...here);
  const ordered = direction > 0 ? lists.listed : [...lists.listed].reverse();
  const entry = ordered.slice(ordered.indexOf(state.entry) + 1).find((own) => own.findings.length);
  if (!entry) return;
  lists.open(entry, true);
  if (starts(entry).length) goToFinding(...starts(entry)[0]);
}

async function trimHere(end) {
  await state.opened;
  const { clock, entry, row } = state;
  const time = clock.timeOf(row);
  const [start, stop] = [clock.start, clock.episode.times.at(-1)];
  const [first, last] = lists.ticks.trimOf(entry) ?? [start, stop];
  lists.ticks.trim(entry, end === "first" ? [time, last < time ? stop : last] : [first > time ? start : first, time]);
}

function showTrim() {
  if (!state.clock) return;
  const trim = lists.ticks.trimOf(state.entry);
  timeline.showTrim(trim);
  Object.assign(byId("untrim"), { hidden: !trim, textContent: trim ? `Steps ${trim.join(" to ")} ✕` : "" });
}

function followAddress(isFirst) {
  const [entry, row, name] = address.read(isFirst);
  const shown = entry ?? state.entry ?? lists.listed[0] ?? index.episodes[0];
  if (name && !entry) say(`The link is to the episode ${name}, which is not in this file. This is ${shown.name}.`);
  else say(row < shown.rows ? "" : `The link is to a row that this episode does not have. This is its last.`);
  openEpisode(shown, entry ? row : state.row);
}

function play(on) {
  state.player = on ? { time: null } : null;
  Object.assign(byId("play"), { textContent: on ? "❚❚ Pause" : "▶ Play", disabled: state.entry.rows < 2 });
  byId("play").setAttribute("aria-pressed", on);
  if (on) advance(state.player);
}

/** The recorded time passes, so rows are skipped where the browser cannot draw them all. */
async function advance(player) {
  for (let before = performance.now(); state.player === player;) {
    await Promise.all([state.opened, new Promise(requestAnimationFrame)]);
    if (state.player !== player) return;
    const { clock, episode } = state;
    const now = performance.now();
    const rate = episode.has_steps ? (episode.fps ?? USUAL_FPS) / 1000 : 1 / ROW_MILLISECONDS;
    player.time = (player.time ?? clock.timeOf(state.row)) + Math.min(now - before, 1000) * rate * byId("speed").value;
    before = now;
    if (player.time >= clock.end + episode.is_dense) player.time = clock.start;
    const row = clock.rowAt(player.time);
    if (row === state.row) curves.show(player.time);
    else await goTo(row, player.time);
  }
}

function togglePlaying() {
  play(!state.player && state.entry.rows > 1);
}

function fold(folded) {
  byId("sidebar").hidden = byId("backdrop").hidden = folded;
  byId("fold").setAttribute("aria-expanded", !folded);
  lists.scrollToCurrent();
}

function applyControls() {
  scene.options = { colour: byId("colour").value, crop: byId("crop").checked };
  keptControls.write(scene.options);
  scene.draw();
}

function restoreControls() {
  const { colour, crop } = keptControls.read() ?? scene.options;
  byId("colour").value = colour;
  byId("crop").checked = crop;
  applyControls();
}

listenToKeys({
  ArrowLeft: () => goTo(state.row - 1),
  ArrowRight: () => goTo(state.row + 1),
  Home: () => goTo(0),
  End: () => goTo(Infinity),
  ArrowUp: () => lists.step(-1),
  ArrowDown: () => lists.step(1),
  Escape: () => cameras.enlarge(null),
  x: () => byId("tick").click(),
  g: () => goToGripper(1),
  G: () => goToGripper(-1),
  f: () => goToNextFinding(1),
  F: () => goToNextFinding(-1),
  "[": () => trimHere("first"),
  "]": () => trimHere("last"),
  " ": togglePlaying,
});
byId("play").onclick = togglePlaying;
byId("trim-first").onclick = () => trimHere("first");
byId("trim-last").onclick = () => trimHere("last");
byId("untrim").onclick = () => lists.ticks.trim(state.entry, null);
byId("backdrop").onclick = () => fold(true);
byId("reset").onclick = () => scene.reset();
byId("fold").onclick = () => fold(!byId("sidebar").hidden);
byId("colour").onchange = byId("crop").onchange = applyControls;
for (const hint of document.querySelectorAll(".hint")) {
  const box = hint.previousElementSibling;
  hint.onclick = () => box.scrollBy(0, 0.8 * box.clientHeight);
}
narrow.onchange = () => fold(narrow.matches);
addEventListener("hashchange", () => followAddress(false));
addEventListener("resize", hintAtScrolling);
addEventListener("scroll", hintAtScrolling, true);

document.title = `${index.title} · peract2-zarr`;
byId("title").textContent = index.title;
byId("kind").textContent = index.kind;
const unchecked = index.notes.filter((note) => note.startsWith("Not checked"));
byId("selection").textContent = [index.selection, ...index.notes.filter((note) => !unchecked.includes(note))].join(" ");
byId("unchecked").append(...unchecked);
byId("unchecked").hidden = !unchecked.length;
fold(narrow.matches);
byId("dataset").append(index.overview);
byId("dataset").hidden = !index.overview;
restoreControls();
followAddress(true);
