// The lines of a chart, from an answer of curves. A line's `y` are logged points, and its `trend`
// is what the strong stroke follows: their means where they crowd, or their moving average.

// Of a column's least and greatest point, only the later one has the column's count.
const sharesColumnWithNext = (counts, values, at) =>
  at > 0 && counts?.[at] === 0 && Number.isFinite(values[at]) && Number.isFinite(values[at + 1]);

// TensorBoard's moving average, corrected for its start at zero. A mean stands for `counts` points.
function movingAverage(means, counts, kept) {
  let [total, weight] = [0, 0];
  const averages = means.map((mean, at) => {
    if (!Number.isFinite(mean)) return mean;
    const rest = kept ** (counts?.[at] ?? 1);
    total = rest * total + (1 - rest) * mean;
    weight = rest * weight + (1 - rest);
    return weight ? total / weight : mean;
  });
  return averages.map((average, at) =>
    sharesColumnWithNext(counts, means, at) ? averages[at + 1] : average,
  );
}

function makeLine(points, smoothing, traits) {
  const { x, step = x, n } = points;
  const y = Float64Array.from(points.y);
  const means = y.map((value, at) =>
    Number.isFinite(value) ? (points.mean?.[at] ?? value) : value,
  );
  const line = { x, y, step, n, trend: means, ...traits };
  if (!smoothing) return line;
  // The kept points are extremes, so a short average at them would still swing between the two.
  const crowd = n ? n.reduce((sum, count) => sum + count, 0) / n.length : 1;
  const exact = points.smooth && Float64Array.from(points.smooth);
  line.trend =
    exact && (crowd <= 1 || smoothing ** crowd > 0.8) ? exact : movingAverage(means, n, smoothing);
  line.smoothed = exact ?? line.trend;
  return line;
}

function runLines(run, curve) {
  const line = (points, role, label, more) =>
    makeLine(points, view.smooth, { role, label, runs: [run], color: run.color, ...more });
  const hidden = (view.superseded && curve.superseded) || [];
  const parents = (view.parents && curve.parents) || [];
  return [
    ...hidden.map((points) => line(points, "superseded", `${run.name} (superseded)`)),
    ...parents.map((points) =>
      line(points, "parent", `${board.runs.get(points.run)?.name ?? "?"} (before ${run.name})`),
    ),
    line(curve, "run", run.name, { events: view.events ? curve.events : [] }),
  ];
}

function groupLine(group) {
  const runs = group.runs.flatMap((id) => board.runs.get(id) ?? []);
  const [low, high] = [group.low, group.high].map((values) => Float64Array.from(values));
  const traits = { role: "mean", label: group.label, color: groupColor(group.label) };
  return makeLine({ x: group.x, y: group.y }, 0, { ...traits, runs, low, high, members: group.n });
}

function linesOf({ curves, groups }) {
  const byRun = new Map(curves?.map((curve) => [curve.run, curve]));
  const drawn = choice.drawn.filter((run) => byRun.has(run.id));
  const lines = [
    ...drawn.flatMap((run) => runLines(run, byRun.get(run.id))),
    ...(groups ?? []).map(groupLine),
  ];
  return lines.filter((line) => line.x.length);
}

// The index of the first of the rising `places` that is not below `place`.
function firstFrom(places, place) {
  let [low, high] = [0, places.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (places[middle] < place) low = middle + 1;
    else high = middle;
  }
  return low;
}

function nearestIndex(places, place) {
  const after = Math.min(firstFrom(places, place), places.length - 1);
  return after > 0 && place - places[after - 1] < places[after] - place ? after - 1 : after;
}

// The indexes from `low` to `high`, as a start and an end, with `extra` more at each side.
function indexesWithin(places, low, high, extra = 0) {
  let end = firstFrom(places, high);
  while (places[end] === high) end++;
  return [Math.max(0, firstFrom(places, low) - extra), Math.min(places.length, end + extra)];
}
