// The page's state: which episodes are listed, and which row of which one is shown.

const readJson = (id) => JSON.parse(byId(id).textContent);
const shortName = (task) => task.replace(/^bimanual_/, "");
const index = readJson("index");
const scene = new Scene(byId("scene"));
const state = { task: null, entry: null, episode: null, row: 0, request: 0, player: null };

function listed() {
  const words = byId("search").value.toLowerCase();
  const variation = byId("variation").value;
  return index.episodes.filter((entry) =>
    (state.task === null || entry.task === state.task)
    && (variation === "" || String(entry.variation) === variation)
    && `${entry.task} ${entry.name} ${entry.text}`.toLowerCase().includes(words));
}

function listItem(title, detail, pressed, attributes) {
  const label = [make("span", {}, title), make("span", { class: "muted" }, detail)];
  return make("button", { class: "item", "aria-pressed": pressed, title, ...attributes }, ...label);
}

function showLists() {
  const size = (task) => task.rows ?? task.episodes;
  const largest = Math.max(...index.tasks.map(size));
  byId("overview").replaceChildren(...index.tasks.map((task) => listItem(
    shortName(task.name),
    task.rows === null ? `${task.episodes} ep` : `${task.episodes} ep · ${counted(task.rows, "row")}`,
    task.name === state.task,
    {
      title: task.name,
      style: `--share: ${(100 * size(task)) / largest}%`,
      onclick: () => {
        state.task = state.task === task.name ? null : task.name;
        applyFilters();
      },
    },
  )));
  const items = listed().map((entry) => listItem(
    `${shortName(entry.task)} · ${entry.name.split("/").pop().replace(/^episode ?/, "")}`,
    `var ${entry.variation} · ${counted(entry.rows, "row")}`,
    entry === state.entry,
    { title: entry.name, onclick: () => openEpisode(entry) },
  ));
  byId("episodes").replaceChildren(...(items.length ? items : [make("p", { class: "muted" }, "No episode in this file matches.")]));
  byId("episodes").querySelector('[aria-pressed="true"]')?.scrollIntoView({ block: "nearest" });
}

function applyFilters() {
  const entries = listed();
  if (entries.length && !entries.includes(state.entry)) openEpisode(entries[0]);
  else showLists();
}

function openEpisode(entry, row = 0) {
  const episode = readJson(`episode-${entry.number}`);
  Object.assign(state, { entry, episode });
  const [first, ...others] = episode.instructions;
  byId("instruction").textContent = first ?? entry.task;
  const wordings = first === undefined ? ["no instruction recorded"] : others.map((text) => `“${text}”`);
  byId("name").textContent = [entry.name, `variation ${entry.variation}`, ...wordings].join(" · ");
  showLists();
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
  scene.show(episode, row, shots);
  document.body.dataset.shown = `${entry.number}/${row}`;
  history.replaceState(null, "", `#${entry.number}/${row}`);
}

function stepEpisode(direction) {
  const entries = listed();
  const next = entries[entries.indexOf(state.entry) + direction];
  if (next) openEpisode(next);
}

function togglePlay() {
  clearInterval(state.player);
  state.player = state.player ? null : setInterval(() => goTo((state.row + 1) % state.entry.rows), 600);
}

const KEYS = {
  ArrowLeft: () => goTo(state.row - 1),
  ArrowRight: () => goTo(state.row + 1),
  Home: () => goTo(0),
  End: () => goTo(Infinity),
  ArrowUp: () => stepEpisode(-1),
  ArrowDown: () => stepEpisode(1),
  " ": togglePlay,
};

document.addEventListener("keydown", (event) => {
  const typing = event.target.id === "search" && !["ArrowUp", "ArrowDown"].includes(event.key);
  if (!KEYS[event.key] || typing || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
byId("search").oninput = byId("variation").onchange = applyFilters;
byId("reset").onclick = () => scene.reset();
byId("colour").onchange = byId("crop").onchange = () => {
  scene.options = { colour: byId("colour").value, crop: byId("crop").checked };
  scene.draw();
};

document.title = `${index.title} · peract2-zarr`;
byId("title").textContent = index.title;
byId("kind").textContent = `${index.kind} · ${counted(index.tasks.length, "task")}`;
byId("selection").textContent = index.selection;
const variations = [...new Set(index.episodes.map((entry) => entry.variation))].sort((a, b) => a - b);
byId("variation").append(new Option("All variations", ""), ...variations.map((v) => new Option(`Variation ${v}`, v)));

// The address ends in #episode/row, so a view can be bookmarked.
const [number, row] = location.hash.slice(1).split("/").map((part) => parseInt(part, 10));
openEpisode(index.episodes.find((entry) => entry.number === number) ?? index.episodes[0], row || 0);
