// How a cause or a warning names where it happened.
import type { Cause, Run } from "../api/types";

/** Whether each of a run's processes is one world rank. Under a launcher such as torchrun, one has many. */
export function processesAreRanks(run: Run): boolean {
  return (run.spec.launch ?? "per_rank") === "per_rank";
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
