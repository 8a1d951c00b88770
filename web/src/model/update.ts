// The form that edits a run, and the request that it comes to.
import type { Run, RunUpdate } from "../api/types";

export interface Draft {
  priority: string;
  timeout: string;
  notes: string;
  /** Those of the run's tags that stay. */
  tags: string[];
  newTag: string;
}

export function draftOf({ spec: { priority = 0, timeout = "", notes = "", tags = [] } }: Run): Draft {
  return { priority: String(priority), timeout, notes, tags, newTag: "" };
}

/** Has only what differs between the two. */
export function updateOf(before: Draft, after: Draft): RunUpdate {
  const update: RunUpdate = {};
  const added = after.newTag.trim();
  const removed = before.tags.filter((tag) => !after.tags.includes(tag) && tag !== added);
  if (after.priority !== before.priority) update.priority = Number(after.priority);
  if (after.timeout !== before.timeout) update.timeout = after.timeout.trim() || "0s";
  if (after.notes !== before.notes) update.notes = after.notes;
  if (added) update.add_tags = [added];
  if (removed.length > 0) update.remove_tags = removed;
  return update;
}
