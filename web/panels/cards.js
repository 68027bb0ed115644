// The cards of series and attachments, grouped by prefix. Only a page of a large group is made, and
// only the cards in sight ask for anything, so that ten thousand series cost no more than ten.

const FIRST_CARDS = 24; // Of each group.
const FIRST_GROUPS = 24;
const PINNED = "/"; // The group of pinned cards, which no prefix can be.
const CARD_PIXELS = 350; // The least width.

const drawnNames = new Query("names");
const cards = new Map(); // By kind and name.
const sections = new Map(); // By prefix.
const cardsInSight = new Set();
const cardOf = new WeakMap(); // By figure.
let groupsShown = FIRST_GROUPS;
let groupedNames = [];
let sight, sizes;

function showInSight(card, isInSight) {
  if (isInSight) {
    cardsInSight.add(card);
    sizes.observe(card.figure);
  } else {
    cardsInSight.delete(card);
    sizes.unobserve(card.figure);
    card.content.release();
  }
  changed();
}

function watchCards() {
  sizes = new ResizeObserver(changed);
  sight = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        if (cardOf.has(target)) showInSight(cardOf.get(target), isIntersecting);
        else if (isIntersecting) groupsShown += FIRST_GROUPS;
      }
      changed();
    },
    { rootMargin: "200px" },
  );
  sight.observe(byId("more-groups"));
  // A print has the cards out of sight too. Only a report has their answers in time.
  onbeforeprint = () => {
    isPrinting = true;
    for (const card of cards.values()) showInSight(card, true);
  };
  onafterprint = () => {
    isPrinting = false;
    for (const { figure } of cards.values()) {
      sight.unobserve(figure);
      sight.observe(figure);
    }
  };
}

function makeCard({ name, kind }) {
  const content = kind === "series" ? new Chart(name) : new Gallery(name, kind);
  const cut = name.lastIndexOf("/") + 1;
  const title = element(
    "h3.name",
    { title: spelled(name) },
    muted(name.slice(0, cut)),
    name.slice(cut),
  );
  const enlarge = button("Enlarge", () => {
    setMember("wide", name, !view.wide.includes(name));
    soon(() => figure.scrollIntoView({ block: "nearest" }));
  });
  const pin = button(
    "",
    () => setMember("pinned", name, !view.pinned.includes(name)),
    `Pin ${name}`,
  );
  const caption = element(
    "figcaption",
    {},
    title,
    content.note,
    element("span.tools", {}, content.tools, enlarge, pin),
  );
  const figure = element(`figure.card.${kind}`, {}, caption, content.parts);
  const card = { name, figure, content, enlarge, pin };
  cardOf.set(figure, card);
  sight.observe(figure);
  return card;
}

function makeSection(prefix) {
  const section = { limit: FIRST_CARDS, count: muted(""), grid: element("div.grid", {}) };
  section.toggle = button(
    [prefix === PINNED ? "Pinned" : prefix || "No prefix", section.count],
    () => setMember("closed", prefix, !view.closed.includes(prefix)),
  );
  section.more = button("", () => {
    section.limit *= 4;
    changed();
  });
  section.heading = element("h2", {}, section.toggle);
  section.box = element("section.group", {}, section.heading, section.grid, section.more);
  return section;
}

// Pairs of a prefix and its entries, with losses and scores first. Any word of a filter will do.
function groupNames({ series, attachments }) {
  const words = view.filter.split(/\s+/).filter(Boolean);
  const groups = new Map();
  const entries = [
    ...series.map((name) => ({ name, kind: "series", rank: isScore(name) ? 0 : 1 })),
    ...attachments.map(({ name, kind }) => ({ name, kind, rank: 2 })),
  ];
  for (const entry of entries) {
    if (words.length && !words.some((word) => matches(entry.name, word))) continue;
    const isPinned = view.pinned.includes(entry.name);
    const prefix = isPinned ? PINNED : entry.name.slice(0, Math.max(0, entry.name.indexOf("/")));
    if (isPinned) entry.rank = -1;
    if (!groups.has(prefix)) groups.set(prefix, []);
    groups.get(prefix).push(entry);
  }
  for (const group of groups.values())
    group.sort((a, b) => a.rank - b.rank || byName(a.name, b.name));
  return [...groups].sort(
    ([a, [first]], [b, [second]]) => first.rank - second.rank || byName(a, b),
  );
}

function kept(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

// A small group takes only some of the columns, so that others fit beside it.
function showSection([prefix, entries], columns) {
  const section = kept(sections, prefix, () => makeSection(prefix));
  const isAlone = groupedNames.length === 1 && prefix === "";
  const isOpen = isAlone || !view.closed.includes(prefix);
  const shown = isOpen ? entries.slice(0, section.limit) : [];
  const figures = shown.map((entry) => {
    const { figure, enlarge, pin, content } = kept(cards, `${entry.kind} ${entry.name}`, () =>
      makeCard(entry),
    );
    setText(
      enlarge,
      figure.classList.toggle("wide", view.wide.includes(entry.name)) ? "Shrink" : "Enlarge",
    );
    pin.ariaPressed = prefix === PINNED;
    setText(pin, prefix === PINNED ? "★" : "☆");
    figure.classList.toggle("whole-row", content.span > 1);
    return figure;
  });
  const isWide = !isOpen || figures.some((figure) => figure.matches(".wide, .whole-row"));
  section.box.style.setProperty("--columns", isWide ? columns : Math.min(columns, shown.length));
  setChildren(section.grid, figures);
  section.heading.hidden = isAlone;
  section.toggle.ariaExpanded = isOpen;
  section.more.hidden = !isOpen || shown.length === entries.length;
  setText(section.count, formatStep(entries.length));
  setText(section.more, `Show more (${formatStep(entries.length - shown.length)} left)`);
  return section.box;
}

function whyNoCards() {
  if (!board.runs.size)
    return board.latest.loading
      ? "Reading the runs…"
      : "There are no runs here yet. They appear as they start.";
  if (!choice.drawn.length) return "No run is chosen.";
  if (!drawnNames.answer) return "";
  if (view.filter.trim()) return "No series matches the filter.";
  return board.latest.loading ? "Reading the runs…" : "No values have been logged.";
}

const groupsChanged = changeDetector();

function showCards() {
  if (choice.ids.length)
    drawnNames.want({ runs: choice.ids }, `${board.latest.names_version} ${board.latest.loading}`);
  else drawnNames.forget();
  if (groupsChanged(drawnNames.answer, view.filter, view.pinned))
    groupedNames = drawnNames.answer ? groupNames(drawnNames.answer) : [];
  const groups = groupedNames.slice(0, groupsShown);
  const count = groups.reduce((sum, [, entries]) => sum + entries.length, 0);
  const fitting = Math.floor(byId("groups").clientWidth / CARD_PIXELS);
  const columns = Math.max(1, Math.min(fitting, count === 4 && fitting === 3 ? 2 : count));
  byId("groups").style.setProperty("--columns", columns);
  byId("groups").classList.toggle("single", count === 1);
  setChildren(
    byId("groups"),
    groups.map((group) => showSection(group, columns)),
  );
  byId("more-groups").hidden = groupsShown >= groupedNames.length;
  setText(byId("nothing"), groupedNames.length ? "" : whyNoCards());
  for (const { figure, content } of cardsInSight) {
    const { span } = content;
    if (figure.isConnected && figure.clientWidth) content.update();
    if (content.span !== span) changed();
  }
}
