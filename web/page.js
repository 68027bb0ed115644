// The page around the charts. Text from the runs enters it only as text nodes, never as markup.

const COLORS = [
  "#3b7cf0", "#ee7f1b", "#1fa868", "#cf58c9", "#c9a100",
  "#12a5b0", "#8468ee", "#a67c52", "#ee5f8b", "#7d8b9e",
];
const LEAST_DRAG = 6; // Pixels. Less is a click.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const view = { range: null, smoothing: 0, logarithmic: false, focus: null };
const charts = new Map(); // By canvas.
const onScreen = new Set(); // Only these are drawn, so that thousands of series stay quick.

// Control characters are spelled out, as they are in the terminal.
function spelled(text) {
  return text.replace(/[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, (character) => {
    const code = character.charCodeAt(0).toString(16);
    if (character === "\n") return "\\n";
    return character < "\x80" ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
  });
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.map((child) => (typeof child === "string" ? spelled(child) : child)));
  return made;
}

const muted = (text) => element("span", { className: "muted" }, text);

function runLabel(run) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = run.color;
  return element("span", {}, swatch, run.label);
}

function tableRow(tag, cells) {
  return element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
}

function redraw() {
  for (const chart of onScreen) chart.draw();
}

// ---- Runs and config ----

function runRow(run) {
  const box = element("input", { type: "checkbox", checked: true });
  box.style.accentColor = run.color;
  box.onchange = () => {
    run.isShown = box.checked;
    view.focus = null;
    redraw();
  };
  const row = tableRow("td", [
    element("label", { title: spelled(run.path) }, box, run.label),
    run.status ? element("span", { className: run.status }, run.status) : muted("–"),
    run.step === null ? muted("–") : formatStep(run.step),
    run.duration ?? muted("–"),
    muted(run.source),
  ]);
  row.onpointerenter = row.onpointerleave = (event) => {
    view.focus = event.type === "pointerenter" && run.isShown ? run : null;
    redraw();
  };
  return row;
}

function showRuns() {
  const titles = tableRow("th", ["Run", "Status", "Step", "Duration", "Source"]);
  byId("runs").append(titles, ...report.runs.map(runRow));
  const items = report.runs.flatMap((run) => [
    ...run.notes.map((note) => element("li", {}, runLabel(run), ` ${note}`)),
    ...run.events.map(({ kind, step, message }) =>
      element("li", {}, runLabel(run), muted(` ${kind} at step ${formatStep(step)}: `), message)),
  ]);
  byId("events").hidden = !items.length;
  byId("events").firstChild.textContent = `Events and notes (${formatStep(items.length)})`;
  for (const item of items) byId("events").lastChild.append(item);
}

function showConfig() {
  const differing = report.config.filter((line) => line.differs);
  const shared = report.config.filter((line) => !line.differs);
  const row = ({ key, values }) =>
    tableRow("td", [key, ...values.map((text) => text ?? muted("–"))]);
  byId("config").hidden = !report.config.length;
  byId("config").querySelector("h2").textContent =
    differing.length ? "Config differences" : "Config";
  if (differing.length) {
    byId("differences").append(tableRow("th", ["Setting", ...report.runs.map(runLabel)]));
  }
  for (const line of differing) byId("differences").append(row(line));
  Object.assign(byId("shared"), { hidden: !shared.length, open: !differing.length });
  byId("shared").firstChild.textContent =
    counted(shared.length, "setting") + (report.runs.length > 1 ? " in common" : "");
  for (const line of shared) byId("shared").querySelector("table").append(row(line));
}

// ---- Hover and zoom ----

function showTooltip(chart, event) {
  const tooltip = byId("tooltip");
  const readings = chart.readings().sort((a, b) => (b.value ?? -Infinity) - (a.value ?? -Infinity));
  const rows = readings.map(({ run, step, value, smoothed }) =>
    tableRow("td", [
      runLabel(run),
      muted(formatStep(step)),
      value === undefined
        ? element("b", { className: "nonfinite" }, "not finite")
        : element("b", {}, formatValue(value)),
      ...(view.smoothing && smoothed !== undefined ? [formatValue(smoothed, 5)] : []),
    ]));
  const titles = tableRow("th", ["Run", "Step", "Value", ...(view.smoothing ? ["Smoothed"] : [])]);
  tooltip.replaceChildren(element("table", {}, titles, ...rows));
  tooltip.hidden = !rows.length;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const fitsRight = event.clientX + width + 32 < innerWidth;
  tooltip.style.left = `${Math.max(0, event.clientX + (fitsRight ? 16 : -16 - width))}px`;
  tooltip.style.top = `${Math.max(0, Math.min(event.clientY + 16, innerHeight - height - 8))}px`;
}

function zoomTo(range) {
  view.range = range;
  byId("hint").hidden = Boolean(range);
  byId("reset").hidden = !range;
  if (range) byId("reset").textContent = `Steps ${range.map(formatStep).join(" to ")} · reset`;
  redraw();
}

function listenToPointer(chart) {
  const { canvas } = chart;
  let dragStart = null;
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    dragStart = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!chart.x || !chart.lines.length) return;
    const isDrag = dragStart !== null && Math.abs(event.offsetX - dragStart) >= LEAST_DRAG;
    chart.selection = isDrag ? [dragStart, event.offsetX].sort((a, b) => a - b) : null;
    chart.pointer = chart.snappedStep(event.offsetX, event.offsetY);
    chart.draw();
    if (isDrag) byId("tooltip").hidden = true;
    else showTooltip(chart, event);
  };
  canvas.onpointerup = () => {
    const [from, to] = chart.selection?.map((pixel) => chart.x.value(pixel)) ?? [];
    dragStart = chart.selection = chart.pointer = null;
    if (from < to) zoomTo([Math.floor(from), Math.ceil(to)]);
    else chart.draw();
  };
  canvas.onpointerleave = canvas.onpointercancel = () => {
    dragStart = chart.selection = chart.pointer = null;
    byId("tooltip").hidden = true;
    chart.draw();
  };
  canvas.ondblclick = () => zoomTo(null);
}

// ---- Charts and their controls ----

function chartFigure(name, lines) {
  const canvas = element("canvas", {});
  canvas.setAttribute("role", "img");
  const chart = new Chart(name, lines, canvas, view);
  charts.set(canvas, chart);
  listenToPointer(chart);

  const cut = name.lastIndexOf("/") + 1;
  const title = [muted(name.slice(0, cut)), name.slice(cut)];
  const nonfinite = lines.reduce((sum, line) => sum + line.nonfinite, 0);
  const warning = `× ${formatStep(nonfinite)} not finite`;
  const button = element("button", { type: "button" }, "Enlarge");
  const caption = element(
    "figcaption",
    {},
    element("span", { className: "name", title: spelled(name) }, ...title),
    nonfinite ? element("span", { className: "nonfinite" }, warning) : "",
    button,
  );
  const figure = element("figure", { className: "card" }, caption, canvas);
  button.onclick = () => {
    button.textContent = figure.classList.toggle("wide") ? "Shrink" : "Enlarge";
    figure.scrollIntoView({ block: "nearest" });
  };
  return figure;
}

function showCharts() {
  const lines = new Map();
  for (const run of report.runs) {
    for (const series of run.series) {
      if (!lines.has(series.name)) lines.set(series.name, []);
      lines.get(series.name).push(new Line(run, series));
    }
  }
  const names = [...lines.keys()].sort(new Intl.Collator("en", { numeric: true }).compare);
  for (const name of names) byId("charts").append(chartFigure(name, lines.get(name)));

  const sizes = new ResizeObserver((entries) => {
    for (const { target } of entries) charts.get(target).draw();
  });
  const arrivals = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) {
        onScreen.add(charts.get(target));
        sizes.observe(target); // Which reports its size at once, and so draws it.
      } else {
        onScreen.delete(charts.get(target));
        sizes.unobserve(target);
        target.width = 0; // Frees its pixels.
      }
    }
  }, { rootMargin: "400px" });
  for (const canvas of charts.keys()) arrivals.observe(canvas);
}

// A name passes if it has the filter's pieces in order, in any letter case; * parts the pieces.
function passes(name, filter) {
  let at = 0;
  return filter.toLowerCase().split("*").every((piece) => {
    const found = name.toLowerCase().indexOf(piece, at);
    at = found + piece.length;
    return found >= 0;
  });
}

function applyFilter() {
  const filter = byId("filter").value.trim();
  let shown = 0;
  for (const { name, canvas } of charts.values()) {
    canvas.parentNode.hidden = !passes(name, filter);
    shown += !canvas.parentNode.hidden;
  }
  byId("nothing").hidden = shown > 0;
  byId("nothing").textContent =
    charts.size ? "No series matches the filter." : "No values have been logged.";
}

function listenToControls() {
  byId("filter").oninput = applyFilter;
  byId("reset").onclick = () => zoomTo(null);
  byId("smoothing").oninput = ({ target }) => {
    view.smoothing = target.valueAsNumber;
    byId("smoothing-value").value = view.smoothing.toFixed(2);
    redraw();
  };
  byId("log").onchange = ({ target }) => {
    view.logarithmic = target.checked;
    redraw();
  };
  matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
  onbeforeprint = () => charts.forEach((chart) => chart.draw());
}

function showHeading() {
  const { runs } = report;
  const points = runs.flatMap((run) => run.series).reduce((sum, series) => sum + series.count, 0);
  const count = counted(runs.length, "run");
  const labels = runs.length <= 3 ? runs.map((run) => run.label).join(", ") : count;
  document.title = byId("title").textContent = spelled(report.title ?? labels);
  byId("summary").textContent =
    `${count} · ${counted(charts.size, "series", "series")} · ${counted(points, "point")}`;
  byId("footer").textContent = `Made by steptally ${report.version}. Where points crowd, the strong`
    + " line is their mean, and the faint one reaches their least and greatest value.";
}

addEventListener("DOMContentLoaded", () => {
report.runs.forEach((run, index) => {
  Object.assign(run, { color: COLORS[index % COLORS.length], isShown: true });
});
showRuns();
showConfig();
showCharts();
showHeading();
applyFilter();
listenToControls();
});
