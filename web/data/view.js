// The view: all that the reader has chosen. It is kept in the address, after the #.

const DEFAULT_VIEW = {
  tab: "charts",
  runs: "", // The filter of runs.
  sort: "name", // A column's key, after a minus sign for falling order.
  top: 0, // Draws only so many of the chosen runs.
  pick: false, // Whether `except` lists the runs to draw, and not those to leave out.
  except: [],
  columns: [], // The series in the table. With none, the page guesses.
  details: "", // The run whose details are open.
  filter: "",
  x: "step",
  from: NaN,
  to: NaN,
  smooth: 0,
  log: false,
  trim: false,
  mean: "",
  events: true,
  superseded: false,
  parents: false,
  closed: [], // Prefixes.
  pinned: [], // Names of cards.
  wide: [], // Likewise.
  at: [], // Sliders that are not at their end, each as STEP:NAME.
  theme: "auto",
};
const WHOLE_RANGE = { from: NaN, to: NaN };
const ADDRESS_MILLISECONDS = 150; // Browsers refuse more frequent changes of the address.

const view = { ...DEFAULT_VIEW };
let addressTimer = null;

const isZoomed = () => view.from < view.to;

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [key, usual] of Object.entries(DEFAULT_VIEW)) {
    const text = given.get(key);
    if (text === null) view[key] = usual;
    else if (Array.isArray(usual)) view[key] = given.getAll(key);
    else if (typeof usual === "number") view[key] = Number.isFinite(+text) ? +text : usual;
    else view[key] = typeof usual === "boolean" ? text === "1" : text;
  }
  if (!(view.smooth >= 0 && view.smooth < 1)) view.smooth = 0;
  if (!/^(epoch|time|elapsed|series:.+)$/s.test(view.x)) view.x = "step";
  changed();
}

function writeAddress() {
  const given = new URLSearchParams();
  for (const [key, value] of Object.entries(view)) {
    if (Object.is(value, DEFAULT_VIEW[key])) continue;
    for (const item of [value].flat()) given.append(key, typeof item === "boolean" ? +item : item);
  }
  const address = new URL(location);
  address.hash = String(given).replaceAll("%2F", "/").replaceAll("%3A", ":");
  history.replaceState(null, "", address);
  addressTimer = null;
  countOutstanding(-1);
}

function changeView(changes) {
  Object.assign(view, changes);
  if (addressTimer === null) {
    countOutstanding(1);
    addressTimer = setTimeout(writeAddress, ADDRESS_MILLISECONDS);
  }
  changed();
}

// Puts `item` in one of the view's lists, or takes it out.
function setMember(key, item, isMember) {
  const others = view[key].filter((other) => other !== item);
  changeView({ [key]: isMember ? [...others, item] : others });
}
