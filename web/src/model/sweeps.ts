// A run's benchmark rows, split into passes that can each be drawn as a curve.
import { type Measurement, type Sweep, type SweepRow, toNumber } from "../api/types";

/** Rows that are held before the oldest passes are dropped. */
export const maxRows = 100_000;

/** One pass through the sizes, with one type, reduction and root. */
export interface Pass {
  /** Its place among its sweep's passes, from 1, as checks and the CSV number it. */
  number: number;
  sweep: number;
  /** Such as "float sum". */
  variant: string;
  /** Only ever appended to, so its length is its version. */
  rows: SweepRow[];
}

export type Description = Omit<Sweep, "rows">;

export function halves(row: SweepRow): Measurement[] {
  return [row.out_of_place, row.in_place].filter((half) => half != null);
}

/** The bandwidth that the rows have. hccl_test gives no bus bandwidth. */
export function bandwidthOf(rows: SweepRow[]): { column: "busbw" | "algbw"; words: string } {
  const hasBus = rows.some((row) => halves(row).some(({ busbw }) => !Number.isNaN(toNumber(busbw))));
  return hasBus ? { column: "busbw", words: "bus bandwidth" } : { column: "algbw", words: "algorithm bandwidth" };
}

/** As in the server's Sweep.Passes. Both are tested against spec/testdata/passes.json. */
function startsOver({ rows }: Pass, { size }: SweepRow): boolean {
  return size < (rows.at(-1)?.size ?? 0) || (size === rows[0]?.size && size > 0);
}

export class Sweeps {
  readonly passes: Pass[] = [];
  /** By index. A sweep that began after the load has none here. */
  readonly descriptions = new Map<number, Description>();
  private readonly passCounts = new Map<number, number>();
  private held = 0;

  constructor(sweeps: Sweep[]) {
    for (const { rows, ...description } of sweeps) {
      this.descriptions.set(description.index, description);
      for (const row of rows) this.add(row);
    }
  }

  /** How many sweeps have rows. */
  get count(): number {
    return this.passCounts.size;
  }

  /** How many passes a sweep has had, dropped ones included. */
  passCount(sweep: number): number {
    return this.passCounts.get(sweep) ?? 0;
  }

  add(row: SweepRow) {
    // Drop each rank's times. No page shows them, and on a large run they are most of a row's size.
    for (const half of halves(row)) half.rank_times_us = undefined;
    const root = row.root === null || row.root < 0 ? null : `root ${row.root}`;
    const variant = [row.type, row.redop === "none" ? null : row.redop, root].filter(Boolean).join(" ");
    const last = this.passes.findLast((pass) => pass.sweep === row.sweep);
    if (last?.variant === variant && !startsOver(last, row) && last.rows.length < maxRows) {
      last.rows.push(row);
    } else {
      const number = this.passCount(row.sweep) + 1;
      this.passCounts.set(row.sweep, number);
      this.passes.push({ number, sweep: row.sweep, variant, rows: [row] });
    }
    this.held++;
    while (this.held > maxRows) {
      const oldest = this.passes.shift();
      this.held -= oldest?.rows.length ?? 0;
    }
  }
}

interface Summary {
  /** GB/s, over both halves of every row, as nccl-tests takes it. */
  mean: number;
  peak: { bandwidth: number; size: number };
  /** Microseconds. */
  leastTime: number;
  /** Null if no row was checked. */
  wrong: number | null;
}

export function summarise(rows: SweepRow[]): Summary {
  const { column } = bandwidthOf(rows);
  const summary: Summary = { mean: 0, peak: { bandwidth: 0, size: 0 }, leastTime: Infinity, wrong: null };
  let cells = 0;
  for (const row of rows) {
    for (const half of halves(row)) {
      const bandwidth = toNumber(half[column]);
      cells++;
      summary.mean += (bandwidth - summary.mean) / cells;
      if (bandwidth >= summary.peak.bandwidth) summary.peak = { bandwidth, size: row.size };
      // A row of no bytes times a call that does nothing.
      if (row.size > 0) summary.leastTime = Math.min(summary.leastTime, toNumber(half.time_us));
      if (half.wrong !== null) summary.wrong = (summary.wrong ?? 0) + half.wrong;
    }
  }
  return summary;
}
