// One chart: the lines of a series in each run, drawn on a canvas.

// A thinned series. Each bucket has its least and greatest point and its mean; one with no finite
// value has none of them, and breaks the line.
class Line {
  constructor(run, series) {
    this.run = run;
    this.marks = series.marks;
    this.nonfinite = series.nonfinite;
    let step = 0;
    this.buckets = series.buckets.map(([distance, low, further = 0, high = low, mean = low]) => {
      const lowStep = step + distance;
      step = lowStep + further;
      return { step: (lowStep + step) / 2, lowStep, low, highStep: step, high, mean };
    });
    this.points = this.buckets.flatMap(({ lowStep, low, highStep, high }) => {
      if (low === high) return [[lowStep, low]];
      const pair = [[lowStep, low], [highStep, high]];
      return lowStep <= highStep ? pair : pair.reverse();
    });
    this.ends = [series.first_step, series.last.step, this.points[0][0], this.points.at(-1)[0]];
  }

  // A moving average of the buckets' means, corrected for its start at zero.
  trend(kept) {
    if (this.kept !== kept) {
      let total = 0;
      let weight = 0;
      this.kept = kept;
      this.averages = this.buckets.map(({ step, mean }) => {
        if (mean === undefined) return [step, undefined];
        total = kept * total + (1 - kept) * mean;
        weight = kept * weight + (1 - kept);
        return [step, total / weight];
      });
    }
    return this.averages;
  }
}

// The index of the first of `points` whose step is not below `step`.
function firstFrom(points, step) {
  let [low, high] = [0, points.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (points[middle][0] < step) low = middle + 1;
    else high = middle;
  }
  return low;
}

function nearestIndex(points, step) {
  const after = Math.min(firstFrom(points, step), points.length - 1);
  return after > 0 && step - points[after - 1][0] < points[after][0] - step ? after - 1 : after;
}

// The points from step `low` to `high`, and the next beyond each end.
function around(points, low, high) {
  return points.slice(Math.max(0, firstFrom(points, low) - 1), firstFrom(points, high + 0.25) + 1);
}

// Replaces the pixels that share a column with what `merge` makes of their heights.
function byColumn(pixels, merge) {
  const merged = [];
  for (let start = 0, end = 1; start < pixels.length; start = end++) {
    const [x, y] = pixels[start];
    const joins = (next) => next?.[1] !== undefined && Math.floor(next[0]) === Math.floor(x);
    while (y !== undefined && joins(pixels[end])) end++;
    const heights = pixels.slice(start, end).map((pixel) => pixel[1]);
    merged.push(...(end - start > 1 ? merge(heights) : heights).map((height) => [x, height]));
  }
  return merged;
}

const extremes = (numbers) => [Math.min(...numbers), Math.max(...numbers)];
const average = (numbers) => [numbers.reduce((sum, number) => sum + number) / numbers.length];

const FEW_POINTS = 40; // A line with no more has a dot on each.
const SNAP = 10; // Pixels.

class Chart {
  // `view` is shared by all charts: the zoomed range, the smoothing and the kind of scale.
  constructor(name, lines, canvas, view) {
    Object.assign(this, { name, allLines: lines, canvas, view });
    this.pointer = null; // The step under the pointer.
    this.selection = null; // The pixels between which the pointer is dragging.
  }

  get lines() {
    return this.allLines.filter((line) => line.run.isShown);
  }

  canShow(value) {
    return value !== undefined && (!this.view.logarithmic || value > 0);
  }

  stepRange() {
    return this.view.range ?? extremes(this.lines.flatMap((line) => line.ends));
  }

  valueRange(firstStep, lastStep) {
    let [low, high] = [Infinity, -Infinity];
    for (const line of this.lines) {
      const trend = this.view.smoothing ? line.trend(this.view.smoothing) : [];
      const near = around(line.points, firstStep, lastStep);
      const isWithin = ([step]) => step >= firstStep && step <= lastStep;
      const within = near.filter(isWithin);
      // Of a sparse line, what crosses the range comes from points outside it.
      const shown = within.length < 2 && near.length > 1 ? near : within;
      for (const [, value] of shown.concat(trend.filter(isWithin))) {
        if (this.canShow(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
      }
    }
    return [low, high];
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    const pen = this.canvas.getContext("2d");
    const style = getComputedStyle(this.canvas);
    this.color = (name) => style.getPropertyValue(`--${name}`);
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "11px system-ui, sans-serif", lineJoin: "round", lineCap: "round" });

    const [firstStep, lastStep] = this.stepRange();
    const [low, high] = this.valueRange(firstStep, lastStep);
    this.y = new Scale(low, high, height - 30, 14, this.view.logarithmic);
    const valueTicks = low <= high ? this.y.ticks(45) : [];
    const margin = Math.max(28, ...valueTicks.map(([, label]) => pen.measureText(label).width));
    this.x = new Scale(firstStep, lastStep, margin + 12, width - 14);
    const steps = `steps ${formatStep(firstStep)} to ${formatStep(lastStep)}`;
    const values = low <= high ? `values ${formatValue(low)} to ${formatValue(high)}` : "no values";
    this.canvas.setAttribute("aria-label", `${this.name}: ${steps}, ${values}`);

    if (this.lines.length) this.drawAxes(pen, valueTicks);
    if (low <= high) {
      this.drawLines(pen);
    } else {
      Object.assign(pen, { fillStyle: this.color("muted"), textAlign: "center" });
      pen.fillText("No values to show", width / 2, height / 2 - 10);
    }
    this.drawMarks(pen);
    this.drawPointer(pen);
  }

  // A gap in `points` is a pair without a value. A point on its own shows as a dot.
  stroke(pen, points, color, width, opacity = 1) {
    Object.assign(pen, { strokeStyle: color, lineWidth: width, globalAlpha: opacity });
    pen.beginPath();
    let joined = false;
    for (const [x, y] of points) {
      if (y !== undefined && !joined) pen.moveTo(x - 0.01, y);
      if (y !== undefined) pen.lineTo(x, y);
      joined = y !== undefined;
    }
    pen.stroke();
    pen.globalAlpha = 1;
  }

  drawAxes(pen, valueTicks) {
    const { x, y } = this;
    pen.fillStyle = this.color("muted");
    Object.assign(pen, { textAlign: "right", textBaseline: "middle" });
    for (const [value, label] of valueTicks) {
      const level = Math.round(y.pixel(value)) + 0.5;
      this.stroke(pen, [[x.start, level], [x.end, level]], this.color("rule"), 1);
      pen.fillText(label, x.start - 10, level);
    }
    const base = y.start + 8.5;
    this.stroke(pen, [[x.start, base], [x.end, base]], this.color("muted"), 1, 0.5);
    pen.textAlign = "center";
    for (const [step, label] of x.ticks(80, 1)) {
      const across = Math.round(x.pixel(step)) + 0.5;
      const rightmost = this.canvas.clientWidth - pen.measureText(label).width / 2;
      this.stroke(pen, [[across, base], [across, base + 3]], this.color("muted"), 1, 0.5);
      pen.fillText(label, Math.min(across, rightmost), base + 13);
    }
  }

  pixels(points) {
    return around(points, this.x.low, this.x.high).map(([step, value]) => [
      this.x.pixel(step),
      this.canShow(value) ? this.y.pixel(value) : undefined,
    ]);
  }

  // A line's extremes are drawn faintly, behind its mean at each pixel.
  drawLines(pen) {
    const { x, y, view } = this;
    pen.save();
    pen.beginPath();
    pen.rect(x.start - 4, y.end - 6, x.end - x.start + 8, y.start - y.end + 12);
    pen.clip();
    const opacityOf = (line) => (view.focus && view.focus !== line.run ? 0.15 : 1);
    for (const line of this.lines) {
      const outline = byColumn(this.pixels(line.points), extremes);
      this.stroke(pen, outline, line.run.color, 1.25, 0.28 * opacityOf(line));
    }
    for (const line of this.lines) {
      const trend = byColumn(this.pixels(line.trend(view.smoothing)), average);
      const opacity = opacityOf(line);
      this.stroke(pen, trend, line.run.color, 1.6, opacity);
      if (trend.length <= FEW_POINTS) {
        this.stroke(pen, trend.flatMap((point) => [point, []]), line.run.color, 4.5, opacity);
      }
    }
    pen.restore();
  }

  drawMarks(pen) {
    const base = this.y.start + 8.5;
    for (const { marks } of this.lines) {
      let previous = -Infinity;
      for (const step of marks.filter((step) => step >= this.x.low && step <= this.x.high)) {
        const x = this.x.pixel(step);
        if (x - previous < 9) continue;
        for (const slant of [3, -3]) {
          this.stroke(pen, [[x - slant, base - 3], [x + slant, base + 3]], this.color("bad"), 1.75);
        }
        previous = x;
      }
    }
  }

  drawPointer(pen) {
    const { x, y } = this;
    if (this.selection) {
      Object.assign(pen, { fillStyle: this.color("accent"), globalAlpha: 0.15 });
      const [from, to] = this.selection;
      pen.fillRect(from, y.end - 6, to - from, y.start - y.end + 14);
      pen.globalAlpha = 1;
    } else if (this.pointer !== null) {
      const across = x.pixel(this.pointer);
      this.stroke(pen, [[across, y.end - 6], [across, y.start + 8]], this.color("muted"), 1, 0.6);
      for (const { run, step, value } of this.readings()) {
        if (!this.canShow(value) || step < x.low || step > x.high) continue;
        this.stroke(pen, [[x.pixel(step), y.pixel(value)]], this.color("card"), 11);
        this.stroke(pen, [[x.pixel(step), y.pixel(value)]], run.color, 7);
      }
    }
  }

  // The step of a point that the pointer all but touches, so that a spike is easy to hit.
  snappedStep(across, down) {
    let [best, least] = [this.x.value(across), SNAP];
    const [from, to] = [this.x.value(across - SNAP), this.x.value(across + SNAP)];
    for (const [step, value] of this.lines.flatMap(({ points }) => around(points, from, to))) {
      const distance = Math.hypot(this.x.pixel(step) - across, this.y.pixel(value) - down);
      if (distance < least) [best, least] = [step, distance];
    }
    return best;
  }

  // Each line's point nearest to the pointer.
  readings() {
    return this.lines.map((line) => {
      const best = line.points[nearestIndex(line.points, this.pointer)];
      const trend = line.trend(this.view.smoothing);
      const smoothed = trend[nearestIndex(trend, best[0])][1];
      return { run: line.run, step: best[0], value: best[1], smoothed };
    });
  }
}
