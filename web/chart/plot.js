// Lines placed in a frame, and painted.

const FEW_POINTS = 40; // A line with no more has a dot on each.
const MANY_LINES = 24; // More are drawn thin.
const CROWD = 100; // More would hide each other, so of their logged points only spikes are drawn.
const FAR = 1e5; // Pixels. A canvas loses lines that go much further out.

const canShow = (value) => Number.isFinite(value) && (!view.log || value > 0);

function placeRange(lines) {
  if (isZoomed()) return [view.from, view.to];
  return lines.reduce(
    ([low, high], { x }) => [Math.min(low, x[0]), Math.max(high, x.at(-1))],
    [Infinity, -Infinity],
  );
}

function valueRange(lines, [from, to]) {
  let [low, high] = [Infinity, -Infinity];
  const trends = [];
  for (const line of lines) {
    let [start, end] = indexesWithin(line.x, from, to);
    // Of a sparse line, what crosses the range comes from points outside it.
    const crosses = line.x[0] < to && line.x.at(-1) > from;
    if (end - start < 2 && crosses) [start, end] = indexesWithin(line.x, from, to, 1);
    for (const values of [line.y, line.trend, line.low, line.high]) {
      for (let at = start; values && at < end; at++) {
        if (!canShow(values[at])) continue;
        low = Math.min(low, values[at]);
        high = Math.max(high, values[at]);
        if (view.trim && values === line.trend) trends.push(values[at]);
      }
    }
  }
  if (!trends.length) return [low, high];
  const ordered = Float64Array.from(trends).sort();
  const cut = Math.floor(0.05 * ordered.length);
  const [least, most] = [ordered[cut], ordered.at(-1 - cut)];
  const [below, above] = view.log
    ? [least * (least / most) ** 0.3, most * (most / least) ** 0.3]
    : [least - 0.3 * (most - least), most + 0.3 * (most - least)];
  return least < most ? [Math.max(low, below), Math.min(high, above)] : [low, high];
}

// A band's edge, in which each level is the `inner` of itself and the median of the five around it.
function withoutPeaks(path, inner) {
  return path.map((level, at) => {
    if (at % 2 === 0) return level;
    const around = [-4, -2, 0, 2, 4].map((offset) => path[at + offset]).filter(Number.isFinite);
    return inner(level, around.sort((a, b) => a - b)[around.length >> 1]);
  });
}

class Plot {
  constructor(pen, lines, axis) {
    const places = placeRange(lines);
    this.lines = lines;
    this.frame = new Frame(pen, axis, places, valueRange(lines, places), { logarithmic: view.log });
    this.hasValues = this.frame.y.low <= this.frame.y.high;
    const isWithin = (event) => event.x >= places[0] && event.x <= places[1];
    this.events = lines.flatMap((line) =>
      (line.events ?? []).filter(isWithin).map((event) => ({ ...event, line })),
    );
    // The places of the points that are not finite.
    this.faults = lines
      .filter((line) => line.role !== "superseded")
      .flatMap(({ x, y }) =>
        x.filter(
          (place, at) => !Number.isFinite(y[at]) && place >= places[0] && place <= places[1],
        ),
      );
  }

  describe() {
    const { x, y, axis } = this.frame;
    const places = `${axisTitle(axis)} ${formatPlace(x.low, axis)} to ${formatPlace(x.high, axis)}`;
    const values = this.hasValues
      ? `values ${formatValue(y.low)} to ${formatValue(y.high)}`
      : "no values";
    return `${counted(this.lines.length, "line")}, ${places}, ${values}`;
  }

  level(value) {
    return canShow(value) ? Math.max(-FAR, Math.min(FAR, this.frame.y.pixel(value))) : NaN;
  }

  // A path through the points in range, and the next beyond each end.
  path(line, values) {
    const { x } = this.frame;
    const [start, end] = indexesWithin(line.x, x.low, x.high, 1);
    const path = [];
    for (let at = start; at < end; at++) path.push(x.pixel(line.x[at]), this.level(values[at]));
    return path;
  }

  // The trend's, with one point for those that share a column of the answer, or of pixels.
  trendPath(line) {
    const [first] = indexesWithin(line.x, this.frame.x.low, this.frame.x.high, 1);
    const points = this.path(line, line.trend);
    const joins = (start, end) =>
      end < points.length &&
      !Number.isNaN(points[end + 1] + points[start + 1]) &&
      (Math.floor(points[end]) === Math.floor(points[start]) ||
        (end < points.length - 2 && sharesColumnWithNext(line.n, line.y, first + end / 2 - 1)));
    const path = [];
    for (let start = 0, end = 2; start < points.length; start = end, end += 2) {
      let total = points[start + 1];
      for (; joins(start, end); end += 2) total += points[end + 1];
      path.push((points[start] + points[end - 2]) / 2, total / ((end - start) / 2));
    }
    return path;
  }

  paint(pen) {
    const { frame, lines } = this;
    frame.paint(pen);
    this.paintEvents(pen);
    if (this.hasValues) {
      const width = lines.length > MANY_LINES ? pen.hairline : 1.75;
      pen.within(frame.box, () => {
        const trends = lines.map((line) => this.trendPath(line));
        lines.forEach((line, at) => this.paintSpread(pen, line, trends[at]));
        lines.forEach((line, at) => this.paintTrend(pen, line, trends[at], width));
      });
    } else {
      const reason = view.log ? "No values above zero" : "No finite values";
      pen.text(reason, pen.width / 2, pen.height / 2 - 10, themeColor("muted"), "middle");
    }
    this.paintFaults(pen);
  }

  // What lies behind the trend: a group's band, or the logged points.
  paintSpread(pen, line, trend) {
    if (line.role === "mean") return this.paintBand(pen, line);
    const points = this.path(line, line.y);
    if (points.every((pixel, at) => Object.is(pixel, trend[at]))) return;
    const strength = line.role === "run" && this.lines.length <= 3 ? 0.3 : 0.15;
    if (this.lines.length <= CROWD) pen.line(points, line.color, pen.hairline, strength);
    if (line.role !== "parent") this.paintSpikes(pen, line, points, this.path(line, line.trend));
  }

  paintBand(pen, line) {
    const [lows, highs] = [this.path(line, line.low), this.path(line, line.high)];
    const path = [];
    for (let start = 0, end = 0; start < lows.length; start = end += 2) {
      for (; end < lows.length && !Number.isNaN(highs[end + 1]); end += 2)
        path.push(highs[end], highs[end + 1]);
      for (let at = end - 2; at >= start; at -= 2) {
        path.push(lows[at], Number.isNaN(lows[at + 1]) ? this.frame.bottom : lows[at + 1]);
      }
      path.push(0, NaN);
    }
    pen.area(path, line.color, 0.18);
    if (line.x.length <= FEW_POINTS) return;
    // A spike in one run is too thin to show as part of the band.
    this.paintSpikes(pen, line, highs, withoutPeaks(highs, Math.max));
    this.paintSpikes(pen, line, lows, withoutPeaks(lows, Math.min));
  }

  // A point far outside the usual scatter gets a dot, at the edge if it is beyond it.
  paintSpikes(pen, line, points, trend) {
    const distance = (at) => Math.abs(points[at] - trend[at]) || 0;
    let total = 0;
    for (let at = 1; at < points.length; at += 2) total += Math.min(distance(at), 100);
    const far = Math.max(10, (5 * total) / (points.length / 2));
    const [dots, stems] = [[], []];
    for (let at = 1; at < points.length; at += 2) {
      const level = Math.max(this.frame.top, Math.min(this.frame.bottom - 3, points[at]));
      if (distance(at) > far) dots.push(points[at - 1], level, 0, NaN);
      if (distance(at) > far / 2)
        stems.push(points[at - 1], trend[at], points[at - 1], level, 0, NaN);
    }
    const isFaint = line.role === "superseded";
    if (stems.length) pen.line(stems, line.color, pen.hairline, isFaint ? 0.2 : 0.5);
    if (dots.length) pen.line(dots, line.color, 4, isFaint ? 0.35 : 1);
  }

  paintTrend(pen, line, path, width) {
    const opacity = { superseded: 0.35, parent: 0.7 }[line.role] ?? 1;
    pen.line(path, line.color, width, opacity, line.role === "parent" ? [4, 4] : []);
    const isSparse = line.x.length <= FEW_POINTS && this.lines.length <= MANY_LINES;
    const dots = [];
    for (let at = 1; at < path.length; at += 2) {
      const isAlone = Number.isNaN(path[at - 2] ?? NaN) && Number.isNaN(path[at + 2] ?? NaN);
      if (isSparse || isAlone) dots.push(path[at - 1], path[at], 0, NaN);
    }
    if (dots.length) pen.line(dots, line.color, 4.5, opacity);
  }

  // One mark for the places that are too close together to tell apart.
  apart(items, placeOf) {
    const pixels = items.map((item) => [this.frame.x.pixel(placeOf(item)), item]);
    let previous = -Infinity;
    return pixels.sort(([a], [b]) => a - b).filter(([x]) => x - previous >= 8 && (previous = x));
  }

  paintEvents(pen) {
    const { top, bottom } = this.frame;
    const marks = this.apart(this.events, (event) => event.x);
    for (const [x, { line }] of marks) {
      if (marks.length <= 8) pen.line([x, top, x, bottom], line.color, 1, 0.5, [2, 4]);
      pen.area([x - 4, top - 7, x + 4, top - 7, x, top], line.color);
    }
  }

  paintFaults(pen) {
    const { bottom } = this.frame;
    const crosses = this.apart(this.faults, (place) => place).flatMap(([x]) =>
      [3, -3].flatMap((slant) => [x - slant, bottom - 3, x + slant, bottom + 3, 0, NaN]),
    );
    pen.line(crosses, themeColor("bad"), 1.75);
  }
}
