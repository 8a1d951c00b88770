// The requests behind a group's table. They are repeated while the group goes on, and once more at its end.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { answer, api } from "../../api/client";
import { type Group, hasEnded, type RunResults } from "../../api/types";

function loadPage(id: string, query: { name?: string[]; limit?: number; cursor?: string }, signal: AbortSignal) {
  return answer(api.GET("/api/v1/groups/{id}/results", { params: { path: { id }, query }, signal }));
}

/** A larger group costs the server more, so it is asked for less often. */
const refreshInterval = (group: Group) => !hasEnded(group) && 2000 + group.size;

export function useSeriesNames(group: Group) {
  return useQuery({
    queryKey: ["group-names", group.id, hasEnded(group)],
    placeholderData: keepPreviousData,
    refetchInterval: refreshInterval(group),
    queryFn: async ({ signal }) => (await loadPage(group.id, { limit: 1 }, signal)).names ?? [],
  });
}

/** All of the group's runs, with the last values of some series. It waits until those are known. */
export function useRows(group: Group, name: string[] | undefined) {
  return useQuery({
    queryKey: ["group-rows", group.id, hasEnded(group), name],
    enabled: name !== undefined,
    placeholderData: keepPreviousData,
    structuralSharing: false,
    refetchInterval: refreshInterval(group),
    async queryFn({ signal }) {
      const rows: RunResults[] = [];
      let cursor: string | undefined;
      do {
        const page = await loadPage(group.id, { name, cursor }, signal);
        rows.push(...page.runs);
        cursor = page.next;
      } while (cursor);
      return rows;
    },
  });
}
