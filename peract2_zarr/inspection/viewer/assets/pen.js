// Draws lines, dots and text at world points.

class Pen {
  constructor(context, camera, width, height) {
    Object.assign(this, { context, camera, width, height });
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

  text(point, text, colour) {
    const place = this.place(point);
    if (!place) return;
    const context = this.begin("#000c", 3);
    context.fillStyle = colour;
    context.strokeText(text, place[0] + 9, place[1] - 8);
    context.fillText(text, place[0] + 9, place[1] - 8);
  }
}
