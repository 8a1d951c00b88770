// Which of a run's passes is shown, on its own page and beside other runs.
import type { Run } from "../api/types";
import { halves, type Pass, type Sweeps } from "./sweeps";

/** The names of the checks that a pass decided. */
export function decidedBy(pass: Pass, run: Run): string[] {
  return run.checks.filter((check) => isOf(check, pass)).map(({ name }) => name);
}

function isOf(check: Run["checks"][number], pass: Pass): boolean {
  return check.pass === pass.number && (check.sweep ?? 0) === pass.sweep;
}

function hasWrongElements({ rows }: Pass): boolean {
  return rows.some((row) => halves(row).some(({ wrong }) => wrong));
}

/** The pass that the verdict rests on: the first with wrong elements, or else a check's, a failed one's first. */
export function judgedPass(passes: Pass[], run: Run): Pass | undefined {
  const wrong = run.cause?.code === "wrong-result" ? passes.find(hasWrongElements) : undefined;
  const checks = run.checks.toSorted((a, b) => Number(a.passed) - Number(b.passed));
  return wrong ?? checks.flatMap((check) => passes.find((pass) => isOf(check, pass)) ?? [])[0];
}

/** Such as "pass 2 of 3", or "sweep 1, pass 2 of 3" in a run of several. Sweeps count from 0, as in the CSV. */
export function passName(pass: Pass, sweeps: Sweeps): string {
  const name = `pass ${pass.number} of ${sweeps.passCount(pass.sweep)}`;
  return sweeps.count > 1 ? `sweep ${pass.sweep}, ${name}` : name;
}

/** What a pass measures, such as "all_reduce, float sum". */
export function workOf(pass: Pass, sweeps: Sweeps): string {
  return [sweeps.descriptions.get(pass.sweep)?.collective, pass.variant].filter(Boolean).join(", ") || "not stated";
}

export interface Swept {
  run: Run;
  sweeps: Sweeps;
}

/** The pass that stands for a run: the judged one, or else the latest. With `work`, only passes of that count. */
export function passFor({ run, sweeps }: Swept, work?: string): Pass | undefined {
  const passes = sweeps.passes.filter((pass) => work === undefined || workOf(pass, sweeps) === work);
  return judgedPass(passes, run) ?? passes.at(-1);
}

/** All that some runs measured, with what most of them have first. Among equals, a run's own choice leads. */
export function worksOf(all: Swept[]): string[] {
  const runsWith = new Map<string, number>();
  for (const swept of all) {
    const own = passFor(swept);
    const passes = own ? [own, ...swept.sweeps.passes] : [];
    for (const work of new Set(passes.map((pass) => workOf(pass, swept.sweeps)))) {
      runsWith.set(work, (runsWith.get(work) ?? 0) + 1);
    }
  }
  return [...runsWith].sort(([, a], [, b]) => b - a).map(([work]) => work);
}
