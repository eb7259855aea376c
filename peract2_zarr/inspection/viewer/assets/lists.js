// The sidebar: tasks, episodes and their filters. Each item is built once.

const kindName = (kind) => kind.replaceAll("_", " ");
const worst = (entry) => ["fault", "unusual"].find((s) => entry.findings.some((f) => f.severity === s));
const SIGNS = { fault: "✖", unusual: "▲" };
const FILTERS = ["search", "finding", "variation", "split", "ticked"];

class Lists {
  /** `open` shows an episode. It is told whether the user chose that one. */
  constructor(index, onTicks, open) {
    Object.assign(this, { index, open, task: null, current: null, listed: [] });
    this.ticks = new Ticks(index, () => {
      this.showTicks();
      onTicks();
    });
    this.kept = new Kept("sessionStorage", "filters");
    const prefix = sharedPrefix(index.tasks.map((task) => task.name));
    const names = shortNames(index.episodes, prefix);
    for (const [entry, { head, tail }] of names) entry.label = head + tail;
    this.unreadable = new Map(index.unreadable.map((entry) => [entry, this.unreadableItem(entry)]));
    byId("unreadable").append(...this.unreadable.values());
    this.items = new Map(index.episodes.map((entry) => [entry, this.episodeItem(entry, names.get(entry))]));
    this.taskItems = new Map(index.tasks.map((task) => [task.name, this.taskItem(task, prefix)]));
    byId("overview").append(...this.taskItems.values());
    byId("tasks-heading").append(counted(index.tasks.length, "task"), make("span", { class: "prefix" }, prefix && ` · ${prefix}…`));
    this.fillFilters();
    this.restoreFilters();
    this.showTicks();
    byId("tick").onchange = () => this.ticks.set([this.current], byId("tick").checked);
    // The second click of a double click would untick them all.
    byId("tick-listed").onclick = ({ detail }) => detail < 2 && this.ticks.set(this.listed, !this.allTicked());
    byId("elsewhere").onclick = () => this.ticks.forgetElsewhere();
    byId("task").onclick = () => this.chooseTask(null);
    byId("undo").onclick = () => this.ticks.undo();
    byId("save").onclick = () => this.ticks.save();
  }

  fillFilters() {
    const { episodes, audited, unreadable } = this.index;
    const choices = (values) => [...new Set(values)].filter((value) => value !== null);
    const fill = (id, all, options, least) => {
      byId(id).append(new Option(all, ""), ...options.map(([value, label]) => new Option(label, value)));
      byId(id).disabled = options.length < least;
      byId(id).onchange = () => this.filter();
    };
    const variations = choices(episodes.map((entry) => entry.variation)).sort((a, b) => a - b);
    const splits = choices(episodes.map((entry) => entry.split));
    const kinds = choices(episodes.flatMap((entry) => entry.findings.map((finding) => finding.kind)));
    const broad = [["any", "Any finding"], ["fault", "✖ Faults"], ["unusual", "▲ Unusual"], ["none", "No finding"]];
    fill("variation", "Variations", variations.map((v) => [v, `Variation ${v}`]), 2);
    fill("split", "Splits", splits.map((split) => [split, split]), 2);
    fill("ticked", "Ticks", [["yes", "Ticked"], ["no", "Not ticked"]], 0);
    if (kinds.length) fill("finding", "Findings", [...broad, ...kinds.map((kind) => [kind, kindName(kind)])], 1);
    else fill("finding", unreadable.length ? `${unreadable.length} unreadable` : audited ? "No findings" : "Not audited", [], 1);
    byId("split").hidden = splits.length < 2;
    byId("search").oninput = () => this.filter();
  }

  /** A choice that this file no longer has is dropped. */
  restoreFilters() {
    const saved = this.kept.read() ?? {};
    this.task = this.taskItems.get(saved.task)?.disabled === false ? saved.task : null;
    for (const id of FILTERS) {
      byId(id).value = saved[id] ?? "";
      if (byId(id).selectedIndex < 0) byId(id).value = "";
    }
    this.listed = this.matching();
    this.showList();
  }

  matching() {
    const [typed, finding, variation, split, ticked] = FILTERS.map((id) => byId(id).value);
    const isFound = (entry) => entry.findings.some((f) => ["any", f.severity, f.kind].includes(finding));
    return search(this.index.episodes, typed).filter((entry) =>
      (this.task === null || entry.task === this.task)
      && (variation === "" || String(entry.variation) === variation)
      && (split === "" || entry.split === split)
      && (ticked === "" || this.ticks.has(entry) === (ticked === "yes"))
      && (finding === "" || (finding === "none" ? !entry.findings.length : isFound(entry))));
  }

  filter() {
    this.kept.write({ task: this.task, ...Object.fromEntries(FILTERS.map((id) => [id, byId(id).value])) });
    this.listed = this.matching();
    this.showList();
    if (this.listed.length && !this.listed.includes(this.current)) this.open(this.listed[0], false);
    else this.scrollToCurrent();
  }

  /** Mark the episode that is shown. A link may lead to one that the filters hide: it is added. */
  select(entry) {
    const before = this.current;
    this.current = entry;
    this.items.get(before)?.lastChild.setAttribute("aria-pressed", false);
    this.items.get(entry).lastChild.setAttribute("aria-pressed", true);
    if (before && !this.listed.includes(before)) this.items.get(before).remove();
    if (!this.listed.includes(entry)) byId("episodes").prepend(this.items.get(entry));
    this.items.get(entry).classList.toggle("unlisted", !this.listed.includes(entry));
    byId("tick").checked = this.ticks.has(entry);
    this.scrollToCurrent();
  }

  scrollToCurrent() {
    this.items.get(this.current)?.scrollIntoView({ block: "nearest" });
    hintAtScrolling();
  }

  step(direction) {
    const next = this.listed[this.listed.indexOf(this.current) + direction];
    if (next) this.open(next, true);
  }

  allTicked() {
    return this.listed.length > 0 && this.listed.every((entry) => this.ticks.has(entry));
  }

  chooseTask(task) {
    this.task = task;
    this.filter();
  }

  clearFilters() {
    for (const id of FILTERS.slice(1)) byId(id).value = "";
    this.chooseTask(null);
  }

  /** Why nothing is listed, with a way out. */
  noMatch() {
    const hidden = search(this.index.episodes, byId("search").value).length;
    if (!hidden) return make("p", { class: "muted" }, "No episode in this file matches.");
    const clear = make("button", { id: "clear", onclick: () => this.clearFilters() }, "Clear the filters");
    return make("p", { class: "muted" }, `No episode matches, since the filters hide ${hidden}. `, clear);
  }

  tickBox(entry) {
    const box = make("input", {
      type: "checkbox",
      autocomplete: "off",
      "aria-label": `Exclude ${entry.name}`,
      onchange: () => this.ticks.set([entry], box.checked),
    });
    return box;
  }

  unreadableItem(entry) {
    return make("label", { class: "fault", title: entry.message }, this.tickBox(entry), `${SIGNS.fault} ${entry.name} is unreadable: ${entry.message}`);
  }

  taskItem(task, prefix) {
    const { tasks, episodes } = this.index;
    const largest = Math.max(...tasks.map((own) => own.rows ?? own.episodes));
    const isHere = episodes.some((entry) => entry.task === task.name);
    const detail = task.rows === null ? `${task.episodes} ep` : `${task.episodes} ep · ${counted(task.rows, "row")}`;
    const item = make("button", {
      class: "item",
      title: isHere ? task.name : `${task.name}: no episode of it is in this file`,
      style: `--share: ${(100 * (task.rows ?? task.episodes)) / largest}%`,
      onclick: () => this.chooseTask(this.task === task.name ? null : task.name),
    }, cutInTheMiddle(withoutPrefix(task.name, prefix), "head"), make("span", { class: "muted detail" }, detail));
    return Object.assign(item, { disabled: !isHere });
  }

  /** A long path loses its middle, never its number. */
  episodeItem(entry, { head, tail }) {
    const severity = worst(entry);
    const button = make(
      "button",
      { class: "item", "aria-pressed": false, title: entry.name, onclick: () => this.open(entry, true) },
      severity ? make("span", { class: severity, title: severity }, `${SIGNS[severity]}\u00a0`) : null,
      cutInTheMiddle(head, "head"),
      cutInTheMiddle(tail, "tail"),
      make("span", { class: "muted detail" }, `v${entry.variation} · ${counted(entry.rows, "row")}`),
    );
    return make("div", { class: "entry" }, this.tickBox(entry), button);
  }

  showList() {
    const total = this.index.episodes.length;
    const items = this.listed.map((entry) => this.items.get(entry));
    const share = items.length < total ? `${items.length} of ` : "";
    byId("episodes-heading").textContent = `${share}${counted(total, "episode")}`;
    byId("episodes").replaceChildren(...(items.length ? items : [this.noMatch()]));
    byId("task").hidden = this.task === null;
    byId("task").replaceChildren("Task:\u00a0", cutInTheMiddle(this.task ?? "", "head"), "\u00a0✕");
    for (const item of items) item.classList.remove("unlisted");
    for (const [name, item] of this.taskItems) item.setAttribute("aria-pressed", name === this.task);
    this.showTicks();
  }

  showTicks() {
    for (const [entry, item] of [...this.items, ...this.unreadable]) item.firstChild.checked = this.ticks.has(entry);
    const [count, trims, elsewhere] = [this.ticks.excludeLines.length, this.ticks.trims.size, this.ticks.elsewhere.length];
    byId("elsewhere").hidden = !elsewhere;
    byId("elsewhere").textContent = `Forget ${elsewhere} that ${elsewhere === 1 ? "is" : "are"} not in this file`;
    byId("tick").checked = this.current !== null && this.ticks.has(this.current);
    byId("tick-listed").textContent = this.allTicked() ? "Untick these" : "Tick these";
    byId("tick-listed").disabled = !this.listed.length;
    byId("undo").disabled = !this.ticks.history.length;
    byId("save").textContent = `Save ${count} to exclude${trims ? `, ${trims} to trim` : ""}`;
    byId("save").disabled = !count && !trims;
  }
}
