// The episodes that are ticked for exclusion. The browser keeps them, by name and identity.

class Ticks {
  constructor(entries, onChange) {
    Object.assign(this, { entries, onChange, before: null });
    this.kept = new Kept("localStorage", "ticks");
    this.load();
    addEventListener("storage", (event) => event.key === this.kept.key && this.reload());
    addEventListener("pageshow", (event) => event.persisted && this.reload());
    addEventListener("beforeunload", (event) => this.wouldBeLost && event.preventDefault());
  }

  load() {
    this.keys = new Set(this.kept.read() ?? []);
  }

  /** Another tab may have changed them. */
  reload() {
    this.load();
    this.before = null;
    this.onChange();
  }

  keyOf(entry) {
    return `${entry.name} ${entry.identity}`;
  }

  has(entry) {
    return this.keys.has(this.keyOf(entry));
  }

  get ticked() {
    return this.entries.filter((entry) => this.has(entry));
  }

  set(entries, on) {
    this.before = new Set(this.keys);
    for (const entry of entries) this.keys[on ? "add" : "delete"](this.keyOf(entry));
    this.keep();
  }

  undo() {
    if (!this.before) return;
    [this.keys, this.before] = [this.before, null];
    this.keep();
  }

  keep() {
    this.wouldBeLost = !this.kept.write([...this.keys]) && this.keys.size > 0;
    this.onChange();
  }

  save() {
    const lines = this.ticked.map((entry) => `${entry.line}\n`);
    const href = URL.createObjectURL(new Blob(lines, { type: "text/plain" }));
    make("a", { href, download: "exclude.txt" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
    this.wouldBeLost = false;
  }
}
