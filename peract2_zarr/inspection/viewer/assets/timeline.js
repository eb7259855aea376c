// The timeline: a scale, the keyframes, the findings and the grippers. It is built once an episode.

const handColour = (hand) => HAND_COLOURS[hand % HAND_COLOURS.length];
const MOST_POINTS = 500; // Of a curve. Each stands for the lowest and the highest of its steps.

/** Times are the recording's steps. */
class Clock {
  constructor(episode) {
    [this.start, this.end] = [episode.times[0], Math.max(episode.times.at(-1), episode.times[0] + 1)];
    this.episode = episode;
  }

  percent(time) {
    return (100 * (Math.min(Math.max(time, this.start), this.end) - this.start)) / (this.end - this.start);
  }

  box(from, to) {
    return `left: ${this.percent(from)}%; width: ${this.percent(to) - this.percent(from)}%`;
  }

  timeOf(row) {
    return this.episode.times[this.episode.pairs[row][0]];
  }

  rowAt(time) {
    return Math.max(this.episode.pairs.findLastIndex(([seen]) => this.episode.times[seen] <= time), 0);
  }

  /** At round seconds, or steps if the rate is unknown. */
  scale(count) {
    const { fps, has_steps } = this.episode;
    const unit = fps ?? 1;
    const rough = (this.end - this.start) / unit / count;
    const power = 10 ** Math.floor(Math.log10(rough));
    const gap = Math.max([1, 2, 5, 10].find((factor) => factor * power >= rough) * power, fps ? 0 : 1);
    const labels = [];
    for (let at = Math.ceil(this.start / unit / gap); has_steps && at * gap * unit <= this.end; at++) {
      const text = `${Number((at * gap).toPrecision(6))}${fps ? " s" : ""}`;
      const place = this.percent(at * gap * unit);
      labels.push(make("span", { style: `left: ${place}%` }, place < 95 ? text : ""));
    }
    return make("div", { class: "scale" }, ...labels);
  }

  /** One of the episode's columns, in a box of 100 by 100. */
  path(column, [low, high], className) {
    const { curves, curve_times: times } = this.episode;
    const stride = Math.ceil(times.length / MOST_POINTS);
    const parts = [];
    let isDrawing = false;
    for (let first = 0; first < times.length; first += stride) {
      const values = curves.slice(first, first + stride).map((own) => own[column]).filter((value) => value !== null);
      const ends = values.length ? [...new Set([Math.min(...values), Math.max(...values)])] : [];
      for (const value of values[0] > values.at(-1) ? ends.reverse() : ends) {
        const y = high > low ? (100 * (high - value)) / (high - low) : 50;
        parts.push(`${isDrawing ? "L" : "M"}${this.percent(times[first]).toFixed(2)} ${y.toFixed(1)}`);
        isDrawing = true;
      }
      isDrawing &&= values.length > 0;
    }
    return make("path", { d: parts.join(""), class: className });
  }

  plot(...paths) {
    return make("svg", { class: "plot", viewBox: "0 0 100 100", preserveAspectRatio: "none" }, ...paths);
  }

  /** Where each of these findings lies. */
  marks(findings) {
    return findings.flatMap(({ steps, severity, message }) =>
      steps.map(([first, last]) => make("i", { class: `finding ${severity}`, style: this.box(first, last), title: message, "data-step": first })));
  }
}

/** A press goes to its time, and a drag follows. One on a finding's mark goes to its first step. */
function followPointer(element, boxOf, clock, seek) {
  let box = null;
  const go = ({ clientX }) => seek(clock().start + ((clock().end - clock().start) * (clientX + 0.5 - box.left)) / box.width);
  element.addEventListener("pointerdown", (event) => {
    box = event.button ? null : boxOf(event.target)?.getBoundingClientRect();
    if (!box) return;
    element.setPointerCapture(event.pointerId);
    if (event.target.closest(".findings") && event.target.dataset.step) seek(Number(event.target.dataset.step));
    else go(event);
  });
  element.addEventListener("pointermove", (event) => box && event.buttons && go(event));
  element.addEventListener("lostpointercapture", () => (box = null));
}

class Timeline {
  constructor(element, seek) {
    this.element = element;
    followPointer(element, () => element, () => this.clock, seek);
  }

  open(clock, findings) {
    const { times, reasons, lanes, hands, is_dense, groups } = clock.episode;
    this.clock = clock;
    const places = is_dense ? Object.keys(reasons) : times.map((_, at) => at);
    const marks = places.map((at) => make("i", { class: reasons[at] ? "mark" : "mark between", style: `left: ${clock.percent(times[at])}%` }));
    const grippers = groups.find((group) => group.name === "hands")?.curves.filter((own) => own.title.endsWith(" gripper"));
    const gripperLanes = lanes.map((changes, hand) => make(
      "div",
      { class: "lane", style: `color: ${handColour(hand)}`, title: "How wide the gripper is. Shaded while it is closed." },
      make("b", {}, hands[hand]),
      ...changes.map(([time, open], at) => make("i", { class: open ? "open" : "closed", style: clock.box(time, changes[at + 1]?.[0] ?? clock.end) })),
      clock.plot(...["commanded", "measured"].filter((key) => key in grippers[hand]).map((key) => clock.path(grippers[hand][key], [0, 1], key))),
    ));
    const found = clock.marks(findings);
    this.span = make("div", { class: "span" });
    this.cuts = [make("div", { class: "trimmed" }), make("div", { class: "trimmed" })];
    this.element.replaceChildren(
      clock.scale(this.element.clientWidth > 500 ? 10 : 4),
      make("div", { class: "keyframes" }, ...marks),
      ...(found.length ? [make("div", { class: "findings" }, ...found)] : []),
      ...gripperLanes,
      this.span,
      ...this.cuts,
    );
  }

  show(row) {
    const { times, pairs } = this.clock.episode;
    this.span.style.cssText = this.clock.box(times[pairs[row][0]], times[pairs[row][1]]);
  }

  showTrim([first, last] = [this.clock.start, this.clock.end]) {
    this.cuts[0].style.cssText = this.clock.box(this.clock.start, first);
    this.cuts[1].style.cssText = this.clock.box(last, this.clock.end);
  }
}
