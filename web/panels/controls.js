// The controls. One with a `data-view` attribute shows and sets that member of the view.

const SMOOTHINGS = [0, 0.3, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9999];
const MOST_OPTIONS = 300;
const optionsChanged = changeDetector();

const viewControls = () => document.querySelectorAll("[data-view]");
const option = (value, text = value) => element("option", { value }, text);

// Counters first. Of very many series only some are offered, and the filter chooses which.
function offeredSeries(filter) {
  const all = allNames.answer?.series ?? [];
  const counters = all.filter((name) => /token|sample|flop|step|frame|episode/i.test(name));
  const others = all.length > MOST_OPTIONS ? all.filter((name) => matches(name, filter)) : all;
  return [...new Set([...counters.slice(0, MOST_OPTIONS / 3), ...others])].slice(0, MOST_OPTIONS);
}

function showOptions() {
  const series = offeredSeries(view.filter.trim()).map((name) => `series:${name}`);
  const axes = new Set(source.isLive ? [...Object.keys(AXIS_TITLES), ...series, view.x] : [view.x]);
  const keys = new Set([
    ...(source.isLive ? differingSettings().map(({ key }) => key) : [source.meanOver]),
    view.mean,
  ]);
  byId("x").replaceChildren(...[...axes].map((axis) => option(axis, axisTitle(axis))));
  byId("mean").replaceChildren(
    option("", "none"),
    ...[...keys].filter(Boolean).map((key) => option(key)),
  );
  byId("x").disabled = axes.size === 1;
  byId("mean").parentNode.hidden = byId("mean").length === 1;
}

function suggestColumns() {
  const typed = byId("add-column").value;
  const names = (allNames.answer?.series ?? []).filter((name) => matches(name, typed));
  byId("series-names").replaceChildren(
    ...names.slice(0, MOST_OPTIONS).map((name) => option(name, "")),
  );
}

function addColumn({ target }) {
  if (!allNames.answer?.series.includes(target.value)) return;
  changeView({ columns: [...new Set([...tableSeries(), target.value])] });
  target.value = "";
}

function showControls() {
  if (!source.isLive) {
    view.x = source.x;
    if (view.mean) Object.assign(view, { mean: source.meanOver ?? "", smooth: 0 });
  }
  if (optionsChanged(allNames.answer, allSettings.answer, view.x, view.mean, view.filter))
    showOptions();
  for (const control of viewControls()) {
    const value = view[control.dataset.view];
    if (control.type === "checkbox") control.checked = value;
    else if (control.value !== String(value)) control.value = value;
  }
  Object.assign(byId("smooth"), {
    value: nearestIndex(SMOOTHINGS, view.smooth),
    ariaValueText: view.smooth,
    disabled: !source.isLive && Boolean(view.mean),
  });
  setText(byId("smooth-value"), String(view.smooth));

  const runs = [...board.runs.values()];
  byId("superseded").parentNode.hidden = Boolean(view.mean) || !runs.some((run) => run.superseded);
  byId("parents").parentNode.hidden =
    Boolean(view.mean) || !runs.some((run) => board.runs.has(run.parent?.id));
  byId("reset").hidden = !isZoomed();
  if (isZoomed())
    setText(
      byId("reset"),
      `${[view.from, view.to].map((end) => formatPlace(end, view.x)).join(" to ")} · reset`,
    );
}

function listenToControls() {
  for (const control of viewControls()) {
    const key = control.dataset.view;
    control.oninput = () => {
      const value = control.type === "checkbox" ? control.checked : control.value;
      changeView({ [key]: key === "top" ? +value : value, ...(key === "x" && WHOLE_RANGE) });
    };
  }
  byId("smooth").oninput = ({ target }) => changeView({ smooth: SMOOTHINGS[target.value] });
  byId("reset").onclick = () => changeView(WHOLE_RANGE);
  Object.assign(byId("add-column"), {
    onfocus: suggestColumns,
    oninput: suggestColumns,
    onchange: addColumn,
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input[type=search], input[list], select"))
      return;
    byId(view.tab === "table" ? "run-filter" : "filter").select();
    event.preventDefault();
  });
}
