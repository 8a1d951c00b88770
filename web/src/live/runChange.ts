// Applies a run_change frame to the run that it is about.
import type { Run, RunChange } from "../api/types";

/** A new run. Lists that did not change are shared with the old one. */
export function applyChange(run: Run, change: RunChange): Run {
  const next: Run = { ...run, ...change.fields };
  for (const key of change.removed ?? []) Reflect.deleteProperty(next, key);
  if (change.new_ranks) next.ranks = change.ranks ?? [];
  else if (change.ranks) next.ranks = replaced(run.ranks, change.ranks, ({ rank }) => rank);
  if (change.attempts) next.attempts = replaced(run.attempts, change.attempts, ({ number }) => number - 1);
  return next;
}

function replaced<T>(list: T[] | undefined, changed: T[], indexOf: (item: T) => number): T[] {
  const next = [...(list ?? [])];
  for (const item of changed) next[indexOf(item)] = item;
  return next;
}
