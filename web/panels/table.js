// The table of runs. Only the rows in sight are made, and they are updated in place.

const ROW_PIXELS = 30; // As in the style.
const SPARE_ROWS = 12;

let tableRows = new Map(); // By run.
const headChanged = changeDetector();

// Beside the charts there is room for the name, and for one more column.
function shownColumns() {
  const by = sortColumn();
  if (view.tab === "table") return choice.columns.filter((one) => !one.isHidden || one === by);
  const [name, status, step] = choice.columns;
  return [name, status, by === name || by === status ? step : by];
}

function removeColumn(name) {
  const columns = tableSeries().filter((other) => other !== name);
  changeView({ columns: columns.length ? columns : [""] }); // An empty list would mean a guess.
}

function headCell(one) {
  const isSorted = one.key === sortColumn().key;
  const sort = button(one.title, () =>
    changeView({ sort: (isSorted ? !isFalling() : one.fallsFirst) ? `-${one.key}` : one.key }),
  );
  sort.dataset.key = one.key;
  const ariaSort = isSorted ? (isFalling() ? "descending" : "ascending") : null;
  const all =
    one.key === "name" &&
    element("input", { type: "checkbox", id: "all-runs", ariaLabel: "Draw all runs" });
  if (all) all.onchange = () => chooseAll(all.checked);
  return element(one.isNumber ? "th.number" : "th", { ariaSort, scope: "col" }, all, sort);
}

// The line above the titles, which names the series and the settings.
function spanningCells(columns) {
  const spans = [];
  for (const { series, isSetting } of columns) {
    const last = spans.at(-1);
    if (last && last.series === series && last.isSetting === isSetting) last.colSpan++;
    else spans.push({ series, isSetting, colSpan: 1 });
  }
  return spans.map(({ series, isSetting, colSpan }) => {
    if (!series) return element(isSetting ? "th.span" : "th", { colSpan }, isSetting && "Settings");
    const remove =
      view.tab === "table" && button("×", () => removeColumn(series), `Remove ${series}`);
    return element("th.span.number", { colSpan, title: spelled(series) }, series, remove);
  });
}

function showHead(columns) {
  const head = byId("runs").tHead;
  const focused = head.contains(document.activeElement) && document.activeElement.dataset.key;
  const spans = columns.some((one) => one.series || one.isSetting) && spanningCells(columns);
  head.replaceChildren(
    spans ? element("tr", {}, spans) : "",
    element("tr", {}, columns.map(headCell)),
  );
  [...head.querySelectorAll("button")].find((one) => one.dataset.key === focused)?.focus();
}

function makeRow(run, columns) {
  const box = element("input", { type: "checkbox", ariaLabel: spelled(`Draw ${run.name}`) });
  box.onchange = () => chooseRun(run, box.checked);
  const name = button(element("bdi", {}, run.name), () => changeView({ details: run.name }));
  const only = button("only", () => chooseOnly(run), `Draw only ${run.name}`);
  Object.assign(name, { className: "name", title: spelled(run.name) });
  only.className = "only";
  const cells = columns.slice(1).map((one) => element(one.isNumber ? "td.number" : "td", {}));
  const damage = element("span.damage.bad", { title: "Parts of this run cannot be read" });
  const first = element("td", {}, element("div", {}, box, name, damage, only));
  const row = element("tr", {}, first, cells);
  row.onpointerenter = row.onpointerleave = ({ type }) => {
    pointedRun = type === "pointerenter" ? run : null;
    changed();
  };
  return { row, box, damage, cells, controls: [box, name, only] };
}

function updateRow({ row, box, damage, cells }, run, columns) {
  setText(damage, run.damaged ? "damaged" : "");
  box.checked = run.isChosen;
  box.style.accentColor = (view.mean && run.groupColor) || run.color;
  row.classList.toggle("undrawn", !run.isDrawn);
  columns.slice(1).forEach((one, at) => {
    const [cell, text, mark] = [cells[at], one.text(run), one.mark?.(run)];
    setText(cell, text ?? "–");
    cell.title = mark ? `${mark.value} at step ${formatStep(mark.step)}` : spelled(text ?? "");
    cell.classList.toggle("muted", text === null);
    cell.classList.toggle("bad", Boolean(mark) && !Number.isFinite(one.value(run)));
    if (one.key === "status") cell.dataset.status = text;
  });
}

// The rows are one stop of the Tab key, and the arrows move between them.
function moveInTable(event) {
  const stride = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10 }[event.key];
  const [run, made] = [...tableRows].find(([, { row }]) => row.contains(event.target)) ?? [];
  if (!stride || !run) return;
  event.preventDefault();
  const next = tableRows.get(
    choice.listed[
      Math.max(0, Math.min(choice.listed.length - 1, choice.listed.indexOf(run) + stride))
    ],
  );
  next?.controls[made.controls.indexOf(event.target)].focus();
  showTable();
}

function showTable() {
  const [table, scroller] = [byId("runs"), byId("run-scroller")];
  const columns = shownColumns();
  const keys = columns.map((one) => one.key).join("\n");
  if (headChanged(keys, view.sort, view.tab)) {
    showHead(columns);
    tableRows.clear();
  }
  const { listed, drawn } = choice;
  const first = Math.max(
    0,
    Math.min(listed.length, Math.floor(scroller.scrollTop / ROW_PIXELS)) - SPARE_ROWS,
  );
  const shown = listed.slice(first, first + Math.ceil(innerHeight / ROW_PIXELS) + 2 * SPARE_ROWS);
  tableRows = new Map(shown.map((run) => [run, tableRows.get(run) ?? makeRow(run, columns)]));
  const made = [...tableRows.values()];
  const stop =
    made.find(({ row }) => row.contains(document.activeElement)) ?? made[first ? SPARE_ROWS : 0];
  shown.forEach((run, at) => {
    updateRow(made[at], run, columns);
    made[at].row.ariaRowIndex = first + at + 2;
    for (const control of made[at].controls) control.tabIndex = made[at] === stop ? 0 : -1;
  });
  setChildren(
    table.tBodies[0],
    made.map(({ row }) => row),
  );
  table.ariaRowCount = listed.length + 1;
  byId("rows-above").style.height = `${first * ROW_PIXELS}px`;
  byId("rows-below").style.height = `${(listed.length - first - shown.length) * ROW_PIXELS}px`;

  const chosen = listed.filter((run) => run.isChosen).length;
  Object.assign(byId("all-runs"), {
    checked: chosen > 0 && chosen === listed.length,
    indeterminate: chosen > 0 && chosen < listed.length,
  });
  const filtered = listed.length < board.runs.size ? `${formatStep(listed.length)} of ` : "";
  setText(
    byId("run-count"),
    (!listed.length && choice.complaint) ||
      `${filtered}${counted(board.runs.size, "run")}, ${formatStep(drawn.length)} drawn`,
  );
}

function listenToTable() {
  byId("run-scroller").onscroll = () => soon(showTable);
  byId("runs").onkeydown = moveInTable;
}
