// The content of an attachment's card: a panel for each run, and a slider for the step.

const FIRST_PANELS = 6;
const MOST_AT_A_STEP = 16; // Each rank may have logged one.

// The places in a run's list of the attachments of its last step up to `step`.
function itemsAt(list, step) {
  const reached = list.step.reduce(
    (last, one) => (one <= step && one > last ? one : last),
    -Infinity,
  );
  return [...list.step.keys()].filter((item) => list.step[item] === reached);
}

class Gallery {
  panelCount = FIRST_PANELS;
  steps = [];
  fetched = new Map(); // The contents in use, by a key that a rollback changes.

  constructor(name, kind) {
    Object.assign(this, { name, kind, tools: [], note: muted(kind) });
    this.slider = element("input", { type: "range", ariaLabel: spelled(`Step of ${name}`) });
    this.slider.oninput = () => this.goTo(this.slider.valueAsNumber);
    this.position = element("output", {});
    this.panels = element("div.panels", {});
    this.more = button("", () => {
      this.panelCount *= 3;
      changed();
    });
    this.parts = [element("div.slider", {}, this.slider, this.position), this.panels, this.more];
    this.lists = new Query("attachments");
    this.contents = new Query((wanted) => this.fetch(wanted));
    this.shownChanged = changeDetector();
    this.listsChanged = changeDetector();
  }

  isOwn = (entry) => entry.slice(entry.indexOf(":") + 1) === this.name;

  // At its end the slider follows what is logged.
  goTo(place) {
    const own = place < this.steps.length - 1 ? [`${this.steps[place]}:${this.name}`] : [];
    changeView({ at: [...view.at.filter((entry) => !this.isOwn(entry)), ...own] });
  }

  update() {
    this.lists.want({ runs: choice.ids, name: this.name }, choice.version);
    const error = this.lists.error ?? this.contents.error;
    if (error?.status && this.shownChanged(error))
      this.panels.replaceChildren(muted(error.message));
    if (!this.lists.answer || error?.status === 404) return;
    const byRun = new Map(this.lists.answer.runs.map((list) => [list.run, list]));
    const all = choice.drawn.flatMap((run) => byRun.get(run.id) ?? []);
    const lists = all.slice(0, this.panelCount);
    this.span = lists.length;
    this.more.hidden = all.length === lists.length;
    setText(this.more, `Show more runs (${formatStep(all.length - lists.length)} left)`);
    const step = this.showSlider(lists);
    this.contents.want(lists.map((list) => this.wanted(list, step)));
    const { answer } = this.contents;
    const looks = [
      this.panels.clientWidth,
      view.trim,
      themeColor("card"),
      lists.map((list) => board.runs.get(list.run).color).join(),
    ];
    if (answer && !error && this.shownChanged(answer, ...looks)) this.show(answer);
  }

  release() {
    this.lists.forget();
    this.contents.forget();
    this.fetched.clear();
  }

  showSlider(lists) {
    if (this.listsChanged(...lists)) {
      this.steps = [...new Set(lists.flatMap((list) => list.step))].sort((a, b) => a - b);
    }
    const { steps, slider } = this;
    const wanted = parseFloat(view.at.find(this.isOwn));
    const place = Number.isNaN(wanted) ? steps.length - 1 : nearestIndex(steps, wanted);
    const text = steps.length ? `Step ${formatStep(steps[place])}` : "";
    Object.assign(slider, {
      max: steps.length - 1,
      value: place,
      disabled: steps.length < 2,
      ariaValueText: text,
    });
    setText(this.position, text);
    return steps[place];
  }

  wanted(list, step) {
    const keyed = (item) => [
      item,
      [list.run, item, list.step[item], list.wall_time?.[item]].join(),
    ];
    const all = itemsAt(list, step);
    const isHistogram = this.kind === "histogram" && list.step.length > 0;
    const chosen = all.slice(0, MOST_AT_A_STEP).map(keyed);
    const history = isHistogram ? sampledItems(list.step.length).map(keyed) : [];
    return {
      run: list.run,
      chosen,
      history,
      others: all.length - chosen.length,
      leftOut: list.left_out,
    };
  }

  async fetch(panels) {
    const [known, used] = [new Map(this.fetched), new Map()];
    const filled = [];
    for (const panel of panels) {
      const missing = new Map(
        [...panel.chosen, ...panel.history].filter(([, key]) => !known.has(key)),
      );
      if (missing.size) {
        const { items } = await source.ask("contents", {
          run: panel.run,
          name: this.name,
          items: [...missing.keys()],
        });
        for (const content of items) known.set(missing.get(content.item), content);
      }
      const contentsOf = (entries) =>
        entries.flatMap(([, key]) => {
          if (known.get(key)?.kind !== this.kind) return [];
          used.set(key, known.get(key));
          return known.get(key);
        });
      const error = panel.chosen.map(([, key]) => known.get(key)?.error).find(Boolean);
      filled.push({
        ...panel,
        error,
        chosen: contentsOf(panel.chosen),
        history: contentsOf(panel.history),
      });
    }
    this.fetched = used;
    return filled;
  }

  show(panels) {
    const range = histogramsRange(panels.flatMap((panel) => panel.history));
    this.panels.replaceChildren();
    const shown = panels.filter((panel) => board.runs.has(panel.run));
    const boxes = shown.map((panel) => this.panels.appendChild(this.heading(panel)));
    shown.forEach((panel, at) => {
      if (panel.history.length) this.showHistograms(boxes[at], panel, range);
      else
        for (const item of panel.chosen) this.showContent(boxes[at], item, panel.chosen.length > 1);
      if (panel.error) boxes[at].append(element("p.bad", {}, panel.error));
      if (panel.others)
        boxes[at].append(muted(`and ${formatStep(panel.others)} more at this step`));
      if (panel.leftOut)
        boxes[at].append(
          element("p.muted", {}, `This report leaves out ${formatStep(panel.leftOut)} of them.`),
        );
    });
  }

  heading({ run: id, chosen }) {
    const run = board.runs.get(id);
    const when = chosen.length ? ` step ${formatStep(chosen[0].step)}` : " nothing up to this step";
    return element(
      "div.panel",
      {},
      element("p.heading", {}, swatch(run.color), run.name, muted(when)),
    );
  }

  showContent(box, item, isOneOfSeveral) {
    if (isOneOfSeveral && Number.isInteger(item.rank))
      box.append(element("p.muted", {}, `rank ${item.rank}`));
    box.append(attachmentContent(item, this.name));
  }

  showHistograms(box, { run, chosen, history }, range) {
    const current = chosen.at(-1);
    const ordered = [...new Map(history.map((one) => [one.step, one])).values()].sort(
      (a, b) => a.step - b.step,
    );
    const canvas = element("canvas", {
      role: "img",
      ariaLabel: spelled(`Histograms of ${this.name} over time`),
    });
    box.append(canvas, element("p.facts", {}, current && describeHistogram(current)));
    const { x } = paintHistograms(canvas, ordered, current, range, board.runs.get(run).color);
    canvas.onclick = ({ offsetX }) => this.goTo(nearestIndex(this.steps, x.value(offsetX)));
  }
}
