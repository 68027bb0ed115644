// Which runs the table lists, in what order, and which of them are drawn.

const choice = {
  columns: [],
  listed: [],
  drawn: [], // In the table's order.
  ids: [], // Theirs, rising.
  version: "", // Changes with what any of them has logged.
  complaint: "", // About the filter.
};

const COMPARISONS = {
  "=": (order) => order === 0,
  "!=": (order) => order !== 0,
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

// A term is part of a name, the same after a minus sign, or a comparison such as lr<0.01.
function filterTerms() {
  return view.runs
    .replace(/\s*([<>!]=|[<>=])\s*/g, "$1")
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => {
      const [, name, sign, operand] = word.match(/^(.+?)([<>!]=|[<>=])(.*)$/) ?? [];
      return { word, name, sign, operand };
    });
}

function compareValues(a, b) {
  if (typeof a === "number" && typeof b === "number") return a === b ? 0 : a - b;
  return byName(String(a), String(b));
}

function termTest({ word, name, sign, operand }) {
  const keys = [name, `config/${name}`, `series/${name}`];
  const compared = name && choice.columns.find(({ key }) => keys.includes(key));
  if (compared) {
    const wanted = isNaN(operand) ? operand : +operand;
    return (run) =>
      operand === "" ||
      (compared.value(run) === null
        ? sign === "!="
        : COMPARISONS[sign](compareValues(compared.value(run), wanted)));
  }
  if (name) choice.complaint = `There is no setting or series "${name}".`;
  const isRefusal = word.length > 1 && word.startsWith("-");
  return (run) => matches(run.name, word.slice(+isRefusal)) !== isRefusal;
}

const isFalling = () => view.sort.startsWith("-");

function sortColumn() {
  return (
    choice.columns.find(({ key }) => key === view.sort.slice(+isFalling())) ?? choice.columns[0]
  );
}

// Runs without a value, or with a NaN, come last in either direction.
function sorted(runs) {
  const { value } = sortColumn();
  const direction = isFalling() ? -1 : 1;
  const lacks = (one) => one === null || Number.isNaN(one);
  return runs
    .map((run) => [value(run), run])
    .sort(
      ([a, first], [b, second]) =>
        (lacks(a) || lacks(b) ? lacks(a) - lacks(b) : direction * compareValues(a, b)) ||
        byName(first.name, second.name),
    )
    .map(([, run]) => run);
}

const choiceChanged = changeDetector();

function chooseRuns() {
  const terms = filterTerms();
  wantColumns(terms.flatMap((term) => term.name ?? []));
  const { runs, sort, top, pick, except } = view;
  const answers = [allSettings.answer, tableValues.answer];
  if (!choiceChanged(board.revision, ...answers, runs, sort, top, pick, except)) return;

  Object.assign(choice, { columns: allColumns(), complaint: "" });
  const tests = terms.map(termTest);
  const excepted = new Set(except);
  choice.listed = sorted(
    [...board.runs.values()].filter((run) => tests.every((test) => test(run))),
  );
  for (const run of board.runs.values()) {
    Object.assign(run, { isChosen: excepted.has(run.name) === pick, isDrawn: false });
  }
  choice.drawn = choice.listed.filter((run) => run.isChosen).slice(0, top > 0 ? top : undefined);
  for (const run of choice.drawn) run.isDrawn = true;
  choice.ids = choice.drawn.map((run) => run.id).sort((a, b) => a - b);
  choice.version = choice.ids.map((id) => board.runs.get(id).version).join();
  separateColors(choice.drawn);
}

const chooseRun = (run, isChosen) => setMember("except", run.name, isChosen === view.pick);
const chooseOnly = (run) => changeView({ pick: true, except: [run.name] });
const chooseAll = (isChosen) => changeView({ pick: !isChosen, except: [] });
