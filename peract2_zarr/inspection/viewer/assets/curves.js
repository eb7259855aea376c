// One signal's columns over time, each with what was measured and what was commanded.

const shortNumber = (value) => (value === null || value === undefined ? "none" : String(Number(value.toPrecision(4))));

class Curves {
  constructor(element, choice, seek) {
    Object.assign(this, { element, choice, lanes: [] });
    choice.onchange = () => this.build();
    followPointer(element, (target) => target.closest(".track"), () => this.clock, seek);
  }

  /** The signal that was chosen stays, if this episode has it. */
  open(clock, findings) {
    Object.assign(this, { clock, findings });
    const names = clock.episode.groups.map((group) => group.name);
    const chosen = this.choice.value;
    this.choice.replaceChildren(...names.map((name) => new Option(name, name)));
    this.choice.value = names.includes(chosen) ? chosen : names[0];
    this.build();
  }

  rangeOf(columns) {
    let [low, high] = [Infinity, -Infinity];
    for (const values of this.clock.episode.curves) {
      for (const column of columns) {
        if (values[column] !== null) [low, high] = [Math.min(low, values[column]), Math.max(high, values[column])];
      }
    }
    return [low, high];
  }

  build() {
    const { curves } = this.clock.episode.groups.find((group) => group.name === this.choice.value);
    const lanes = curves.map((curve) => this.lane(curve));
    this.lanes = [...lanes.filter((lane) => lane.moves), ...lanes.filter((lane) => !lane.moves)];
    this.element.replaceChildren(...this.lanes.map((lane) => lane.node));
    byId("curves-key").hidden = !curves.some((curve) => "commanded" in curve);
    this.show(this.time ?? this.clock.start);
  }

  /** A command in another unit than what was measured gets a scale of its own. */
  lane(curve) {
    const keys = ["commanded", "measured"].filter((key) => key in curve);
    const ranges = keys.map((key) => this.rangeOf([curve[key]]));
    const whole = this.rangeOf(keys.map((key) => curve[key]));
    const isShared = ranges.every(([low, high]) => low === high || high - low > (whole[1] - whole[0]) / 20);
    const paths = keys.map((key, at) => this.clock.path(curve[key], isShared ? whole : ranges[at], key));
    const isMeant = (column) => curve.ids.some((id) => id === column || id.startsWith(`${column}[`));
    const findings = this.findings.filter((finding) => finding.columns.some(isMeant));
    const moves = findings.length > 0 || ranges.some(([low, high]) => high > low);
    const values = keys.reverse().map((key) => [curve[key], make("span", { class: key })]);
    const node = make(
      "div",
      { class: moves ? "curve" : "curve constant", title: `${curve.title}: ${shortNumber(whole[0])} to ${shortNumber(whole[1])}` },
      make("div", { class: "label" }, cutInTheMiddle(curve.title, "name"), make("div", { class: "values" }, ...values.map(([, own]) => own))),
      make("div", { class: "track" }, ...this.clock.marks(findings), this.clock.plot(...paths), make("i", { class: "now" })),
    );
    return { node, values, moves, findings };
  }

  show(time) {
    const { curves, curve_times: times } = this.clock.episode;
    const values = curves[Math.max(times.findLastIndex((own) => own <= time), 0)];
    this.time = time;
    this.element.style.setProperty("--now", `${this.clock.percent(time)}%`);
    for (const lane of this.lanes) {
      for (const [column, node] of lane.values) node.textContent = shortNumber(values[column]);
    }
  }

  /** Bring the first curve that a finding names into view. */
  reveal(finding) {
    const isMeant = (curve) => finding.columns.some((column) => curve.ids.includes(column));
    const group = this.clock.episode.groups.find((own) => own.curves.some(isMeant));
    if (group && group.name !== this.choice.value) {
      this.choice.value = group.name;
      this.build();
    }
    this.lanes.find((lane) => lane.findings.includes(finding))?.node.scrollIntoView({ block: "nearest" });
  }
}
