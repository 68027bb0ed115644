// The colours of runs and of groups. Each is readable in both themes. Red is kept for faults.

const COLORS = [
  "#3b7cf0",
  "#ee7f1b",
  "#1fa868",
  "#cf58c9",
  "#c9a100",
  "#12a5b0",
  "#8468ee",
  "#a67c52",
  "#ee5f8b",
  "#7d8b9e",
];
const groupColors = new Map(); // By label.
let colorsGiven = 0;

const nextColor = () => COLORS[colorsGiven++ % COLORS.length];

function groupColor(label) {
  if (!groupColors.has(label)) groupColors.set(label, COLORS[groupColors.size % COLORS.length]);
  return groupColors.get(label);
}

// A run keeps its colour, unless few runs are drawn and another of them has it.
function separateColors(runs) {
  if (runs.length > COLORS.length) return;
  const free = COLORS.filter((color) => !runs.some((run) => run.color === color));
  const taken = new Set();
  for (const run of runs) {
    if (taken.has(run.color)) run.color = free.shift();
    taken.add(run.color);
  }
}

const themeColor = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
