// The heading: the tabs, the theme, and whether the page is live.

const darkness = matchMedia("(prefers-color-scheme: dark)");

function pageTitle() {
  const names = [...board.runs.values()].map((run) => run.name);
  const runs = names.length <= 3 ? names.join(", ") : counted(names.length, "run");
  return source.title ?? board.latest?.root ?? (board.latest ? runs : "");
}

function failureText({ status }) {
  const shown = board.heard
    ? ` The page shows the runs as they were at ${formatTime(board.heard, 11)}.`
    : "";
  return status === 401
    ? `The server does not accept this page's token: open the address that it printed.${shown}`
    : `The server does not answer, and the page keeps trying.${shown}`;
}

function showHeader() {
  const isDark = view.theme === "dark" || (view.theme !== "light" && darkness.matches);
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  document.body.dataset.tab = view.tab === "table" ? "table" : "charts";
  for (const tab of byId("tabs").children)
    tab.ariaPressed = tab.value === document.body.dataset.tab;

  const { failure, latest } = board;
  setText(byId("title"), pageTitle());
  document.title = spelled(`${failure ? "(offline) " : ""}${pageTitle()} · steptally`);
  const live = latest?.loading ? `Reading ${counted(latest.loading, "run")}…` : "Live";
  setText(
    byId("state"),
    failure ? "Offline" : source.isLive ? live : `Report by steptally ${source.version}`,
  );
  byId("state").dataset.status = failure ? "failed" : source.isLive ? "finished" : null;
  setText(byId("failure"), failure ? failureText(failure) : "");
}

function listenToHeader() {
  for (const tab of byId("tabs").children) tab.onclick = () => changeView({ tab: tab.value });
  darkness.onchange = changed;
}
