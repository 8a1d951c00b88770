// The server's times of world ranks, in words.
import type { RankTime, StepSplit } from "../api/types";
import { duration, integer, seconds } from "../format";

const activities: Record<NonNullable<RankTime["activity"]>, string> = {
  waiting: "waiting for other ranks",
  busy: "busy outside any collective",
  spinning: "spinning without a report",
  silent: "asleep without a report",
  stopped: "stopped by a signal or a debugger",
  gone: "gone",
};

/** How long a rank waits for others: so far, if it stands still, and otherwise in a step. */
export function waitOf({ activity, still_seconds = 0, waiting_seconds }: RankTime): number {
  if (!activity) return waiting_seconds;
  return activity === "waiting" ? still_seconds : 0;
}

/** Whether a rank's probe has stopped reporting. */
export function isUnresponsive({ activity }: RankTime): boolean {
  return activity !== undefined && activity !== "waiting" && activity !== "busy";
}

export function splitOf({ working_seconds, data_seconds = 0, waiting_seconds }: RankTime): StepSplit {
  return { compute_seconds: Math.max(working_seconds - data_seconds, 0), data_seconds, waiting_seconds };
}

export function stepSeconds({ compute_seconds, data_seconds, waiting_seconds }: StepSplit): number {
  return compute_seconds + data_seconds + waiting_seconds;
}

/** Such as "busy 14s". It is empty while the rank moves. */
export function briefActivity({ activity, still_seconds = 0 }: RankTime): string {
  return activity ? `${activity} ${duration(1000 * still_seconds)}` : "";
}

/** Such as "on node-2: a step has 80.0 ms computing, 2 ms for data, 10 ms waiting". */
export function describeRank(time: RankTime): string {
  const { activity, node, still_seconds = 0 } = time;
  const split = splitOf(time);
  const facts = [];
  if (activity) facts.push(`${activities[activity]}, with no progress for ${duration(1000 * still_seconds)}`);
  if (stepSeconds(split) > 0) {
    const data = split.data_seconds > 0 ? `, ${seconds(split.data_seconds)} for data` : "";
    facts.push(
      `a step has ${seconds(split.compute_seconds)} computing${data}, ${seconds(split.waiting_seconds)} waiting`,
    );
  }
  return `${node ? ` on ${node}` : ""}: ${facts.join("; ") || "no step yet"}`;
}

/** Such as "7 waiting, 1 busy", of the ranks that stand still. */
export function countActivities(times: RankTime[]): string {
  const counts = new Map<string, number>();
  for (const { activity } of times) {
    if (activity) counts.set(activity, (counts.get(activity) ?? 0) + 1);
  }
  const commonFirst = [...counts].sort(([, a], [, b]) => b - a);
  return commonFirst.map(([activity, ranks]) => `${integer(ranks)} ${activity}`).join(", ");
}
