// The dialog about one run: its facts, the findings of `check`, its config, events and notes.

const runDetails = new Query("run");
const runFindings = new Query("findings");
const detailsChanged = changeDetector();
const findingsChanged = changeDetector();
let checksAsked = 0;

const pairs = (rows) =>
  element(
    "table.pairs",
    {},
    rows.map((row) => tableRow("td", row)),
  );
const part = (title, content) => element("section", {}, element("h3", {}, title), content);

function factsOf(run) {
  const parent = board.runs.get(run.parent?.id);
  return [
    ["Status", statusOf(run)],
    ["Error", run.error],
    [
      "Parent",
      parent ? button(parentOf(run), () => changeView({ details: parent.name })) : parentOf(run),
    ],
    ["Step", run.step !== null && formatStep(run.step)],
    [
      "Rows",
      formatStep(run.rows) +
        (run.superseded ? `, and ${formatStep(run.superseded)} superseded` : ""),
    ],
    ["Started", run.started && formatTime(run.started)],
    ["Updated", run.updated && formatTime(run.updated)],
    ["Path", run.path],
    ["Format", run.format],
  ].filter(([, value]) => value);
}

function showFinding(run, { name, step }) {
  const reach = Math.max(20, Math.round(run.step / 50));
  const range =
    step === null || view.x !== "step"
      ? WHOLE_RANGE
      : { from: Math.max(0, step - reach), to: step + reach };
  changeView({ details: "", tab: "charts", filter: name, ...range });
  if (!run.isDrawn) chooseOnly(run);
}

function findingsOf(run) {
  const { answer, error } = runFindings;
  if (!answer) return muted(error?.message ?? "Checking…");
  if (!answer.problems.length) return element("p.good", {}, "No problems found.");
  return element(
    "ul",
    {},
    answer.problems.map((problem) =>
      element(
        "li",
        {},
        element("b.bad", {}, problem.kind),
        " ",
        problem.message,
        " ",
        problem.name && button("Show", () => showFinding(run, problem), `Show ${problem.name}`),
      ),
    ),
  );
}

function aboutRun({ config, latest_events: events, notes }) {
  const differing = new Set(differingSettings().map(({ key }) => key));
  const setting = ({ key, value }) => [
    key,
    element(differing.has(key) ? "b" : "span", {}, String(value)),
  ];
  const event = ({ kind, step, message }) => [
    `step ${formatStep(step)}`,
    [element("b", {}, kind), " ", message],
  ];
  return [
    config.length &&
      part(
        differing.size ? "Config, with what differs between runs in bold" : "Config",
        pairs(config.map(setting)),
      ),
    events.length && part("Events", pairs(events.map(event))),
    notes.length &&
      part(
        "Notes",
        element(
          "ul",
          {},
          notes.map((note) => element("li", {}, note)),
        ),
      ),
  ].filter(Boolean);
}

function showDetails() {
  const dialog = byId("details");
  const run = view.details && [...board.runs.values()].find(({ name }) => name === view.details);
  if (!run || runDetails.parameters?.run !== run.id) {
    if (!run || runDetails.answer) for (const query of [runDetails, runFindings]) query.forget();
  }
  if (!run) return dialog.close();
  runDetails.want({ run: run.id }, run.version);
  runFindings.want({ run: run.id }, `${checksAsked} ${run.status}`);
  setText(byId("details-title"), run.name);
  if (detailsChanged(run, runDetails.answer)) {
    byId("facts").replaceChildren(pairs(factsOf({ ...run, ...runDetails.answer })));
    byId("about").replaceChildren(...(runDetails.answer ? aboutRun(runDetails.answer) : []));
  }
  if (findingsChanged(run, runFindings.answer, runFindings.error))
    byId("findings").replaceChildren(findingsOf(run));
  byId("check").hidden = !source.isLive;
  if (!dialog.open) dialog.showModal();
}

function listenToDetails() {
  const dialog = byId("details");
  dialog.onclose = () => view.details && !dialog.open && changeView({ details: "" });
  dialog.onclick = ({ target }) => target === dialog && dialog.close();
  byId("close").onclick = () => dialog.close();
  byId("check").onclick = () => {
    checksAsked++;
    runFindings.forget();
    changed();
  };
}
