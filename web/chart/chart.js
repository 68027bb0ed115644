// The content of a series' card: it asks for the curves, paints them, and offers them as files.

const TOTAL_COLUMNS = 30_000; // Of all lines together, which bounds the time that a chart takes.
const LEAST_COLUMNS = 30;
const LEGEND_LINES = 8;
const SVG = { width: 800, height: 400, legendLines: 40 };

const isMain = (line) => line.role === "run" || line.role === "mean";

// The drawn runs that have none of these lines, in words.
function runsWithout(lines) {
  const present = new Set(lines.flatMap((line) => line.runs));
  const names = choice.drawn
    .filter((run) => !present.has(run) && run.rows && !run.loading)
    .map((run) => run.name);
  return names.length > 2 ? counted(names.length, "run") : names.join(", ");
}

class Chart {
  plot = null;

  constructor(name) {
    this.name = name;
    this.canvas = element("canvas.lines", { ariaHidden: "true" });
    this.cursor = new Cursor(
      element("canvas.cursor", { tabIndex: 0, role: "img", ariaDescription: CHART_KEYS }),
    );
    this.message = element("p.message", {});
    this.legend = element("ul.legend", {});
    this.note = element("span.bad", {});
    this.tools = [
      button("SVG", () => this.downloadPicture(), `Download ${name} as SVG`),
      button("CSV", () => source.downloadPoints(this.selection()), `Download ${name} as CSV`),
    ];
    this.absent = element("p.absent.muted", {});
    this.parts = [
      element("div.plot", {}, this.canvas, this.cursor.canvas, this.message),
      this.legend,
      this.absent,
    ];
    this.query = new Query("curves", () => soon(this.paint));
    this.looksChanged = changeDetector();
  }

  selection() {
    const range = isZoomed() && { from: view.from, to: view.to };
    return {
      runs: choice.ids,
      name: this.name,
      x: view.x,
      ...range,
      smooth: view.smooth || undefined,
    };
  }

  update() {
    const pixels = this.canvas.clientWidth;
    const width = Math.ceil(
      Math.max(LEAST_COLUMNS, Math.min(pixels, TOTAL_COLUMNS / choice.ids.length)),
    );
    const { mean, superseded, parents } = view;
    const extras = mean ? { mean_over: mean } : { superseded, parents, means: true };
    this.query.want({ ...this.selection(), width, ...extras }, choice.version);
    const colors =
      choice.drawn.length <= COLORS.length && choice.drawn.map((run) => run.color).join();
    const looks = [pixels, this.canvas.clientHeight, colors, themeColor("card"), devicePixelRatio];
    if (this.looksChanged(...looks, view.log, view.trim, view.events, view.from, view.to))
      soon(this.paint);
    if (this.pointedRun !== pointedRun) this.cursor.paint();
    this.pointedRun = pointedRun;
  }

  // Out of sight, a chart keeps neither points nor pixels.
  release() {
    this.query.forget();
    this.plot = this.cursor.plot = null;
    this.cursor.leave();
    this.canvas.width = 0;
  }

  paint = () => {
    const { answer, error, parameters } = this.query;
    if ((!answer && !error) || (answer && parameters.x !== view.x)) return;
    const lines = answer ? linesOf(answer) : [];
    const pen = new CanvasPen(this.canvas);
    this.plot = this.cursor.plot = lines.length ? new Plot(pen, lines, view.x) : null;
    this.plot?.paint(pen);
    this.cursor.paint();
    const empty = view.x === "step" ? "No points" : `No points against ${axisTitle(view.x)}`;
    setText(this.message, this.plot ? "" : (error?.message ?? empty));
    setText(this.note, this.plot?.faults.length ? "× not finite" : "");
    this.cursor.canvas.ariaLabel = spelled(`${this.name}: ${this.plot?.describe() ?? "no points"}`);
    this.showLegend(lines.filter(isMain));
    const absent = this.plot && view.x !== "step" ? runsWithout(lines) : "";
    setText(this.absent, absent && `${empty}: ${absent}`);
    for (const { runs, color } of lines.filter((line) => line.role === "mean")) {
      for (const run of runs.filter((member) => member.groupColor !== color)) {
        run.groupColor = color;
        changed();
      }
    }
  };

  showLegend(lines) {
    const entry = (line) => {
      const last = indexesWithin(line.x, -Infinity, this.plot.frame.x.high)[1] - 1;
      const label = element("span.label", { title: spelled(line.label) }, line.label);
      const values = last >= 0 && [
        line.smoothed && muted(`~${formatValue(line.smoothed[last], 4)}\u2002`),
        valueCell(line.y[last], 4),
      ];
      const title = last < 0 ? "" : `At ${formatPlace(line.x[last], view.x)}`;
      return element("li", { title }, swatch(line.color), label, values);
    };
    const count = element("li.muted", {}, counted(lines.length, view.mean ? "group" : "run"));
    this.legend.replaceChildren(...(lines.length > LEGEND_LINES ? [count] : lines.map(entry)));
    // Columns as wide as the longest entry. The legend's font is a little larger than the axes'.
    const widths = [...this.legend.children].map((item) => 1.15 * textWidth(item.textContent) + 24);
    this.legend.style.setProperty("--entry", `${Math.max(0, ...widths)}px`);
  }

  downloadPicture() {
    if (!this.plot) return;
    const { width, height, legendLines } = SVG;
    const pen = new SvgPen(width, height);
    const [ink, faint] = [themeColor("ink"), themeColor("muted")];
    new Plot(pen, this.plot.lines, view.x).paint(pen);
    pen.text(
      this.name + (view.smooth ? ` (smoothed by ${view.smooth})` : ""),
      12,
      -14,
      ink,
      "start",
    );
    pen.text(axisTitle(view.x), width / 2, height + 8, faint, "middle");
    const lines = this.plot.lines.filter(isMain);
    let level = height + 12;
    for (const { color, label } of lines.slice(0, legendLines)) {
      level += 16;
      pen.line([14, level, 30, level], color, 3);
      pen.text(label, 38, level, ink, "start");
    }
    if (lines.length > legendLines) {
      pen.text(
        `and ${formatStep(lines.length - legendLines)} more`,
        38,
        (level += 16),
        faint,
        "start",
      );
    }
    downloadText(
      pen.document(-32, level + 16, themeColor("card")),
      "image/svg+xml",
      `${this.name}.svg`,
    );
  }
}
