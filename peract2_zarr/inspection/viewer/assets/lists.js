// The sidebar: tasks, episodes, their filters, and the episodes ticked for exclusion.

const wordsOf = (text) => text.toLowerCase().match(/\p{L}+|\p{N}+/gu) ?? [];
const kindName = (kind) => kind.replaceAll("_", " ");
const worst = (entry) => ["fault", "unusual"].find((s) => entry.findings.some((f) => f.severity === s));
const SIGNS = { fault: "✖", unusual: "▲" };

class Lists {
  constructor(index, open) {
    Object.assign(this, { index, open, task: null, current: null, ticked: new Set() });
    const choices = (values) => [...new Set(values)].filter((value) => value !== null);
    const fill = (id, all, options, least) => {
      byId(id).append(new Option(all, ""), ...options.map(([value, label]) => new Option(label, value)));
      byId(id).disabled = options.length < least;
      byId(id).onchange = () => this.filter();
    };
    const { episodes } = index;
    const variations = choices(episodes.map((entry) => entry.variation)).sort((a, b) => a - b);
    const splits = choices(episodes.map((entry) => entry.split));
    const kinds = choices(episodes.flatMap((entry) => entry.findings.map((finding) => finding.kind)));
    const broad = [["any", "Any finding"], ["fault", "✖ Faults"], ["unusual", "▲ Unusual"], ["none", "No finding"]];
    fill("variation", "Variations", variations.map((v) => [v, `Variation ${v}`]), 2);
    fill("split", "Splits", splits.map((split) => [split, split]), 2);
    fill("finding", kinds.length ? "Findings" : index.audited ? "No findings" : "Not audited", kinds.length ? [...broad, ...kinds.map((k) => [k, kindName(k)])] : [], 1);
    byId("split").hidden = splits.length < 2;
    byId("search").oninput = () => this.filter();
    byId("tick").onchange = () => this.tick([this.current], byId("tick").checked);
    byId("tick-listed").onclick = () => this.tick(this.listed(), !this.allTicked());
    byId("save").onclick = () => this.save();
  }

  detail(entry) {
    return `v${entry.variation} · ${counted(entry.rows, "row")}`;
  }

  /** Every word typed has to begin a word of the entry. A number has to be the whole number. */
  matches(entry, words) {
    const kinds = entry.findings.map((finding) => `${finding.kind} ${finding.severity}`);
    entry.words ??= wordsOf([entry.task, entry.name, entry.text, "variation", this.detail(entry), ...kinds].join(" "));
    const typed = words.join(" ");
    const numbered = (typed.match(/\p{L}+ \p{N}+/gu) ?? []).filter((pair) => /^(episode|variation|v) /.test(pair));
    const text = ` ${entry.words.join(" ")} variation ${entry.variation} `;
    return numbered.every((pair) => text.includes(` ${pair} `))
      && words.every((word) => entry.words.some((own) => (/^\p{N}/u.test(word) ? own === word : own.includes(word))));
  }

  listed() {
    const words = wordsOf(byId("search").value);
    const [variation, split, finding] = ["variation", "split", "finding"].map((id) => byId(id).value);
    const found = (entry) => entry.findings.some((f) => ["any", f.severity, f.kind].includes(finding));
    return this.index.episodes.filter((entry) =>
      (this.task === null || entry.task === this.task)
      && (variation === "" || String(entry.variation) === variation)
      && (split === "" || entry.split === split)
      && (finding === "" || (finding === "none" ? !entry.findings.length : found(entry)))
      && this.matches(entry, words));
  }

  filter() {
    const entries = this.listed();
    if (entries.length && !entries.includes(this.current)) this.open(entries[0]);
    else this.show();
  }

  /** Mark the episode that is shown. Filters that would hide it are cleared. */
  select(entry) {
    this.current = entry;
    if (!this.listed().includes(entry)) {
      this.task = null;
      for (const id of ["search", "variation", "split", "finding"]) byId(id).value = "";
    }
    this.show();
    byId("episodes").querySelector('[aria-pressed="true"]')?.scrollIntoView({ block: "nearest" });
  }

  allTicked() {
    return this.listed().every((entry) => this.ticked.has(entry));
  }

  tick(entries, on) {
    entries.forEach((entry) => this.ticked[on ? "add" : "delete"](entry));
    this.show();
  }

  save() {
    const lines = this.index.episodes.filter((entry) => this.ticked.has(entry)).map((entry) => {
      const why = entry.findings.map((finding) => `${finding.severity}: ${finding.message}`).join(" ");
      return `${entry.name}${why && `  # ${why}`}\n`;
    });
    const href = URL.createObjectURL(new Blob(lines, { type: "text/plain" }));
    make("a", { href, download: "exclude.txt" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }

  taskItem(task, largest) {
    const here = this.index.episodes.some((entry) => entry.task === task.name);
    const detail = task.rows === null ? `${task.episodes} ep` : `${task.episodes} ep · ${counted(task.rows, "row")}`;
    const item = make("button", {
      class: "item",
      "aria-pressed": task.name === this.task,
      "data-focus": `task ${task.name}`,
      title: here ? task.name : `${task.name}: no episode of it is in this file`,
      style: `--share: ${(100 * (task.rows ?? task.episodes)) / largest}%`,
      onclick: () => {
        this.task = this.task === task.name ? null : task.name;
        this.filter();
      },
    }, make("span", { class: "head" }, task.name), make("span", { class: "muted detail" }, detail));
    return Object.assign(item, { disabled: !here });
  }

  /** A long path loses its middle, never its number. */
  episodeItem(entry) {
    const cut = Math.max(entry.name.lastIndexOf("/"), 0);
    const severity = worst(entry);
    const box = make("input", {
      type: "checkbox",
      "aria-label": `Exclude ${entry.name}`,
      "data-focus": `tick ${entry.number}`,
      onchange: () => this.tick([entry], box.checked),
    });
    box.checked = this.ticked.has(entry);
    const button = make(
      "button",
      { class: "item", "aria-pressed": entry === this.current, "data-focus": `open ${entry.number}`, title: entry.name, onclick: () => this.open(entry) },
      severity ? make("span", { class: severity, title: severity }, `${SIGNS[severity]}\u00a0`) : null,
      make("span", { class: "head" }, entry.name.slice(0, cut)),
      make("span", { class: "tail" }, entry.name.slice(cut)),
      make("span", { class: "muted detail" }, this.detail(entry)),
    );
    return make("div", { class: "entry" }, box, button);
  }

  show() {
    const focused = document.activeElement?.matches(":focus-visible") && document.activeElement.dataset.focus;
    const { tasks, episodes } = this.index;
    const largest = Math.max(...tasks.map((task) => task.rows ?? task.episodes));
    const entries = this.listed();
    const none = make("p", { class: "muted" }, "No episode in this file matches.");
    byId("tasks-heading").textContent = counted(tasks.length, "task");
    byId("episodes-heading").textContent = `${entries.length < episodes.length ? `${entries.length} of ` : ""}${counted(episodes.length, "episode")}`;
    byId("overview").replaceChildren(...tasks.map((task) => this.taskItem(task, largest)));
    byId("episodes").replaceChildren(...(entries.length ? entries.map((entry) => this.episodeItem(entry)) : [none]));
    byId("tick").checked = this.ticked.has(this.current);
    const untick = entries.length && this.allTicked();
    Object.assign(byId("tick-listed"), { textContent: untick ? "Untick these" : "Tick these", disabled: !entries.length });
    Object.assign(byId("save"), { textContent: `Save ${this.ticked.size} to exclude`, disabled: !this.ticked.size });
    if (focused) [...document.querySelectorAll("[data-focus]")].find((node) => node.dataset.focus === focused)?.focus();
    hintAtScrolling();
  }
}
