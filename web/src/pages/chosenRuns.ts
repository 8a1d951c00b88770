// The runs that are ticked in the list. Their ids are in the URL, so they outlast a search, a reload and Back.
import { useQueries } from "@tanstack/react-query";
import { answer, api, hasStatus } from "../api/client";
import type { Run } from "../api/types";
import { useParams } from "../ui/url";

export interface ChosenRuns {
  /** In the order in which they were ticked, less any that turn out not to exist. */
  ids: string[];
  /** Those that have loaded. */
  runs: Run[];
  set(ids: string[]): void;
}

/** `listed` is the page of runs, once it has loaded. Chosen runs that are not on it are fetched. */
export function useChosenRuns(listed: Run[] | undefined): ChosenRuns {
  const params = useParams();
  const asked = [...new Set(params.text("chosen")?.split(","))].filter((id) => /^\d{1,15}$/.test(id));
  const unlisted = listed ? asked.filter((id) => !listed.some((run) => run.id === id)) : [];
  const fetched = useQueries({
    queries: unlisted.map((id) => ({
      queryKey: ["chosen-run", id],
      queryFn: ({ signal }: { signal: AbortSignal }) =>
        answer(api.GET("/api/v1/runs/{id}", { params: { path: { id } }, signal })),
    })),
  });
  const gone = unlisted.filter((_, i) => hasStatus(fetched[i]?.error, 404));
  const ids = asked.filter((id) => !gone.includes(id));
  const known = [...(listed ?? []), ...fetched.flatMap(({ data }) => data ?? [])];
  return {
    ids,
    runs: ids.flatMap((id) => known.find((run) => run.id === id) ?? []),
    set: (next) => params.set({ chosen: next.join() }),
  };
}
