// The page's state: which row of which episode is shown, and the address that says so.

const readJson = (id) => JSON.parse(byId(id).textContent);
const index = readJson("index");
const scene = new Scene(byId("scene"));
const cameras = new Cameras(byId("cameras"));
const state = { entry: null, episode: null, row: 0, request: 0, player: null };
const narrow = matchMedia("(max-width: 850px)");
const keptControls = new Kept("sessionStorage", "controls");
const lists = new Lists(index, (entry, isChosen) => {
  say("");
  if (isChosen && entry !== state.entry) history.pushState(null, "", addressOf(entry, 0));
  openEpisode(entry);
});

function say(message) {
  Object.assign(byId("message"), { textContent: message, hidden: !message });
}

function addressOf(entry, row) {
  return `#${entry.name.split("/").map(encodeURIComponent).join("/")}/${row}`;
}

function openEpisode(entry, row = 0) {
  const episode = readJson(`episode-${entry.number}`);
  Object.assign(state, { entry, episode });
  byId("name").textContent = entry.name;
  byId("findings").replaceChildren(...entry.findings.map(({ severity, kind, message }) =>
    make("div", { class: severity }, `${SIGNS[severity]} ${severity}, ${kindName(kind)}: ${message}`)));
  byId("crop-label").textContent = episode.hands.length > 1 ? "Near the hands" : "Near the hand";
  play(Boolean(state.player) && entry.rows > 1);
  lists.select(entry);
  showLegend(episode);
  goTo(row);
}

function showInstruction(entry, episode, row) {
  const change = episode.text_changes.findLast(([from]) => from <= row);
  const [first, ...others] = change ? [change[1] || undefined] : episode.instructions;
  const wordings = first === undefined ? ["no instruction recorded"] : others.map((text) => `“${text}”`);
  byId("instruction").textContent = first ?? entry.task;
  byId("details").textContent = ["", `variation ${entry.variation}`, ...wordings].join(" · ");
}

async function goTo(wanted) {
  const { entry, episode } = state;
  const row = state.row = Math.min(Math.max(wanted, 0), entry.rows - 1);
  const request = ++state.request;
  history.replaceState(null, "", addressOf(entry, row));
  showInstruction(entry, episode, row);
  const shots = await Promise.all((episode.shots[row] ?? []).map(decodeShot));
  if (request !== state.request) return;
  showTimeline(episode, row, goTo);
  showNumbers(episode, row);
  cameras.show(episode, row, shots);
  byId("crop").disabled = !shots.some((shot) => shot.points);
  byId("colour").disabled = !shots.some((shot) => shot.points && shot.colour);
  scene.show(episode, row, shots);
  document.body.dataset.shown = `${entry.number}/${row}`;
}

/** The address ends in #EPISODE/ROW, with the episode's name or its number. */
function followAddress() {
  let address = location.hash.slice(1);
  try {
    address = decodeURIComponent(address);
  } catch {
    // It is taken as it was typed.
  }
  const [, place, digits] = address.match(/^(.*?)(?:\/(\d+))?\/?$/s);
  const named = (name) => index.episodes.find((entry) => entry.name === name)
    ?? index.episodes.find((entry) => String(entry.number) === name);
  const [entry, row] = named(place) ? [named(place), Number(digits ?? 0)] : [named(address), 0];
  const shown = entry ?? state.entry ?? lists.listed[0] ?? index.episodes[0];
  if (address && !entry) say(`The link is to the episode ${place}, which is not in this file. This is ${shown.name}.`);
  else say(row < shown.rows ? "" : `The link is to a row that this episode does not have. This is its last.`);
  openEpisode(shown, entry ? row : state.row);
}

function play(on) {
  clearInterval(state.player);
  state.player = on ? setInterval(() => goTo((state.row + 1) % state.entry.rows), 600) : null;
  Object.assign(byId("play"), { textContent: on ? "❚❚ Pause" : "▶ Play", disabled: state.entry.rows < 2 });
  byId("play").setAttribute("aria-pressed", on);
}

function togglePlaying() {
  play(!state.player && state.entry.rows > 1);
}

function fold(folded) {
  byId("sidebar").hidden = folded;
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
  " ": togglePlaying,
});
byId("play").onclick = togglePlaying;
byId("reset").onclick = () => scene.reset();
byId("fold").onclick = () => fold(!byId("sidebar").hidden);
byId("colour").onchange = byId("crop").onchange = applyControls;
for (const hint of document.querySelectorAll(".hint")) {
  const box = hint.previousElementSibling;
  hint.onclick = () => box.scrollBy(0, 0.8 * box.clientHeight);
}
narrow.onchange = () => fold(narrow.matches);
addEventListener("hashchange", followAddress);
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
restoreControls();
followAddress();
