// Numbers and times as text, and how names are ordered and matched.

const GROUPED = new Intl.NumberFormat("en-US");
const COLLATOR = new Intl.Collator("en", { numeric: true });

// "run2" comes before "run10", and "lr0.0003" before "lr0.001".
const withEvenFractions = (name) =>
  name.replace(/(?<=\d\.)\d+/g, (digits) => digits.padEnd(17, "0"));
const byName = (a, b) => COLLATOR.compare(withEvenFractions(a), withEvenFractions(b));

const formatStep = (step) => GROUPED.format(step);

function formatValue(value, digits = 6) {
  const size = Math.abs(value);
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "∞");
  if (Number.isInteger(value) && size < 1e15) return formatStep(value);
  const rounded = Number(value.toPrecision(digits));
  return size < 1e-4 || size >= 1e15 ? rounded.toExponential() : String(rounded);
}

function counted(count, noun, plural = `${noun}s`) {
  return `${formatStep(count)} ${count === 1 ? noun : plural}`;
}

// In its two largest units.
function formatDuration(seconds) {
  if (seconds < 0) return `-${formatDuration(-seconds)}`;
  if (seconds < 60) return `${Number(seconds.toFixed(3))}s`;
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "m"],
    [1, "s"],
  ];
  const at = units.findIndex(([size]) => seconds >= size);
  const [[large, largeName], [small, smallName]] = units.slice(at);
  const rest = Math.floor((seconds % large) / small);
  return `${Math.floor(seconds / large)}${largeName}${rest ? ` ${rest}${smallName}` : ""}`;
}

const secondsAheadOfUtc = (time) => -60 * new Date(time * 1000).getTimezoneOffset();

// In the reader's time zone, as in 2025-03-01 14:05:09.250; `from` and `to` cut that text.
function formatTime(time, from = 0, to = 19) {
  const shifted = new Date(Math.round((time + secondsAheadOfUtc(time)) * 1000));
  return shifted.toJSON()?.replace("T", " ").slice(from, to) ?? formatValue(time);
}

// Whether the text has the pattern's pieces in order, in any letter case; * parts the pieces.
function matches(text, pattern) {
  const lower = text.toLowerCase();
  let at = 0;
  return pattern
    .toLowerCase()
    .split("*")
    .every((piece) => {
      const found = lower.indexOf(piece, at);
      at = found + piece.length;
      return found >= 0;
    });
}
