// The episodes that are ticked for exclusion, and those that are trimmed. The browser keeps them by
// name and identity, also while the file is written again with other episodes of the same dataset.

class Ticks {
  constructor(index, onChange) {
    Object.assign(this, { index, onChange, history: [] });
    this.entries = new Map([...index.episodes, ...index.unreadable].map((entry) => [this.keyOf(entry), entry]));
    this.kept = new Kept("localStorage", "ticks");
    this.keptTrims = new Kept("localStorage", "trims");
    this.keptTitle = new Kept("localStorage", "dataset");
    this.load();
    addEventListener("storage", (event) => [this.kept.key, this.keptTrims.key].includes(event.key) && this.reload());
    addEventListener("pageshow", (event) => event.persisted && this.reload());
    addEventListener("beforeunload", (event) => this.wouldBeLost && event.preventDefault());
  }

  load() {
    const counts = (key) => this.entries.has(key) || (this.keptTitle.read() ?? this.index.title) === this.index.title;
    this.keys = new Set((this.kept.read() ?? []).filter(counts));
    this.trims = new Map((this.keptTrims.read() ?? []).filter(([key]) => counts(key)));
  }

  /** Another tab may have changed them. */
  reload() {
    this.load();
    this.history = [];
    this.onChange();
  }

  keyOf(entry) {
    return `${entry.name} ${entry.identity}`;
  }

  has(entry) {
    return this.keys.has(this.keyOf(entry));
  }

  trimOf(entry) {
    return this.trims.get(this.keyOf(entry));
  }

  /** Those of episodes that are not in this file. */
  get elsewhere() {
    return [...new Set([...this.keys, ...this.trims.keys()])].filter((key) => !this.entries.has(key));
  }

  change(action) {
    this.history.push([new Set(this.keys), new Map(this.trims)]);
    action();
    this.keep();
  }

  set(entries, on) {
    this.change(() => entries.forEach((entry) => this.keys[on ? "add" : "delete"](this.keyOf(entry))));
  }

  /** `steps` are the first and the last to keep, or null for all. */
  trim(entry, steps) {
    this.change(() => (steps ? this.trims.set(this.keyOf(entry), steps) : this.trims.delete(this.keyOf(entry))));
  }

  forgetElsewhere() {
    this.change(() => this.elsewhere.forEach((key) => [this.keys, this.trims].forEach((own) => own.delete(key))));
  }

  undo() {
    if (!this.history.length) return;
    [this.keys, this.trims] = this.history.pop();
    this.keep();
  }

  keep() {
    const isKept = this.keptTitle.write(this.index.title) && this.keptTrims.write([...this.trims]) && this.kept.write([...this.keys]);
    this.wouldBeLost = !isKept && this.keys.size + this.trims.size > 0;
    this.onChange();
  }

  nameIn(key) {
    return key.slice(0, key.lastIndexOf(" "));
  }

  lineFor(key, steps = []) {
    const mark = key.slice(key.lastIndexOf(" ") + 1).match(/^[0-9a-f]{8}/);
    return [this.nameIn(key), ...steps, ...(mark ? [` # [@${mark[0]}]`] : [])].join(" ");
  }

  /** With the episodes that the file was written without. */
  get excludeLines() {
    const names = new Set([...this.keys].map((key) => this.nameIn(key)));
    const earlier = this.index.excluded.filter(({ name }) => !names.has(name)).map(({ line }) => line);
    return [...earlier, ...[...this.keys].map((key) => this.entries.get(key)?.line ?? this.lineFor(key))];
  }

  save() {
    if (this.excludeLines.length) download("exclude.txt", this.excludeLines);
    if (this.trims.size) download("trims.txt", [...this.trims].map(([key, steps]) => this.lineFor(key, steps)));
    this.wouldBeLost = false;
  }
}
