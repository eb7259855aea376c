// The page's state: which row of which episode is shown, and the address that says so.

const readJson = (id) => JSON.parse(byId(id).textContent);
const index = readJson("index");
const scene = new Scene(byId("scene"));
const lists = new Lists(index, (entry) => {
  say("");
  openEpisode(entry);
});
const state = { entry: null, episode: null, row: 0, request: 0, player: null };
const narrow = matchMedia("(max-width: 850px)");

function say(message) {
  Object.assign(byId("message"), { textContent: message, hidden: !message });
}

function openEpisode(entry, row = 0) {
  const episode = readJson(`episode-${entry.number}`);
  Object.assign(state, { entry, episode });
  const [first, ...others] = episode.instructions;
  const wordings = first === undefined ? ["no instruction recorded"] : others.map((text) => `“${text}”`);
  const split = entry.split && !entry.name.startsWith(`${entry.split}/`) ? [`split ${entry.split}`] : [];
  byId("instruction").textContent = first ?? entry.task;
  byId("name").textContent = entry.name;
  byId("details").textContent = ["", ...split, `variation ${entry.variation}`, ...wordings].join(" · ");
  byId("findings").replaceChildren(...entry.findings.map(({ severity, kind, message }) =>
    make("div", { class: severity }, `${SIGNS[severity]} ${severity}, ${kindName(kind)}: ${message}`)));
  byId("crop-label").textContent = episode.hands.length > 1 ? "Near the hands" : "Near the hand";
  play(Boolean(state.player) && entry.rows > 1);
  lists.select(entry);
  showLegend(episode);
  goTo(row);
}

async function goTo(wanted) {
  const { entry, episode } = state;
  const row = state.row = Math.min(Math.max(wanted, 0), entry.rows - 1);
  const request = ++state.request;
  const shots = await Promise.all((episode.shots[row] ?? []).map(decodeShot));
  if (request !== state.request) return;
  showTimeline(episode, row, goTo);
  showCameras(episode, row, shots);
  showNumbers(episode, row);
  byId("crop").disabled = !shots.some((shot) => shot.points);
  byId("colour").disabled = !shots.some((shot) => shot.points && shot.colour);
  scene.show(episode, row, shots);
  hintAtScrolling();
  const unique = index.episodes.filter((other) => other.name === entry.name).length === 1;
  const place = unique ? entry.name.split("/").map(encodeURIComponent).join("/") : entry.number;
  history.replaceState(null, "", `#${place}/${row}`);
  document.body.dataset.shown = `${entry.number}/${row}`;
}

/** The address ends in #EPISODE/ROW, with the episode's path or its number. */
function followAddress() {
  let address = location.hash.slice(1);
  try {
    address = decodeURIComponent(address);
  } catch {
    // It is taken as it was typed.
  }
  const [, place, digits] = address.match(/^(.*?)(?:\/(\d+))?\/?$/s);
  const named = (name) => index.episodes.find((entry) => entry.name === name || String(entry.number) === name);
  const [entry, row] = named(place) ? [named(place), Number(digits ?? 0)] : [named(address), 0];
  const shown = entry ?? state.entry ?? index.episodes[0];
  if (address && !entry) say(`The link is to the episode ${place}, which is not in this file. This is ${shown.name}.`);
  else say(row < shown.rows ? "" : `The link is to a row that this episode does not have. This is its last.`);
  openEpisode(shown, entry ? row : state.row);
}

function stepEpisode(direction) {
  const entries = lists.listed();
  const next = entries[entries.indexOf(state.entry) + direction];
  if (next) lists.open(next);
}

function play(on) {
  clearInterval(state.player);
  state.player = on ? setInterval(() => goTo((state.row + 1) % state.entry.rows), 600) : null;
  Object.assign(byId("play"), { textContent: on ? "❚❚ Pause" : "▶ Play", disabled: state.entry.rows < 2 });
  byId("play").setAttribute("aria-pressed", on);
}

function fold(folded) {
  byId("sidebar").hidden = folded;
  byId("fold").setAttribute("aria-expanded", !folded);
  hintAtScrolling();
}

function applyControls() {
  scene.options = { colour: byId("colour").value, crop: byId("crop").checked };
  scene.draw();
}

const KEYS = {
  ArrowLeft: () => goTo(state.row - 1),
  ArrowRight: () => goTo(state.row + 1),
  Home: () => goTo(0),
  End: () => goTo(Infinity),
  ArrowUp: () => stepEpisode(-1),
  ArrowDown: () => stepEpisode(1),
  " ": () => play(!state.player && state.entry.rows > 1),
};

document.addEventListener("keydown", (event) => {
  // A focused control keeps the keys that mean something to it.
  const own = event.target.matches(event.key === " " ? "button, input, select" : "select, input[type=search]");
  if (!KEYS[event.key] || own || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
byId("play").onclick = KEYS[" "];
byId("reset").onclick = () => scene.reset();
byId("fold").onclick = () => fold(!byId("sidebar").hidden);
byId("colour").onchange = byId("crop").onchange = applyControls;
narrow.onchange = () => fold(narrow.matches);
addEventListener("hashchange", followAddress);
addEventListener("resize", hintAtScrolling);
addEventListener("scroll", hintAtScrolling, true);
// After Back, a browser may put earlier values into the controls without telling the page.
addEventListener("pageshow", () => setTimeout(() => {
  applyControls();
  lists.filter();
}));

document.title = `${index.title} · peract2-zarr`;
byId("title").textContent = index.title;
byId("kind").textContent = index.kind;
byId("selection").textContent = index.selection;
fold(narrow.matches);
followAddress();
