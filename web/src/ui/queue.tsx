// The order in which queued runs would start, which only the server knows.
import { useQuery } from "@tanstack/react-query";
import { answer, api } from "../api/client";
import type { Run } from "../api/types";
import { withPlace } from "../model/runs";
import type { Column } from "./Table";
import { Until } from "./time";

/** The most runs that the head of the queue has. */
const headSize = 100;

export const queueColumns = {
  position: { title: "Position", width: 72, numeric: true, cell: (run) => run.queue_position },
  start: {
    title: "Expected start",
    width: 112,
    numeric: true,
    cell: (run) => run.expected_start && <Until time={run.expected_start} />,
  },
} satisfies Record<string, Column<Run>>;

/** The first of the queued runs, in the order that the server is asked for every few seconds. Those that it has yet to place come last. */
export function useQueueHead(queued: Run[]): Run[] {
  const { data } = useQuery({
    queryKey: ["queue"],
    queryFn: ({ signal }) =>
      answer(api.GET("/api/v1/runs", { params: { query: { sort: "queue", limit: headSize } }, signal })),
    enabled: queued.length > 0,
    refetchInterval: 3000,
  });
  const unlisted = new Map(queued.map((run) => [run.id, run]));
  const head: Run[] = [];
  for (const listed of data?.runs ?? []) {
    const run = unlisted.get(listed.id);
    if (run) head.push(withPlace(run, listed));
    unlisted.delete(listed.id);
  }
  return data?.next && head.length > 0 ? head : [...head, ...unlisted.values()].slice(0, headSize);
}
