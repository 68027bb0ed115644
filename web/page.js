// The start. Every change, of the view or of the runs, is shown by one pass over the panels.

function showPage() {
  showHeader();
  if (!board.latest) return;
  chooseRuns();
  showControls();
  showTable();
  showCards();
  showDetails();
}

addEventListener("DOMContentLoaded", () => {
  const answers = JSON.parse(byId("answers").textContent);
  byId("answers").remove();
  source = answers ? new Report(answers) : new Server();
  if (source.meanOver) DEFAULT_VIEW.mean = source.meanOver;
  addEventListener("statechange", showPage);
  addEventListener("hashchange", readAddress);
  addEventListener("resize", changed);
  readAddress();
  listenToHeader();
  listenToControls();
  listenToTable();
  listenToDetails();
  watchCards();
  followRuns();
});
