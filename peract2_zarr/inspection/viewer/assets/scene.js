// The 3D view. It is drawn in software with a depth buffer, so it needs no WebGL.

const CAMERA_COLOURS = [[240, 101, 149], [105, 219, 124], [177, 151, 252], [255, 212, 59], [59, 201, 219], [222, 226, 230]];
const CROP_METRES = 0.55;

class Scene {
  constructor(canvas) {
    this.canvas = canvas;
    this.options = { colour: "rgb", crop: true };
    this.reset();
    this.pointers = new Map();
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    });
    canvas.addEventListener("pointermove", (event) => this.pointers.has(event.pointerId) && this.move(event));
    for (const name of ["pointerup", "pointercancel"]) canvas.addEventListener(name, (event) => this.pointers.delete(event.pointerId));
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (this.episode) this.zoomAt(event);
    }, { passive: false });
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  reset() {
    Object.assign(this, { yaw: this.home ?? 0.45, pitch: 0.45, zoom: 1, pan: [0, 0, 0] });
    this.redraw();
  }

  /** What is under the pointer, at the distance of the view's middle, stays there. */
  zoomAt({ deltaY, offsetX, offsetY }) {
    const { right, up, distance, focal } = this.camera();
    const zoom = Math.min(Math.max(this.zoom * Math.exp(deltaY / 800), 0.1), 10);
    const metresPerPixel = (distance / focal) * (1 - zoom / this.zoom);
    this.pan = along(this.pan, right, (offsetX - this.canvas.clientWidth / 2) * metresPerPixel);
    this.pan = along(this.pan, up, (this.canvas.clientHeight / 2 - offsetY) * metresPerPixel);
    this.zoom = zoom;
    this.redraw();
  }

  /** One pointer orbits. Two pan, and zoom as they part. */
  move({ pointerId, offsetX, offsetY, shiftKey, buttons }) {
    const [x, y] = this.pointers.get(pointerId);
    const other = [...this.pointers].find(([id]) => id !== pointerId)?.[1];
    this.pointers.set(pointerId, [offsetX, offsetY]);
    if (!this.episode) return;
    if (!other) return this.drag(offsetX - x, offsetY - y, shiftKey || buttons > 1);
    const [before, after] = [[x, y], [offsetX, offsetY]].map(([u, v]) => Math.hypot(u - other[0], v - other[1]) || 1);
    this.zoomAt({ deltaY: 800 * Math.log(before / after), offsetX: (offsetX + other[0]) / 2, offsetY: (offsetY + other[1]) / 2 });
    this.drag((offsetX - x) / 2, (offsetY - y) / 2, true);
  }

  drag(movementX, movementY, pans) {
    if (pans) {
      const { right, up, distance, focal } = this.camera();
      this.pan = along(along(this.pan, right, -movementX * distance / focal), up, movementY * distance / focal);
    } else {
      this.yaw -= movementX / 160;
      this.pitch = Math.min(Math.max(this.pitch + movementY / 160, -1.5), 1.5);
    }
    this.redraw();
  }

  show(episode, row, shots) {
    const points = episode.path.flat();
    const extreme = (pick) => [0, 1, 2].map((axis) => points.reduce((best, p) => pick(best, p[axis]), points[0][axis]));
    Object.assign(this, { episode, row, shots, low: extreme(Math.min), high: extreme(Math.max) });
    const first = shots.find((shot) => shot.pose);
    if (this.home === undefined && first) {
      // Start a little beside the first camera, if it looks at the hands from afar.
      const [x, y] = [0, 1].map((axis) => first.pose[axis][3] - (this.low[axis] + this.high[axis]) / 2);
      this.yaw = this.home = 0.45 + (Math.hypot(x, y) > 0.5 ? Math.atan2(y, x) : 0);
    }
    this.draw();
  }

  redraw() {
    cancelAnimationFrame(this.pending);
    this.pending = requestAnimationFrame(() => this.draw());
  }

  camera() {
    const { yaw, pitch, low, high, canvas } = this;
    const back = [Math.cos(yaw) * Math.cos(pitch), Math.sin(yaw) * Math.cos(pitch), Math.sin(pitch)];
    const right = [-Math.sin(yaw), Math.cos(yaw), 0];
    const up = [-Math.cos(yaw) * Math.sin(pitch), -Math.sin(yaw) * Math.sin(pitch), Math.cos(pitch)];
    const margin = this.shots.some((shot) => shot.points) ? 0.85 : 0.3;
    const distance = (1.3 * Math.hypot(...minus(high, low)) + margin) * this.zoom;
    const eye = along(low.map((value, i) => (value + high[i]) / 2 + this.pan[i]), back, distance);
    return { eye, back, right, up, distance, focal: 1.35 * Math.min(canvas.clientWidth, canvas.clientHeight) };
  }

  draw() {
    const { canvas, episode } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    if (!episode || !width || !height) return;
    const ratio = window.devicePixelRatio || 1;
    Object.assign(canvas, { width: width * ratio, height: height * ratio });
    const context = canvas.getContext("2d");
    context.scale(ratio, ratio);
    const camera = this.camera();
    const pen = new Pen(context, camera, width, height);
    if (this.shots.some((shot) => shot.points)) context.drawImage(this.cloud(camera, width, height), 0, 0);
    else this.drawGrid(pen);
    this.shots.forEach((shot, index) => shot.pose && this.drawCamera(pen, shot, index));
    episode.hands.forEach((_, hand) => this.drawPath(pen, hand));
    const [now, targets] = statesOfRow(episode, this.row);
    const markers = [...now, ...targets].flatMap((state) => [state, ...axisTips(state)]);
    this.labels = episode.hands.map((name, hand) => pen.label(now[hand], name, handColour(hand), markers));
    episode.hands.forEach((_, hand) => this.drawHand(pen, now[hand], targets[hand], handColour(hand)));
    this.drawCompass(context, camera, height);
  }

  cloud({ eye, back, right, up, focal }, width, height) {
    const picture = new ImageData(width, height);
    const pixels = new Uint32Array(picture.data.buffer);
    const nearest = new Float32Array(width * height).fill(Infinity);
    const margin = this.options.crop ? CROP_METRES : Infinity;
    const [low, high] = [this.low.map((v) => v - margin), this.high.map((v) => v + margin)];
    this.shots.forEach(({ points, colour, metres, intrinsics }, index) => {
      if (!points) return;
      const tint = CAMERA_COLOURS[index % CAMERA_COLOURS.length];
      const spread = focal / Math.abs(intrinsics[0][0]);
      for (let i = 0; i < points.length / 3; i++) {
        const px = points[3 * i], py = points[3 * i + 1], pz = points[3 * i + 2];
        if (!(px > low[0] && px < high[0] && py > low[1] && py < high[1] && pz > low[2] && pz < high[2])) continue;
        const x = px - eye[0], y = py - eye[1], z = pz - eye[2];
        const depth = -(x * back[0] + y * back[1] + z * back[2]);
        if (depth < 0.03) continue;
        // A point is drawn as large as its pixel's footprint, so surfaces look closed.
        const size = Math.min(Math.ceil(1.25 * spread * metres[i] / depth), 7);
        const u = Math.round(width / 2 + focal * (x * right[0] + y * right[1]) / depth - size / 2);
        const v = Math.round(height / 2 - focal * (x * up[0] + y * up[1] + z * up[2]) / depth - size / 2);
        if (u < 0 || v < 0 || u + size > width || v + size > height) continue;
        let r = tint[0], g = tint[1], b = tint[2];
        if (colour && this.options.colour === "rgb") {
          r = colour.data[4 * i], g = colour.data[4 * i + 1], b = colour.data[4 * i + 2];
        } else if (colour) {
          const light = 0.35 + colour.data[4 * i + 1] / 400;
          r *= light, g *= light, b *= light;
        }
        const packed = 255 << 24 | b << 16 | g << 8 | r;
        for (let row = v; row < v + size; row++) {
          for (let at = row * width + u, end = at + size; at < end; at++) {
            if (depth < nearest[at]) nearest[at] = depth, pixels[at] = packed;
          }
        }
      }
    });
    const layer = new OffscreenCanvas(width, height);
    layer.getContext("2d").putImageData(picture, 0, 0);
    return layer;
  }

  drawGrid(pen) {
    const step = 0.1 * 10 ** Math.max(0, Math.floor(Math.log10(Math.hypot(...minus(this.high, this.low)) / 0.4)));
    const [x0, y0, z] = this.low.map((value, axis) => Math.floor(value / step) - (axis < 2));
    const [x1, y1] = this.high.map((value) => Math.ceil(value / step) + 1);
    const at = (x, y) => [x * step, y * step, z * step];
    for (let x = x0; x <= x1; x++) pen.line([at(x, y0), at(x, y1)], "#2f3641", 1);
    for (let y = y0; y <= y1; y++) pen.line([at(x0, y), at(x1, y)], "#2f3641", 1);
    pen.text([8, 16], `${step} m grid at z = ${(z * step).toFixed(1)}`, "#97a1b0");
  }

  drawCamera(pen, shot, index) {
    const colour = `rgb(${CAMERA_COLOURS[index % CAMERA_COLOURS.length]})`;
    const corners = [[0, 0], [shot.width, 0], [shot.width, shot.height], [0, shot.height]].map(([u, v]) => {
      const corner = [];
      toWorld(shot, u, v, 0.04, corner, 0);
      return corner;
    });
    pen.line([...corners, corners[0]], colour, 1);
    corners.forEach((corner) => pen.line([shot.pose.map((row) => row[3]), corner], colour, 1));
  }

  drawPath(pen, hand) {
    const { path, states, reasons } = this.episode;
    pen.line(path.map((step) => step[hand]), "#0009", 4);
    pen.line(path.map((step) => step[hand]), handColour(hand), 2);
    states.forEach((state, at) => reasons[at] && pen.cross(state[hand], 4));
  }

  drawHand(pen, current, target, colour) {
    pen.line([current, target], "#fff", 1.5, [4, 3]);
    for (const [state, dashes] of [[target, [3, 3]], [current, []]]) {
      axisTips(state).forEach((tip, axis) => pen.line([state, tip], AXIS_COLOURS[axis], 2.5, dashes));
    }
    pen.diamond(target, 11, colour);
    pen.dot(current, 5, colour, current[7] ? "#181c22" : colour);
  }

  drawCompass(context, { right, up }, height) {
    ["x", "y", "z"].forEach((label, axis) => {
      const [x, y] = [40, height - 40];
      context.strokeStyle = context.fillStyle = AXIS_COLOURS[axis];
      context.setLineDash([]);
      context.lineWidth = 2;
      context.beginPath();
      context.moveTo(x, y);
      context.lineTo(x + 22 * right[axis], y - 22 * up[axis]);
      context.stroke();
      context.fillText(label, x + 31 * right[axis] - 3, y - 31 * up[axis] + 4);
    });
  }
}
