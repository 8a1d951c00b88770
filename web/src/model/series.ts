// The series of a whole run, with a curve for each attempt.
import { type Series, toNumber } from "../api/types";
import { Curve } from "./curve";
import type { Origin } from "./origin";

export class SeriesSet {
  private readonly byName = new Map<string, Map<number, Curve>>();
  /** The names that the probe measured. */
  private readonly probed = new Set<string>();
  /** That of each name's latest attempt. */
  private readonly origins = new Map<string, Origin>();
  /** Grows with every change. */
  version = 0;

  constructor(all: Series[] = []) {
    this.add(all);
  }

  add(all: Series[]) {
    for (const series of all) {
      const { name, rank, attempt = 1, probe, points, replaces, source, from_rank, from_process } = series;
      if (rank != null || points.length === 0) continue;
      const attempts = this.byName.get(name) ?? new Map<number, Curve>();
      const curve = (!replaces && attempts.get(attempt)) || new Curve();
      attempts.set(attempt, curve);
      this.byName.set(name, attempts);
      if (probe) this.probed.add(name);
      if (attempt === Math.max(...attempts.keys())) this.origins.set(name, { source, from_rank, from_process, probe });
      curve.add(points);
      curve.smoothed = series.smoothed?.map(toNumber);
      curve.seconds = series.seconds;
      this.version++;
    }
  }

  /** Whether these show that the script has taken a name from the probe, whose points the server has then renamed. */
  isRenamedBy(all: Series[]): boolean {
    return all.some(({ name, rank, probe }) => {
      if (rank != null) return false;
      return probe ? !this.has(name) && this.probed.has(name.replace(/^probe\//, "")) : this.probed.has(name);
    });
  }

  names(): string[] {
    return [...this.byName.keys()].sort();
  }

  origin(name: string): Origin | undefined {
    return this.origins.get(name);
  }

  has(name: string): boolean {
    return this.byName.has(name);
  }

  /** Pairs of an attempt's number and its curve, oldest first. */
  attempts(name: string): [number, Curve][] {
    return [...(this.byName.get(name) ?? [])].sort(([a], [b]) => a - b);
  }

  curves(name: string): Curve[] {
    return this.attempts(name).map(([, curve]) => curve);
  }

  lastStep(name: string): number | undefined {
    return this.curves(name).at(-1)?.steps.at(-1);
  }

  /** The first step of each attempt after the first. */
  restarts(): { attempt: number; step: number }[] {
    const firsts = new Map<number, number>();
    for (const [attempt, { steps }] of [...this.byName.values()].flatMap((attempts) => [...attempts])) {
      firsts.set(attempt, Math.min(firsts.get(attempt) ?? Infinity, steps[0] ?? Infinity));
    }
    return [...firsts].filter(([attempt]) => attempt > 1).map(([attempt, step]) => ({ attempt, step }));
  }
}
