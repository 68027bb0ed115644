// The columns of the table of runs. Each has a `key`, which sorts and filters name, a `title`, and
// for a run a `value` to compare and a `text` to show. Both are null where the run has none.

const LOWER_IS_BETTER = /loss|err|perplexity|ppl|nll|\b(mse|mae|rmse|wer|cer|fid)\b/i;
const HIGHER_IS_BETTER =
  /acc|reward|return|score|precision|recall|bleu|rouge|\b(auc|f1|map|iou)\b/i;
const GUESSED_COLUMNS = 3;
const MOST_SETTINGS = 100;

const allNames = new Query("names");
const allSettings = new Query("settings");
const tableValues = new Query("values");

function bestKinds(name) {
  const words = name.replaceAll("_", " ");
  if (LOWER_IS_BETTER.test(words)) return ["min"];
  return HIGHER_IS_BETTER.test(words) ? ["max"] : ["min", "max"];
}

const isScore = (name) => bestKinds(name).length === 1;

// Validation scores first, then other scores, then whatever there is.
function guessSeries(names) {
  const rank = (name) => (!isScore(name) ? 2 : /val|test/i.test(name) ? 0 : 1);
  const ranked = names.map((name) => [rank(name), name]).sort(([a], [b]) => a - b);
  const scores = ranked.filter(([place]) => place < 2);
  return (scores.length ? scores : ranked).slice(0, GUESSED_COLUMNS).map(([, name]) => name);
}

const namesChanged = changeDetector();
let guessedSeries = [];

function tableSeries() {
  if (namesChanged(allNames.answer)) guessedSeries = guessSeries(allNames.answer?.series ?? []);
  return view.columns.length ? view.columns.filter(Boolean) : guessedSeries;
}

function column(key, title, value, format = String, more = {}) {
  const text = (run) => (value(run) === null ? null : format(value(run)));
  return { key, title, value, text, isNumber: format !== String, ...more };
}

function statusOf(run) {
  if (run.error) return "unreadable";
  if (run.loading) return "loading";
  return run.status === "unknown" ? null : run.status;
}

function parentOf({ parent }) {
  if (!parent) return null;
  const name = board.runs.get(parent.id)?.name ?? parent.path ?? parent.run_id;
  return `${name} at step ${formatStep(parent.step)}`;
}

const durationOf = ({ started, updated }) =>
  started && updated > started ? updated - started : null;

function differingSettings() {
  return allSettings.answer?.settings.filter((setting) => setting.differs) ?? [];
}

function settingColumns() {
  const places = new Map(allSettings.answer?.runs.map((id, place) => [id, place]));
  return (allSettings.answer?.settings ?? []).map(({ key, values, differs }) => {
    const text = (run) => values[differs ? places.get(run.id) : 0] ?? null;
    const value = (run) => (text(run)?.trim() && !isNaN(text(run)) ? +text(run) : text(run));
    return { key: `config/${key}`, title: key, value, text, isSetting: true, isHidden: !differs };
  });
}

function seriesColumns() {
  const { runs = [], series = [] } = tableValues.answer ?? {};
  const places = new Map(runs.map((id, place) => [id, place]));
  return series.flatMap(({ name, values }) =>
    ["last", "min", "max"].map((kind) => {
      const mark = (run) => values[places.get(run.id)]?.[kind];
      const key = kind === "last" ? name : `${kind}:${name}`;
      const isShown = kind === "last" || bestKinds(name).includes(kind);
      return column(
        `series/${key}`,
        kind,
        (run) => (mark(run) ? Number(mark(run).value) : null),
        (value) => formatValue(value, 5),
        { series: name, mark, isHidden: !isShown, fallsFirst: kind === "max" },
      );
    }),
  );
}

function allColumns() {
  const hasParents = [...board.runs.values()].some((run) => run.parent);
  const settings = settingColumns();
  for (const extra of settings.filter((one) => !one.isHidden).slice(MOST_SETTINGS)) {
    extra.isHidden = true;
  }
  return [
    column("name", "Run", (run) => run.name),
    column("status", "Status", statusOf),
    column("step", "Step", (run) => run.step, formatStep),
    ...seriesColumns(),
    ...settings,
    column("parent", "Parent", parentOf, String, { isHidden: !hasParents }),
    column("duration", "Duration", durationOf, formatDuration),
    column(
      "updated",
      "Updated",
      (run) => run.updated,
      (time) => formatTime(time, 0, 16),
    ),
  ];
}

// `compared` are the names that the filter compares, some of which may be series.
function wantColumns(compared) {
  allNames.want({}, board.latest.names_version);
  allSettings.want({}, board.latest.settings_version);
  const known = (name) => allNames.answer?.series.includes(name);
  const filtered = compared.map((name) => name.replace(/^(min|max):/, "")).filter(known);
  const name = [...new Set([...tableSeries(), ...filtered])];
  if (name.length) tableValues.want({ name }, board.latest.version);
  else tableValues.forget();
}
