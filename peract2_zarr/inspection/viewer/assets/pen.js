// Draws lines, dots and text at world points.

class Pen {
  constructor(context, camera, width, height) {
    Object.assign(this, { context, camera, width, height, labelled: [] });
    context.font = "600 12px system-ui, sans-serif";
    context.lineJoin = "round";
  }

  place(point) {
    const { eye, back, right, up, focal } = this.camera;
    const offset = minus(point, eye);
    const depth = -dot(offset, back);
    if (!(depth > 0.03)) return null;
    return [this.width / 2 + focal * dot(offset, right) / depth, this.height / 2 - focal * dot(offset, up) / depth];
  }

  begin(colour, lineWidth, dashes = []) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth });
    this.context.setLineDash(dashes);
    this.context.beginPath();
    return this.context;
  }

  line(points, colour, width, dashes) {
    const context = this.begin(colour, width, dashes);
    const places = points.map((point) => this.place(point));
    places.forEach((place, i) => place && context[places[i - 1] ? "lineTo" : "moveTo"](...place));
    context.stroke();
  }

  dot(point, radius, colour, fill) {
    const place = this.place(point);
    if (!place) return;
    const context = this.begin(colour, 2);
    context.fillStyle = fill;
    context.arc(...place, radius, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }

  diamond(point, radius, colour) {
    const place = this.place(point);
    if (!place) return;
    const context = this.begin(colour, 2);
    DIAMOND.forEach(([x, y]) => context.lineTo(place[0] + radius * x, place[1] + radius * y));
    context.closePath();
    context.stroke();
  }

  cross(point, radius) {
    const place = this.place(point);
    if (!place) return;
    for (const [colour, width] of [["#000a", 3], ["#fff", 1]]) {
      const context = this.begin(colour, width);
      context.moveTo(place[0] - radius, place[1]);
      context.lineTo(place[0] + radius, place[1]);
      context.moveTo(place[0], place[1] - radius);
      context.lineTo(place[0], place[1] + radius);
      context.stroke();
    }
  }

  /** Near a point, and clear of the markers and of earlier labels. Gives the box that it took. */
  label(point, text, colour, markers) {
    const place = this.place(point);
    if (!place) return null;
    const [halfWidth, halfHeight] = [this.context.measureText(text).width / 2, 7];
    const taken = [...markers.map((marker) => this.place(marker)).filter(Boolean), ...this.labelled];
    const room = ([x, y]) => Math.min(...taken.map(([u, v]) => Math.max(Math.abs(u - x) - halfWidth, Math.abs(v - y) - halfHeight)));
    const places = [];
    for (const reach of [16, 30, 48]) {
      for (let angle = -Math.PI / 2; angle < 4.7; angle += Math.PI / 4) {
        places.push([place[0] + (reach + halfWidth) * Math.cos(angle), place[1] + (reach + halfHeight) * Math.sin(angle)]);
      }
    }
    const [x, y] = places.find((own) => room(own) >= 13) ?? places.sort((a, b) => room(b) - room(a))[0];
    this.labelled.push([x - halfWidth / 2, y], [x + halfWidth / 2, y]);
    this.text([x - halfWidth, y + 4], text, colour);
    return { x, y, halfWidth, halfHeight };
  }

  /** At a place on the canvas. */
  text([x, y], text, colour) {
    const context = this.begin("#000c", 3);
    context.fillStyle = colour;
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  }
}
