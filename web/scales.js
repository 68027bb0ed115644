// Numbers as text, and the scales that place them on a chart.

function formatStep(step) {
  return step.toLocaleString("en-US");
}

function formatValue(value, digits = 6) {
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e15) return formatStep(value);
  const rounded = Number(value.toPrecision(digits));
  return size < 1e-4 || size >= 1e15 ? rounded.toExponential() : String(rounded);
}

function counted(count, noun, plural = `${noun}s`) {
  return `${formatStep(count)} ${count === 1 ? noun : plural}`;
}

// 1, 2 or 5 times a power of ten.
function roundInterval(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  const leading = rough / power;
  return power * (leading < 1.5 ? 1 : leading < 3.2 ? 2 : leading < 7.1 ? 5 : 10);
}

function tickLabel(value, interval, largest) {
  if (value === 0) return "0";
  if (largest >= 1e15 || largest < 1e-3) return Number(value.toPrecision(12)).toExponential();
  for (const [size, suffix] of [[1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"]]) {
    if (largest >= Math.max(size, 1e4) && interval >= size / 10) {
      return Number((value / size).toPrecision(12)) + suffix;
    }
  }
  if (interval >= 1) return formatStep(value);
  return value.toFixed(Math.min(20, -Math.floor(Math.log10(interval) + 1e-9)));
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
    return this.low + place * (this.high - this.low);
  }

  // Pairs of a round value and its label, one about every `spacing` pixels.
  ticks(spacing, leastInterval = 0) {
    const wanted = Math.max(3, Math.abs(this.end - this.start) / spacing);
    const all = this.logarithmic && this.span >= 1
      ? this.decadeTicks(wanted)
      : this.evenTicks(wanted, leastInterval);
    const ticks = all.filter(([value]) => value >= this.low && value <= this.high);
    return ticks.length ? ticks : [[this.low, formatValue(this.low)]];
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
