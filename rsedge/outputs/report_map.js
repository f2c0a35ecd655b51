// The report's map. Its x runs east and its y south, in metres, or both in the first frame's pixels.
const MAP_COLOURS = { flight: "#ff5a4f", covered: "#8fd0ff", zone: "#ffffff", line: "#ffe800" };

// The greatest of 1, 2 and 5 times a power of ten that is at most `value`.
function roundDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([5, 2].find((step) => step * power <= value) ?? 1);
}

class SurveyMap {
  constructor(canvas, report, onChoose) {
    Object.assign(this, { canvas, report, onChoose, finds: [], chosen: null, ground: new Image() });
    this.ground.onload = () => this.draw();
    if (report.mosaic) this.ground.src = report.mosaic.image;
    new ResizeObserver(() => this.fit()).observe(canvas);
    this.listen();
  }

  show(finds) {
    this.finds = finds.filter((find) => find.place?.[0] != null);
    this.choose(null);
  }

  choose(find, { centre = false } = {}) {
    this.chosen = find;
    if (centre) Object.assign(this, { middle: [...find.place], scale: Math.max(this.scale, 3 * this.fitScale) });
    this.onChoose(find);
    this.draw();
  }

  fit() {
    const { covered, flight } = this.report;
    const points = [...covered.flat(), ...flight.flat(), ...this.finds.map((find) => find.place)];
    const [low, high] = [Math.min, Math.max].map((pick) => points.reduce((a, b) => [pick(a[0], b[0]), pick(a[1], b[1])]));
    this.middle = [(low[0] + high[0]) / 2, (low[1] + high[1]) / 2];
    this.scale = this.fitScale = 0.94 * Math.min(...this.size().map((side, axis) => side / (high[axis] - low[axis] || 1)));
    this.draw();
  }

  size() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  toScreen(point) {
    return this.size().map((side, axis) => side / 2 + (point[axis] - this.middle[axis]) * this.scale);
  }

  zoom(factor, at = this.size().map((side) => side / 2)) {
    const scale = Math.max(this.scale * factor, this.fitScale / 8);
    this.middle = this.size().map((side, axis) => this.middle[axis] + (at[axis] - side / 2) * (1 / this.scale - 1 / scale));
    this.scale = scale;
    this.draw();
  }

  listen() {
    const { canvas } = this;
    const pointers = new Map();
    let travel = 0;
    canvas.onpointerdown = (event) => {
      pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
      canvas.setPointerCapture(event.pointerId);
      travel = 0;
    };
    canvas.onpointermove = (event) => {
      const [before, now] = [pointers.get(event.pointerId), [event.offsetX, event.offsetY]];
      if (!before) return;
      const other = [...pointers.values()].find((each) => each !== before);
      const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) || 1;
      pointers.set(event.pointerId, now);
      travel += distance(now, before);
      if (other) return this.zoom(distance(now, other) / distance(before, other), other);
      this.middle = this.middle.map((value, axis) => value - (now[axis] - before[axis]) / this.scale);
      this.draw();
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
    canvas.onclick = (event) => travel < 6 && this.choose(this.nearest(event.offsetX, event.offsetY));
    canvas.ondblclick = (event) => this.zoom(2, [event.offsetX, event.offsetY]);
    canvas.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // a plain wheel scrolls the page
      event.preventDefault();
      this.zoom(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 100), [event.offsetX, event.offsetY]);
    };
  }

  nearest(x, y) {
    let [best, reach] = [null, 18];
    for (const find of this.finds) {
      const [u, v] = this.toScreen(find.place);
      if (Math.hypot(u - x, v - y) < reach) [best, reach] = [find, Math.hypot(u - x, v - y)];
    }
    return best;
  }

  draw() {
    if (!this.scale) return;
    const { canvas, report } = this;
    const [width, height] = this.size();
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    canvas.style.touchAction = this.scale > 1.01 * this.fitScale ? "none" : "";
    this.pen = Object.assign(canvas.getContext("2d"), { font: "600 13px system-ui, sans-serif", lineJoin: "round" });
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    const place = (point) => [width / 2 + (point[0] - this.middle[0]) * this.scale, height / 2 + (point[1] - this.middle[1]) * this.scale];
    const placed = (paths) => paths.map((path) => path.map(place));
    if (this.ground.naturalWidth) {
      const [x, y, across, down] = report.mosaic.bounds;
      this.pen.globalAlpha = this.radius() < 4 ? 0.6 : 0.9; // so that small points stand out
      this.pen.drawImage(this.ground, ...place([x, y]), across * this.scale, down * this.scale);
      this.pen.globalAlpha = 1;
    }
    this.stroke(placed(report.covered), MAP_COLOURS.covered, 1.5);
    for (const find of this.finds) {
      if (find.path?.length) this.stroke(placed([find.path]), `rgb(${report.colours[find.class]})`, find === this.chosen ? 3 : 1);
    }
    this.drawFinds(place);
    this.stroke(placed(report.flight), MAP_COLOURS.flight, 2.5);
    for (const [[x, y]] of placed(report.flight)) {
      this.stroke([[[x - 6, y - 6], [x + 6, y + 6]], [[x - 6, y + 6], [x + 6, y - 6]]], MAP_COLOURS.flight, 3);
    }
    for (const mark of report.marks) this.drawMark(mark, placed(mark.segments.map((ends) => [ends.slice(0, 2), ends.slice(2)])));
    if (this.chosen) this.dot(place(this.chosen.place), 13, "transparent", "#fff", 3);
    if (report.origin) this.drawScale(height);
  }

  radius() {
    const room = Math.sqrt((this.canvas.clientWidth * this.canvas.clientHeight) / (this.finds.length || 1));
    return Math.max(1.5, Math.min(6, (room * this.scale) / this.fitScale / 11));
  }

  drawFinds(place) {
    const radius = this.radius();
    for (const find of this.finds) {
      this.dot(place(find.place), radius, `rgb(${this.report.colours[find.class]})`, "#000", radius / 4);
    }
  }

  drawMark({ name, is_line: isLine }, segments) {
    if (!segments.length) return;
    const [[x1, y1], [x2, y2]] = segments[Math.floor(segments.length / 2)];
    const [x, y, length] = [(x1 + x2) / 2, (y1 + y2) / 2, Math.hypot(x2 - x1, y2 - y1) || 1];
    const at = (forward, along) => [x + ((y2 - y1) * forward + (x2 - x1) * along) / length, y + ((x1 - x2) * forward + (y2 - y1) * along) / length];
    const arrow = isLine ? [[at(0, 0), at(24, 0)], [at(16, 6), at(24, 0), at(16, -6)]] : [];
    this.stroke([...segments, ...arrow], MAP_COLOURS[isLine ? "line" : "zone"], 2);
    const [left, top] = isLine ? segments[0][0] : segments.flat().reduce((a, b) => (a[0] + a[1] < b[0] + b[1] ? a : b));
    if (this.report.marks.length <= 30 || length > 40) this.label(name, left + 6, top + 17);
  }

  drawScale(height) {
    const metres = roundDown(120 / this.scale);
    const [end, y] = [14 + metres * this.scale, height - 14];
    this.stroke([[[14, y - 6], [14, y], [end, y], [end, y - 6]]], "#fff", 2);
    this.label(`${metres >= 1000 ? `${metres / 1000} km` : `${+metres.toPrecision(1)} m`}    ↑ N`, 20, y - 8);
  }

  stroke(paths, colour, width) {
    const { pen } = this;
    pen.beginPath();
    for (const path of paths) path.forEach((point, index) => (index ? pen.lineTo(...point) : pen.moveTo(...point)));
    Object.assign(pen, { strokeStyle: "#000a", lineWidth: width + 1.5 }).stroke();
    Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke();
  }

  dot([x, y], radius, fillStyle, strokeStyle, lineWidth = 2) {
    const pen = Object.assign(this.pen, { fillStyle, strokeStyle, lineWidth });
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
  }

  label(text, x, y) {
    Object.assign(this.pen, { strokeStyle: "#000", lineWidth: 4 }).strokeText(text, x, y);
    Object.assign(this.pen, { fillStyle: "#fff" }).fillText(text, x, y);
  }
}
