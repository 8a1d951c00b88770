// A run's series: those of the whole run for each attempt, and the newest step times of each rank.
import { type Series, toNumber } from "../api/types";
import { Curve } from "./curve";

export class SeriesSet {
  private readonly byName = new Map<string, Map<number, Curve>>();
  /** Grows with every change. */
  version = 0;

  constructor(all: Series[] = []) {
    this.add(all);
  }

  add(all: Series[]) {
    for (const { name, rank, attempt = 1, points } of all) {
      if (rank != null || points.length === 0) continue;
      const attempts = this.byName.get(name) ?? new Map<number, Curve>();
      const curve = attempts.get(attempt) ?? new Curve();
      this.byName.set(name, attempts.set(attempt, curve));
      curve.add(points);
      this.version++;
    }
  }

  names(): string[] {
    return [...this.byName.keys()].sort();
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

  /** The one history that led to the last step: where attempts overlap, the later counts. */
  joined(name: string): { xs: number[]; ys: number[] } {
    let [xs, ys]: [number[], number[]] = [[], []];
    for (const { steps, values } of this.curves(name)) {
      const kept = xs.findLastIndex((step) => step < (steps[0] ?? 0)) + 1;
      [xs, ys] = [xs.slice(0, kept).concat(steps), ys.slice(0, kept).concat(values)];
    }
    return { xs, ys };
  }

  lastStep(name: string): number | undefined {
    return this.curves(name).at(-1)?.steps.at(-1);
  }

  /** Where each attempt after the first took up the steps. */
  restarts(): { attempt: number; step: number }[] {
    const firsts = new Map<number, number>();
    for (const [attempt, { steps }] of [...this.byName.values()].flatMap((attempts) => [...attempts])) {
      firsts.set(attempt, Math.min(firsts.get(attempt) ?? Infinity, steps[0] ?? Infinity));
    }
    return [...firsts].filter(([attempt]) => attempt > 1).map(([attempt, step]) => ({ attempt, step }));
  }
}

export const timeSeries = ["step_time", "comm_wait"];
/** The steps over which a rank's times are taken. */
export const timeWindow = 20;

export interface RankTime {
  rank: number;
  /** Seconds a step. */
  working: number;
  waiting: number;
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] ?? 0) + (sorted[sorted.length >> 1] ?? 0)) / 2;
}

export class RankTimes {
  private readonly ranks = new Map<number, number[][]>();

  add(all: Series[]) {
    for (const { name, rank, points } of all) {
      const which = timeSeries.indexOf(name);
      if (rank == null || which < 0) continue;
      const recent = this.ranks.get(rank) ?? [[], []];
      const added = points.slice(-timeWindow).map(([, value]) => toNumber(value ?? 0));
      recent[which] = [...(recent[which] ?? []), ...added.filter(Number.isFinite)].slice(-timeWindow);
      this.ranks.set(rank, recent);
    }
  }

  /** Medians, the rank that works longest first. All steps last alike, since the others wait for it. */
  slowestFirst(): RankTime[] {
    const times = [...this.ranks].map(([rank, [steps = [], waits = []]]) => {
      const waiting = median(waits);
      return { rank, waiting, working: Math.max(median(steps) - waiting, 0) };
    });
    return times.sort((a, b) => b.working - a.working || a.rank - b.rank);
  }
}

/** The bounds of a run's straggler warning: a ratio to the others' median, and a lag in seconds. Less is noise. */
const [stragglerRatio, leastLag] = [1.3, 5e-3];

/** Of times that are slowest first, the rank that holds the others up, and how many times as long it works. */
export function stragglerOf([slowest, ...others]: RankTime[]): { rank: number; ratio: number } | undefined {
  const usual = median(others.map(({ working }) => working));
  if (!slowest || usual === 0) return undefined;
  const ratio = slowest.working / usual;
  return ratio > stragglerRatio && slowest.working - usual > leastLag ? { rank: slowest.rank, ratio } : undefined;
}
