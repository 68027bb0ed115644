// Scales, which place numbers on a chart and label its axes.

// 1, 2 or 5 times a power of ten.
function roundInterval(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  const leading = rough / power;
  return power * (leading < 1.5 ? 1 : leading < 3.2 ? 2 : leading < 7.1 ? 5 : 10);
}

function tickLabel(value, interval, largest) {
  if (value === 0) return "0";
  if (largest >= 1e15 || largest < 1e-3) return Number(value.toPrecision(12)).toExponential();
  for (const [size, suffix] of [
    [1e12, "T"],
    [1e9, "G"],
    [1e6, "M"],
    [1e3, "k"],
  ]) {
    if (largest >= Math.max(size, 1e4) && interval >= size / 10) {
      return Number((value / size).toPrecision(12)) + suffix;
    }
  }
  if (interval >= 1) return formatStep(value);
  return value.toFixed(Math.min(20, -Math.floor(Math.log10(interval) + 1e-9)));
}

const CLOCK_INTERVALS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200,
];

function clockLabel(time, interval, isFirst) {
  const isMidnight = formatTime(time, 11, 23) === "00:00:00.000";
  if (interval >= 86400 || isMidnight) return formatTime(time, interval >= 30 * 86400 ? 0 : 5, 10);
  return formatTime(
    time,
    isFirst && interval >= 60 ? 5 : 11,
    interval >= 60 ? 16 : interval >= 1 ? 19 : 23,
  );
}

// Maps the values from `low` to `high` onto the pixels from `start` to `end`.
class Scale {
  constructor(low, high, start, end, logarithmic = false) {
    // Halves, because the difference of two numbers can overflow.
    const warp = logarithmic ? Math.log10 : (value) => value / 2;
    Object.assign(this, { low, high, start, end, logarithmic, warp });
    this.origin = warp(low);
    this.span = warp(high) - this.origin;
  }

  pixel(value) {
    const place = this.span ? (this.warp(value) - this.origin) / this.span : 0.5;
    return this.start + place * (this.end - this.start);
  }

  // For a linear scale.
  value(pixel) {
    const place = Math.min(1, Math.max(0, (pixel - this.start) / (this.end - this.start)));
    return this.low * (1 - place) + this.high * place;
  }

  // Pairs of a round value and its label, one about every `spacing` pixels.
  ticks(spacing, leastInterval = 0) {
    const wanted = Math.max(3, Math.abs(this.end - this.start) / spacing);
    const all =
      this.logarithmic && this.span >= 1
        ? this.decadeTicks(wanted)
        : this.evenTicks(wanted, leastInterval);
    const ticks = all.filter(([value]) => value >= this.low && value <= this.high);
    return ticks.length ? ticks : [[this.low, formatValue(this.low)]];
  }

  // For seconds: since 1970 if `isClock`, and else since a start.
  timeTicks(spacing, isClock) {
    const rough = (this.high - this.low) / Math.max(2, (this.end - this.start) / spacing);
    if (!(rough > 1e-4 && rough < 1e10)) return this.ticks(spacing);
    const interval =
      rough < 1
        ? roundInterval(rough)
        : (CLOCK_INTERVALS.find((one) => one >= 0.8 * rough) ??
          86400 * Math.ceil(roundInterval(rough / 86400)));
    const shift = isClock ? secondsAheadOfUtc(this.low) : 0;
    const first = Math.ceil((this.low + shift) / interval);
    const count = Math.floor((this.high + shift) / interval) - first + 1;
    return Array.from({ length: count || 0 }, (_, index) => {
      const time = (first + index) * interval - shift;
      return [time, isClock ? clockLabel(time, interval, index === 0) : formatDuration(time)];
    });
  }

  evenTicks(wanted, leastInterval) {
    const rough = this.high / wanted - this.low / wanted;
    if (!(rough > 0)) return [];
    const interval = Math.max(leastInterval, roundInterval(rough));
    const largest = Math.max(Math.abs(this.low), Math.abs(this.high));
    const first = Math.floor(this.low / interval);
    return Array.from({ length: 2 * Math.ceil(wanted) + 2 }, (_, index) => {
      const value = Number(((first + index) * interval).toPrecision(15));
      return [value, tickLabel(value, interval, largest)];
    });
  }

  decadeTicks(wanted) {
    const stride = Math.ceil(this.span / wanted);
    const multiples = this.span * 2 <= wanted ? [1, 2, 5] : [1];
    const ticks = [];
    for (let power = Math.floor(this.origin); power <= this.origin + this.span; power++) {
      if (power % stride) continue;
      for (const multiple of multiples) {
        const value = Number(`${multiple}e${power}`);
        ticks.push([value, value >= 1e4 ? tickLabel(value, value, value) : formatValue(value)]);
      }
    }
    return ticks;
  }
}
