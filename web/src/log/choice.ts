// Which part of a run's log a page shows, and so which part it asks the server for.
import type { Run } from "../api/types";

/** The end of a larger run's log is shown for rank 0 only, unless all ranks are asked for. */
const maxInterleavedRanks = 256;

export interface LogChoice {
  rank?: number;
  attempt?: number;
}

/** What a page's address asks for. */
export interface LogRequest extends LogChoice {
  /** Asks for all ranks of however large a run. */
  allRanks?: boolean;
  /** Says that a search is shown in place of the log's end. */
  searching?: boolean;
}

/** How many ranks have a log. Under a launcher, one of them holds the output of many world ranks. */
export function loggedRanks(run: Run): number {
  if (run.imported) return 1;
  return run.ranks?.length || (run.spec.launch === "per_node" || run.spec.launch === "leader" ? 1 : run.world_size);
}

/** A batch job has a process for each task of each step, and the run does not list those. */
function hasProcess(run: Run, process: number): boolean {
  return process < loggedRanks(run) || Boolean(run.spec.slurm);
}

/** What a link asks for, less any rank or attempt that the run lacks. */
export function existing(run: Run, { rank, attempt }: LogChoice): LogChoice {
  return {
    rank: rank !== undefined && hasProcess(run, rank) ? rank : undefined,
    attempt: attempt && attempt < run.attempt ? attempt : undefined,
  };
}

/** Such as "7-attempt2-rank0.log". The attempt is named once a run has had several. */
export function logFileName(run: Run, { rank, attempt = run.attempt }: LogChoice): string {
  const parts = [run.id, run.attempt > 1 && `attempt${attempt}`, rank !== undefined && `rank${rank}`];
  return `${parts.filter(Boolean).join("-")}.log`;
}

/** The only rank whose lines the log's end shows, if there is one. */
export function tailRank(run: Run, { rank, allRanks }: LogRequest): number | undefined {
  return rank ?? (loggedRanks(run) > maxInterleavedRanks && !allRanks ? 0 : undefined);
}

/** The part of the log to load and follow. It is undefined if the page shows none. */
export function followedLog(run: Run, request: LogRequest): LogChoice | undefined {
  const rank = tailRank(run, request);
  const found = existing(run, { rank, attempt: request.attempt });
  if (request.searching || found.rank !== rank) return undefined;
  return { rank, attempt: found.attempt ?? (run.attempt || undefined) };
}
