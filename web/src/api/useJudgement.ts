// What the server makes of a run's points. The stream brings only the points, so a page asks again as they arrive.
import { keepPreviousData, useQuery } from "@tanstack/react-query";

interface Options<T> {
  key: unknown[];
  /** Grows when points arrive. While it stays the same, nothing is asked. */
  version: number;
  /** The least time between two requests, in milliseconds. */
  interval: number;
  enabled: boolean;
  load(signal: AbortSignal): Promise<T>;
}

export function useJudgement<T>({ key, version, interval, enabled, load }: Options<T>) {
  const { data, error } = useQuery<{ version: number; judgement: T }>({
    queryKey: key,
    enabled,
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => state.data?.version !== version && interval,
    queryFn: async ({ signal }) => ({ version, judgement: await load(signal) }),
  });
  return { data: data?.judgement, error };
}
