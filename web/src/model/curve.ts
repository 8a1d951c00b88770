// A series in bounded memory.
import { type Series, toNumber } from "../api/types";

/** Points that a curve holds before it is thinned to about half as many. */
export const maxPoints = 6000;

/** Values by step, in order of step. A value may be NaN or infinite. */
export class Curve {
  steps: number[] = [];
  values: number[] = [];
  /** The server's moving average and time for each step. Only a curve that was fetched with them, in one piece, has them. */
  smoothed?: number[];
  seconds?: number[];
  /** Grows with every change, for memoising what is drawn from the curve. */
  version = 0;

  add(points: Series["points"]) {
    for (const [step, value] of points) {
      if (step === undefined || value === undefined) continue;
      this.put(toNumber(step), toNumber(value));
      if (this.steps.length > maxPoints) this.thin();
    }
    this.version++;
  }

  /** A step that is reported again takes its new value. */
  private put(step: number, value: number) {
    const at = this.steps.findLastIndex((earlier) => earlier < step) + 1;
    const replaced = this.steps[at] === step ? 1 : 0;
    this.steps.splice(at, replaced, step);
    this.values.splice(at, replaced, value);
  }

  /**
   * Cuts the steps into equal stretches and keeps each one's least, greatest
   * and first non-finite value, so no spike or NaN drops out of sight. Both
   * ends stay.
   */
  private thin() {
    const { steps, values } = this;
    const first = steps[0] ?? 0;
    const width = ((steps.at(-1) ?? 0) - first) / (maxPoints / 6);
    const stretches = new Map<number, { least?: number; greatest?: number; nonfinite?: number }>();
    values.forEach((value, i) => {
      const key = Math.floor(((steps[i] ?? 0) - first) / width);
      const kept = stretches.get(key) ?? {};
      stretches.set(key, kept);
      if (!Number.isFinite(value)) {
        kept.nonfinite ??= i;
        return;
      }
      if (value < (values[kept.least ?? -1] ?? Number.POSITIVE_INFINITY)) kept.least = i;
      if (value > (values[kept.greatest ?? -1] ?? Number.NEGATIVE_INFINITY)) kept.greatest = i;
    });
    const keep = new Set([0, steps.length - 1, ...[...stretches.values()].flatMap(Object.values)]);
    this.steps = steps.filter((_, i) => keep.has(i));
    this.values = values.filter((_, i) => keep.has(i));
  }
}
