// How a cause or a warning names where it happened.
import type { Cause, Run } from "../api/types";

/** Whether each of a run's processes is one world rank. Under a launcher such as torchrun, one has many. */
export function processesAreRanks(run: Run): boolean {
  return (run.spec.launch ?? "per_rank") === "per_rank";
}

export function processNoun(run: Run): string {
  return processesAreRanks(run) ? "rank" : "process";
}

/** The world rank, if it is known, and the process only where that is another number. */
export function placeOf(cause: Cause): { rank?: number; process?: number } {
  const rank = cause.world_rank ?? undefined;
  const process = cause.rank ?? undefined;
  return { rank, process: process === rank ? undefined : process };
}

/** Such as " on rank 3 (process 0)". It is empty if the cause singles out neither. */
export function onPlace(cause: Cause): string {
  const { rank, process } = placeOf(cause);
  if (rank === undefined) return process === undefined ? "" : ` on process ${process}`;
  return process === undefined ? ` on rank ${rank}` : ` on rank ${rank} (process ${process})`;
}

/** What kind of thing is at fault, such as "the network", if the cause tells. */
export function pointsAt({ points_at }: Cause): string | undefined {
  return points_at && points_at !== "none" ? `the ${points_at}` : undefined;
}

/** The cause and the warnings of the current attempt. */
function verdicts(run: Run): Cause[] {
  const all = run.cause ? [run.cause, ...run.warnings] : run.warnings;
  return all.filter(({ attempt = run.attempt }) => attempt === run.attempt);
}

const standstills = ["hang", "collective-mismatch"];
const delays = ["straggler", "input-bound"];

/** The verdict that ranks stand still, if there is one. */
export function hangOf(run: Run): Cause | undefined {
  return verdicts(run).find(({ code }) => standstills.includes(code));
}

/** Whether a verdict says that ranks stand still, or lose time. */
export function isHeldUp(run: Run): boolean {
  return verdicts(run).some(({ code }) => standstills.includes(code) || delays.includes(code));
}

/** The world ranks that verdicts name, each with the code of its most urgent one. That of a hang comes first. */
export function namedRanks(run: Run): Map<number, string> {
  const named = new Map<number, string>();
  for (const cause of [hangOf(run), ...verdicts(run)]) {
    if (cause?.world_rank != null && !named.has(cause.world_rank)) named.set(cause.world_rank, cause.code);
  }
  return named;
}
