// The runs, as the server last listed them.

const POLL_MILLISECONDS = 400;
const RETRY_MILLISECONDS = 1500;

const board = {
  runs: new Map(), // By id.
  latest: null, // The last answer.
  revision: 0, // Counts the changes of `runs`.
  heard: null, // When the server last answered.
  failure: null, // Why it does not answer now.
};

function takeRuns(answer, isWhole) {
  const listed = new Set(answer.runs.map((run) => run.id));
  const gone = isWhole ? [...board.runs.keys()].filter((id) => !listed.has(id)) : answer.gone;
  for (const id of gone) board.runs.delete(id);
  for (const run of answer.runs.sort((a, b) => byName(a.name, b.name))) {
    board.runs.set(run.id, Object.assign(board.runs.get(run.id) ?? { color: nextColor() }, run));
  }
  board.latest = answer;
  board.revision++;
  changed();
}

async function pollRuns() {
  const since = board.failure ? undefined : board.latest?.version;
  try {
    const answer = await source.ask("runs", { since });
    if (board.failure) reconnections++;
    Object.assign(board, { heard: Date.now() / 1000, failure: null });
    if (answer.version !== since) takeRuns(answer, since === undefined);
  } catch (error) {
    board.failure = error;
    changed();
  }
}

async function followRuns() {
  countOutstanding(1);
  await pollRuns();
  countOutstanding(-1);
  while (source.isLive) {
    await new Promise((go) =>
      setTimeout(go, board.failure ? RETRY_MILLISECONDS : POLL_MILLISECONDS),
    );
    if (!document.hidden) await pollRuns();
  }
}
