// The pointer and the keys on a chart. What follows them is painted on a canvas above the chart's,
// so that a thousand lines are not painted again at every move.

const LEAST_DRAG = 6; // Pixels. Less is a click.
const CHART_KEYS =
  "Arrows read the points, + and - zoom, Shift with an arrow pans, and 0 goes back.";

let pointedRun = null; // In the table.

function zoomTo(from, to) {
  if (isWholeAxis(view.x)) [from, to] = [Math.floor(from), Math.ceil(to)];
  if (from < to && Number.isFinite(to - from)) changeView({ from, to });
}

class Cursor {
  plot = null;
  place = null; // On the x axis.
  down = null; // The pointer's height, or null for the keyboard.
  dragStart = null;
  selection = null; // The pixels between which the pointer is dragging.

  constructor(canvas) {
    this.canvas = canvas;
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      this.dragStart = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
      this.move(event);
    };
    canvas.onpointermove = (event) => this.move(event);
    canvas.onpointerup = () => this.release();
    canvas.onpointerleave = canvas.onpointercancel = canvas.onblur = () => this.leave();
    canvas.ondblclick = () => changeView(WHOLE_RANGE);
    canvas.onkeydown = (event) => {
      const isPlain = !event.ctrlKey && !event.metaKey && !event.altKey;
      if (isPlain && this.plot && this.press(event)) event.preventDefault();
    };
  }

  move({ offsetX, offsetY }) {
    if (!this.plot) return;
    const isDrag = this.dragStart !== null && Math.abs(offsetX - this.dragStart) >= LEAST_DRAG;
    this.selection = isDrag ? [this.dragStart, offsetX].sort((a, b) => a - b) : null;
    [this.place, this.down] = [snappedPlace(this.plot, offsetX, offsetY), offsetY];
    this.paint();
  }

  release() {
    const { selection, plot } = this;
    this.dragStart = null;
    if (!selection || !plot) return;
    zoomTo(...selection.map((pixel) => plot.frame.x.value(pixel)));
    this.leave();
  }

  leave() {
    if (this.place !== null) hideReadings();
    this.dragStart = this.selection = this.place = null;
    this.paint();
  }

  // The places of the points in range, over all lines.
  places() {
    const { low, high } = this.plot.frame.x;
    const all = this.plot.lines.flatMap(({ x }) => x.slice(...indexesWithin(x, low, high)));
    return Float64Array.from(new Set(all)).sort();
  }

  // False for a key that means nothing here.
  press({ key, shiftKey }) {
    const [low, high] = isZoomed()
      ? [view.from, view.to]
      : [this.plot.frame.x.low, this.plot.frame.x.high];
    const centre = this.place ?? (low + high) / 2;
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const stride = direction ?? { PageUp: -25, PageDown: 25, Home: -Infinity, End: Infinity }[key];
    const factor = { "+": 0.5, "=": 0.5, "-": 2 }[key];
    if (direction && shiftKey) {
      const shift =
        direction * (isWholeAxis(view.x) ? Math.ceil((high - low) / 4) : (high - low) / 4);
      zoomTo(low + shift, high + shift);
    } else if (stride) {
      const places = this.places();
      const at =
        this.place === null ? (stride > 0 ? -1 : places.length) : nearestIndex(places, this.place);
      [this.place, this.down] = [
        places[Math.max(0, Math.min(places.length - 1, at + stride))] ?? null,
        null,
      ];
      this.paint();
    } else if (factor) {
      zoomTo(centre - (centre - low) * factor, centre + (high - centre) * factor);
    } else if (key === "0") {
      changeView(WHOLE_RANGE);
    } else if (key === "Escape") {
      this.leave();
    } else {
      return false;
    }
    return true;
  }

  paint() {
    const { plot, canvas } = this;
    const pointed = plot?.lines.filter((line) => line.runs.includes(pointedRun)) ?? [];
    if (!plot || (this.place === null && !pointed.length)) {
      if (this.place !== null) hideReadings();
      canvas.width = 0;
      return;
    }
    const pen = new CanvasPen(canvas);
    const { x, top, bottom } = plot.frame;
    if (this.selection) {
      pen.area(
        boxPath(this.selection[0], top, this.selection[1], bottom),
        themeColor("accent"),
        0.15,
      );
      hideReadings();
    } else if (this.place === null) {
      this.bringOut(pen, pointed);
    } else {
      const across = x.pixel(this.place);
      const readings = readingsAt(plot, this.place, this.down ?? top);
      if (plot.lines.length > MOST_READINGS) this.bringOut(pen, [readings[0].line]);
      pen.line([across, top, across, bottom], themeColor("muted"), 1, 0.6);
      pen.within(plot.frame.box, () => this.paintDots(pen, readings.slice(0, MOST_READINGS)));
      const corner = canvas.getBoundingClientRect();
      showReadings(plot, this.place, readings, {
        x: corner.x + across,
        y: corner.y + (this.down ?? top),
      });
    }
  }

  bringOut(pen, lines) {
    const { plot } = this;
    pen.within(plot.frame.box, () => {
      pen.area(boxPath(0, 0, pen.width, plot.frame.bottom - 4), themeColor("card"), 0.7);
      for (const line of lines) plot.paintTrend(pen, line, plot.trendPath(line), 2.25);
    });
  }

  paintDots(pen, readings) {
    for (const { line, at } of readings) {
      const dot = [this.plot.frame.x.pixel(line.x[at]), this.plot.level(line.y[at])];
      pen.line(dot, themeColor("card"), 10);
      pen.line(dot, line.color, 7);
    }
  }
}
