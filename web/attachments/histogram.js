// Histograms over time, as a map whose shade is the share of the values at each level. Beside it,
// on the same axis, is the histogram of the slider's step.

const HISTOGRAM_COLUMNS = 64;
const LEVEL_PIXELS = 3;
const PROFILE_PIXELS = 84;
const TRIMMED_SHARE = 0.005;

// The places of at most so many of `count` histograms, most of which stay the same as it grows.
function sampledItems(count) {
  const stride = 2 ** Math.max(0, Math.ceil(Math.log2(count / HISTOGRAM_COLUMNS)));
  return Array.from({ length: Math.ceil(count / stride) }, (_, at) => at * stride).concat(
    count - 1,
  );
}

function histogramRange({ edges, counts, count, min, max }) {
  if (!view.trim) return [Number(min), Number(max)];
  let below = 0;
  const totals = counts.map((one) => (below += one));
  const [first, last] = [TRIMMED_SHARE, 1 - TRIMMED_SHARE].map((share) =>
    firstFrom(totals, share * count),
  );
  return [Number(edges[first]), Number(edges[Math.min(last + 1, counts.length)])];
}

function histogramsRange(histograms) {
  const ends = histograms
    .filter((one) => one.counts.length)
    .flatMap(histogramRange)
    .filter(Number.isFinite);
  return ends.reduce(
    ([low, high], end) => [Math.min(low, end), Math.max(high, end)],
    [Infinity, -Infinity],
  );
}

// The counts at each level from the bottom, as shares of the fullest. A bucket is spread evenly.
function levelShares({ edges, counts }, y) {
  const levels = new Float64Array(Math.ceil((y.start - y.end) / LEVEL_PIXELS) + 1);
  const heights = edges.map((edge) => (y.start - y.pixel(Number(edge))) / LEVEL_PIXELS + 0.5);
  counts.forEach((count, at) => {
    const [low, high] = [heights[at], heights[at + 1]];
    for (
      let level = Math.max(0, Math.floor(low));
      level <= high && level < levels.length;
      level++
    ) {
      const part =
        high > low ? (Math.min(high, level + 1) - Math.max(low, level)) / (high - low) : 1;
      levels[level] += count * part;
    }
  });
  const fullest = Math.max(...levels);
  return levels.map((level) => level / fullest || 0);
}

function describeHistogram({ count, nonfinite, min, max, sum }) {
  const [mean, least, most] = [sum / count, +min, +max].map((value) => formatValue(value, 4));
  const middle = Number.isNaN(+sum) ? "" : `, mean ${mean}`; // Some formats keep no sum.
  return [
    muted(counted(count, "value") + (count ? `${middle}, from ${least} to ${most}` : "")),
    nonfinite > 0 && element("span.bad", {}, ` × ${formatStep(nonfinite)} not finite`),
  ];
}

// `history` is in order of step, and `range` is shared by the runs side by side. Gives the frame.
function paintHistograms(canvas, history, chosen, range, color) {
  const pen = new CanvasPen(canvas);
  const steps = [history[0].step, history.at(-1).step];
  const frame = new Frame(pen, "step", steps, range, { right: PROFILE_PIXELS + 14 });
  const { x, y, top, bottom } = frame;
  const paintLevels = (histogram, paint) =>
    levelShares(histogram, y).forEach((share, level) => {
      if (share) paint(share, y.start - (level + 0.5) * LEVEL_PIXELS + 0.5);
    });
  const bar = (left, right, level) => boxPath(left, level, right, level + LEVEL_PIXELS);
  const between = (a, b) => Math.round(x.pixel((a.step + b.step) / 2));
  frame.paint(pen);
  history.forEach((histogram, at) => {
    const left = at ? between(history[at - 1], histogram) : Math.round(x.start);
    const right = history[at + 1] ? between(histogram, history[at + 1]) : Math.round(x.end);
    paintLevels(histogram, (share, level) =>
      pen.area(bar(left, right, level), color, 0.08 + 0.92 * share ** 0.7),
    );
    if (histogram.nonfinite)
      pen.text("×", x.pixel(histogram.step), bottom, themeColor("bad"), "middle");
  });
  if (chosen) {
    const [across, base] = [Math.round(x.pixel(chosen.step)) + 0.5, Math.round(x.end) + 12];
    pen.line([across, top, across, bottom], themeColor("ink"), 1, 0.7);
    paintLevels(chosen, (share, level) =>
      pen.area(bar(base, base + Math.max(1, share * PROFILE_PIXELS), level), color, 0.8),
    );
    pen.text("this step", base + PROFILE_PIXELS / 2, bottom + 13, themeColor("muted"), "middle");
  }
  return frame;
}
