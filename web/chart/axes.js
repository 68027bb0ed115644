// The frame of a chart: its scales, grid and labels.

const AXIS_TITLES = { step: "Step", epoch: "Epoch", time: "Wall time", elapsed: "Elapsed time" };

const axisTitle = (axis) => AXIS_TITLES[axis] ?? axis.slice("series:".length);
const isWholeAxis = (axis) => axis === "step" || axis === "epoch";

function formatPlace(place, axis) {
  if (axis === "time") return formatTime(place);
  return axis === "elapsed" ? formatDuration(place) : formatValue(place);
}

class Frame {
  // `xs` and `ys` are ranges. `right` is the room beside the plot, in pixels.
  constructor(pen, axis, xs, ys, { logarithmic = false, right = 14 } = {}) {
    this.axis = axis;
    this.y = new Scale(...ys, pen.height - 30, 16, logarithmic);
    this.yTicks = ys[0] <= ys[1] ? this.y.ticks(42) : [];
    const margin = Math.max(24, ...this.yTicks.map(([, label]) => textWidth(label)));
    this.x = new Scale(...xs, margin + 12, pen.width - right);
    [this.top, this.bottom] = [this.y.end - 8, this.y.start + 8.5];
    this.box = [
      this.x.start - 4,
      this.top - 3,
      this.x.end - this.x.start + 8,
      this.bottom - this.top + 3,
    ];
  }

  // Every so many of the round places, so that their labels do not touch.
  xTicks() {
    const ticks = this.roundPlaces();
    if (ticks.length < 2) return ticks;
    const apart = this.x.pixel(ticks[1][0]) - this.x.pixel(ticks[0][0]);
    const widths = ticks.map(([, label]) => textWidth(label));
    const needed = Math.max(...widths.slice(1).map((width, at) => (width + widths[at]) / 2 + 8));
    const stride = Math.max(1, Math.ceil(needed / apart));
    return ticks.filter((_, at) => at % stride === 0);
  }

  roundPlaces() {
    const { x, axis } = this;
    if (axis === "time" || axis === "elapsed") return x.timeTicks(85, axis === "time");
    return x.ticks(x.high >= 1e6 && x.high - x.low < x.high / 10 ? 110 : 80, +isWholeAxis(axis));
  }

  paint(pen) {
    const { x, y, top, bottom } = this;
    const [faint, rule] = [themeColor("muted"), themeColor("rule")];
    for (const [value, label] of this.yTicks) {
      const level = Math.round(y.pixel(value)) + 0.5;
      pen.line([x.start, level, x.end, level], rule, 1);
      pen.text(label, x.start - 9, level, faint, "end");
    }
    for (const [place, label] of this.xTicks()) {
      const across = Math.round(x.pixel(place)) + 0.5;
      pen.line([across, top, across, bottom + 3], rule, 1, 0.6);
      pen.text(
        label,
        Math.min(across, pen.width - textWidth(label) / 2),
        bottom + 13,
        faint,
        "middle",
      );
    }
    pen.line([x.start, bottom, x.end, bottom], faint, 1, 0.5);
  }
}
