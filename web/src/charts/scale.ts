// Axes. A scale maps data onto small coordinates and chooses its own
// ticks, so that no value a diverging run reports can overflow the plotting library.
import { bytes, integer, number } from "../format";

export interface Scale {
  /** The ends of the axis, as coordinates. */
  range: [number, number];
  ticks: { at: number; label: string }[];
  /** A value's coordinate, or null if the axis has no place for it. */
  place(value: number): number | null;
  isLog: boolean;
}

/** The least of 1, 2 or 5 times a power of ten that is at least `rough`. */
function roundStep(rough: number): number {
  const power = Number(`1e${Math.floor(Math.log10(rough))}`);
  return power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
}

function multiples(of: number, from: number, to: number): number[] {
  const first = Math.ceil(from / of);
  return Array.from({ length: Math.floor(to / of) - first + 1 }, (_, i) => (first + i) * of || 0);
}

function extent(values: number[]): [number, number] {
  return [values.reduce((a, b) => Math.min(a, b), Infinity), values.reduce((a, b) => Math.max(a, b), -Infinity)];
}

/** A round number, without floating-point rounding error, in the notation that suits `size`. */
function tickLabel(value: number, size = Math.abs(value)): string {
  if (value === 0 || size >= 1e9 || size < 0.99e-4) return number(value, 7);
  const inUnits = (unit: number) => Number((value / unit).toPrecision(8));
  if (size >= 1e6) return `${inUnits(1e6)}M`;
  if (size >= 1e4) return `${inUnits(1e3)}k`;
  return String(inUnits(1));
}

export function linearScale(values: number[]): Scale {
  const finite = values.filter(Number.isFinite);
  let [least, greatest] = finite.length > 0 ? extent(finite) : [0, 1];
  const size = Math.max(-least, greatest);
  if (size < 1e-300) {
    least = 0;
    greatest = 1;
  } else if (greatest - least < size * 1e-5) {
    // A flat line is shown against zero, so that its size can be seen.
    least = Math.min(least, 0);
    greatest = Math.max(greatest, 0);
  }
  // Dividing first keeps the difference of two huge values finite.
  const rough = greatest / 5 - least / 5;
  // A count has no ticks between its whole numbers.
  const step = roundStep(finite.length > 0 && finite.every(Number.isInteger) ? Math.max(rough, 1) : rough);
  const range: Scale["range"] = [Math.floor(least / step), Math.ceil(greatest / step)];
  // One notation for the whole axis: that of its far end or, if that is tiny, of its step.
  const reach = Math.max(-range[0], range[1]) * step;
  return {
    range,
    ticks: multiples(1, ...range).map((at) => ({ at, label: tickLabel(at * step, reach < 0.99e-3 ? step : reach) })),
    place: (value) => (Number.isFinite(value) ? value / step : null),
    isLog: false,
  };
}

const isLoggable = (value: number) => value > 0 && value < Infinity;

/** Whole decades. With no positive value to draw, it falls back to a linear scale. */
export function logScale(values: number[]): Scale {
  const positive = values.filter(isLoggable);
  if (positive.length === 0) return linearScale(values);
  const [least, greatest] = extent(positive);
  const bottom = Math.floor(Math.log10(least));
  const top = Math.max(Math.ceil(Math.log10(greatest)), bottom + 1);
  return {
    range: [bottom, top],
    ticks: multiples(Math.ceil((top - bottom) / 6), bottom, top).map((at) => ({
      at,
      label: at < -4 || at > 8 ? `1e${at}` : tickLabel(10 ** at),
    })),
    place: (value) => (isLoggable(value) ? Math.log10(value) : null),
    isLog: true,
  };
}

/** Logarithmic when the values are positive and span two decades or more. */
export function autoScale(values: number[]): Scale {
  const [least, greatest] = extent(values.filter(Number.isFinite));
  return least > 0 && greatest / least >= 100 ? logScale(values) : linearScale(values);
}

/** Coordinates are steps, so that charts can share a cursor. */
export function stepScale(first: number, last: number, maxTicks: number): Scale {
  const range: Scale["range"] = first < last ? [first, last] : [Math.max(first - 1, 0), first + 1];
  const step = roundStep(Math.max((range[1] - range[0]) / maxTicks, 1));
  const label = step >= 1e4 ? tickLabel : integer;
  return {
    range,
    ticks: multiples(step, ...range).map((at) => ({ at, label: label(at) })),
    place: (value) => value,
    isLog: false,
  };
}

/** Seconds as "12.5 s" or, from a minute on, as "2:05" and "1:02:05". */
export function elapsed(seconds: number, decimals: number, isShort = seconds < 60): string {
  if (isShort) return `${seconds.toFixed(decimals)} s`;
  const [whole = "", fraction] = seconds.toFixed(decimals).split(".");
  const minutes = Math.floor(Number(whole) / 60);
  const parts = minutes < 60 ? [minutes] : [Math.floor(minutes / 60), minutes % 60];
  const clock = [...parts, Number(whole) % 60].map((part, i) => String(part).padStart(i === 0 ? 1 : 2, "0")).join(":");
  return fraction ? `${clock}.${fraction}` : clock;
}

/** Seconds since something began. */
export function elapsedScale(first: number, last: number, maxTicks: number): Scale {
  const range: Scale["range"] = [first, Math.max(last, first + 0.002)];
  const rough = Math.max((range[1] - first) / maxTicks, 0.001);
  const spans = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200];
  const step =
    rough <= 10 ? roundStep(rough) : (spans.find((span) => span >= rough) ?? 86_400 * roundStep(rough / 86_400));
  const decimals = Math.max(Math.ceil(-Math.log10(step) - 1e-9), 0);
  return {
    range,
    ticks: multiples(step, ...range).map((at) => ({ at, label: elapsed(at, decimals, last < 60) })),
    place: (value) => value,
    isLog: false,
  };
}

/** Message sizes, in powers of two. */
export function sizeScale(least: number, greatest: number, maxTicks: number): Scale {
  const bottom = Math.floor(Math.log2(least));
  const top = Math.ceil(Math.log2(greatest));
  const range: Scale["range"] = bottom < top ? [bottom, top] : [Math.max(bottom - 1, 0), top + 1];
  const stride = Math.ceil((range[1] - range[0]) / maxTicks);
  return {
    range,
    ticks: multiples(stride, ...range).map((at) => ({ at, label: bytes(2 ** at) })),
    place: (value) => (isLoggable(value) ? Math.log2(value) : null),
    isLog: true,
  };
}

/** Milliseconds since 1970, labelled by the reader's clock. */
export function timeScale(first: number, last: number, maxTicks: number): Scale {
  const range: Scale["range"] = [Math.min(first, last - 60_000), last];
  const seconds = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600];
  const step = 1000 * (seconds.find((each) => each * 1000 * maxTicks >= last - range[0]) ?? 43_200);
  const label = (at: number) =>
    new Date(at).toLocaleTimeString("en-GB", { timeStyle: step < 60_000 ? "medium" : "short" });
  return {
    range,
    ticks: multiples(step, ...range).map((at) => ({ at, label: label(at) })),
    place: (value) => value,
    isLog: false,
  };
}
