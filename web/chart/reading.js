// Reading a chart's values at the cursor, and the tooltip that lists them.

const SNAP = 10; // Pixels.
const MOST_READINGS = 12;
const MOST_EVENTS = 4;

// The place of a point that the pointer all but touches, so that a spike or a NaN is easy to hit.
function snappedPlace(plot, across, down) {
  const { x, top, bottom } = plot.frame;
  let [best, least] = [x.value(across), SNAP];
  for (const line of plot.lines) {
    const [start, end] = indexesWithin(line.x, x.value(across - SNAP), x.value(across + SNAP));
    for (let at = start; at < end; at++) {
      const level = Number.isFinite(line.y[at]) ? plot.level(line.y[at]) : bottom;
      const distance = Math.hypot(x.pixel(line.x[at]) - across, Math.max(top, level) - down);
      if (distance < least) [best, least] = [line.x[at], distance];
    }
  }
  return best;
}

// Each line's point nearest to the place, those nearest to the pointer first. A line that ended
// well before the place, or starts after it, is read only if no other is there.
function readingsAt(plot, place, down) {
  const { x } = plot.frame;
  const all = plot.lines.map((line) => {
    const at = nearestIndex(line.x, place);
    const gap = Math.max(
      0,
      x.pixel(line.x[0]) - x.pixel(place),
      x.pixel(place) - x.pixel(line.x.at(-1)),
    );
    const rise = Math.min(
      ...[line.y, line.trend].map((values) => Math.abs(plot.level(values[at]) - down)),
    );
    return { line, at, gap, distance: gap + (rise || 0) };
  });
  const present = all.filter(({ gap }) => gap <= SNAP);
  return (present.length ? present : all).sort((a, b) => a.distance - b.distance);
}

function valueCell(value, digits) {
  return element(Number.isFinite(value) ? "b" : "b.bad", {}, formatValue(value, digits));
}

function readingRow({ line, at }, axis, isNearest) {
  const cells = [[swatch(line.color), line.label]];
  if (axis !== "step" || line.role === "mean") cells.push(muted(formatPlace(line.x[at], axis)));
  if (line.role === "mean") {
    const band = `${formatValue(line.low[at], 4)} to ${formatValue(line.high[at], 4)}`;
    cells.push(valueCell(line.y[at]), band, muted(formatStep(line.members[at])));
  } else {
    cells.push(muted(formatStep(line.step[at])), valueCell(line.y[at]));
    if (line.smoothed) cells.push(formatValue(line.smoothed[at], 5));
  }
  return Object.assign(tableRow("td", cells), { className: isNearest ? "nearest" : "" });
}

function readingsTable(readings, axis) {
  const [{ line: first }] = readings;
  const titles =
    first.role === "mean"
      ? ["Group", axisTitle(axis), "Mean", "Range", "Runs"]
      : ["Run", axis !== "step" && axisTitle(axis), "Step", "Value", first.smoothed && "Smoothed"];
  const height = ({ line, at }) => (Number.isNaN(line.y[at]) ? Infinity : line.y[at]);
  const shown = readings.slice(0, MOST_READINGS).sort((a, b) => height(b) - height(a) || 0);
  const rows = shown.map((one) => readingRow(one, axis, one.line === first && readings.length > 1));
  return element("table", {}, tableRow("th", titles.filter(Boolean)), rows);
}

// `at` is the cursor's place in the window.
function showReadings(plot, place, readings, at) {
  const { x, axis } = plot.frame;
  const events = plot.events.filter((event) => Math.abs(x.pixel(event.x) - x.pixel(place)) < 6);
  const more = readings.length - MOST_READINGS;
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(
    readingsTable(readings, axis),
    more > 0 ? element("p.muted", {}, `and ${formatStep(more)} more`) : "",
    ...events
      .slice(0, MOST_EVENTS)
      .map(({ line, kind, step, message }) =>
        element(
          "p",
          {},
          swatch(line.color),
          muted(`${kind} at step ${formatStep(step)}: `),
          message,
        ),
      ),
  );
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const fitsRight = at.x + width + 32 < innerWidth;
  tooltip.style.left = `${Math.max(0, at.x + (fitsRight ? 16 : -16 - width))}px`;
  tooltip.style.top = `${Math.max(0, Math.min(at.y + 16, innerHeight - height - 8))}px`;
}

function hideReadings() {
  byId("tooltip").hidden = true;
}
