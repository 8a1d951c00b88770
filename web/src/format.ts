// Numbers, sizes and times as the dashboard formats them.

const grouped = new Intl.NumberFormat("en-US");

export function integer(value: number): string {
  return grouped.format(value);
}

/** A measured value, to a number of significant digits. A whole number keeps all its digits. */
export function number(value: number, digits = 4): string {
  if (Number.isNaN(value)) return "NaN";
  if (!Number.isFinite(value)) return value > 0 ? "+Inf" : "-Inf";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e9)) {
    return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  }
  return Number.isInteger(value) || size >= 10 ** (digits - 1) - 0.5
    ? integer(Math.round(value) || 0)
    : value.toPrecision(digits);
}

/** For a column, in which the decimal points line up. */
export function fixed(value: number, decimals: number): string {
  return Number.isFinite(value) ? value.toFixed(decimals) : number(value);
}

/** For a column whose values span decades. */
export function scientific(value: number): string {
  return Number.isFinite(value) && value !== 0 ? value.toExponential(2) : number(value);
}

export function bytes(size: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), units.length - 1);
  const scaled = size / 1024 ** power;
  return `${Number(scaled.toFixed(scaled < 10 ? 2 : 1))} ${units[power]}`;
}

const spans = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
] as const;

/** In its largest units, such as "2h 05m". Clocks differ, so a negative time is shown as zero. */
export function duration(milliseconds: number, units = 2): string {
  let rest = Math.max(Math.floor(milliseconds / 1000), 0);
  const first = spans.findIndex(([, seconds]) => rest >= seconds || seconds === 1);
  const parts = spans.slice(first, first + units).map(([unit, seconds], i) => {
    const whole = Math.floor(rest / seconds);
    rest %= seconds;
    return String(whole).padStart(i === 0 ? 1 : 2, "0") + unit;
  });
  return parts.join(" ");
}

export function count(amount: number, noun: string): string {
  return `${integer(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** Such as "0–3, 6". */
export function ranges(numbers: number[]): string {
  const has = new Set(numbers);
  const starts = [...has].filter((n) => !has.has(n - 1)).sort((a, b) => a - b);
  const parts = starts.map((start) => {
    let end = start;
    while (has.has(end + 1)) end++;
    return end === start ? start : `${start}–${end}`;
  });
  return parts.join(", ");
}

export function percent(fraction: number): string {
  return `${Math.round(100 * fraction)}%`;
}

/** A short span, in the unit that suits it. */
export function seconds(value: number): string {
  if (value === 0) return "0 s";
  if (value >= 1) return `${number(value, 3)} s`;
  if (value >= 1e-3) return `${number(value * 1e3, 3)} ms`;
  return `${number(value * 1e6, 3)} µs`;
}

/** Puts node-2 before node-10. */
export const byName = new Intl.Collator("en", { numeric: true }).compare;
