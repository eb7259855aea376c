// The address ends in #EPISODE/ROW, with the episode's name or its number.

const FREE_CHANGES = 30; // In ten seconds. Browsers drop or refuse those beyond 100 or 200.
const CHANGE_MILLISECONDS = 150;

class Address {
  constructor(entries) {
    Object.assign(this, { entries, changes: [], wanted: null, timer: null });
    this.kept = new Kept("sessionStorage", "address");
  }

  of(entry, row) {
    return `#${entry.name.split("/").map(encodeURIComponent).join("/")}/${row}`;
  }

  /** A new place in the history, to which Back returns. */
  push(entry) {
    this.flush();
    history.pushState(null, "", this.of(entry, 0));
  }

  replace(entry, row) {
    const now = performance.now();
    this.wanted = this.of(entry, row);
    this.kept.write(this.wanted); // A reload may come before the address has caught up.
    this.changes = this.changes.filter((time) => now - time < 10000);
    if (this.changes.length < FREE_CHANGES) return this.flush();
    this.timer ??= setTimeout(() => this.flush(), CHANGE_MILLISECONDS);
  }

  flush() {
    if (this.wanted && this.wanted !== location.hash) {
      history.replaceState(null, "", this.wanted);
      this.changes.push(performance.now());
    }
    this.forget();
  }

  forget() {
    clearTimeout(this.timer);
    this.wanted = this.timer = null;
  }

  /** The episode's entry if it is here, the row, and the name as it was written. */
  read(isFirst) {
    const isReload = isFirst && performance.getEntriesByType("navigation")[0]?.type === "reload";
    let address = ((isReload && this.kept.read()) || location.hash).slice(1);
    this.forget();
    try {
      address = decodeURIComponent(address);
    } catch {
      // It is taken as it was typed.
    }
    const [, place, digits] = address.match(/^(.*?)(?:\/(\d+))?\/?$/s);
    const named = (name) => this.entries.find((entry) => entry.name === name)
      ?? this.entries.find((entry) => String(entry.number) === name);
    return named(place) ? [named(place), Number(digits ?? 0), place] : [named(address), 0, place];
  }
}
