// What the world ranks do, as the probe or the built-in ranks report it. A run that reports nothing shows nothing here.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { memo, useMemo } from "react";
import { answer, api } from "../../../api/client";
import { hasEnded, type RankTimes, type Run } from "../../../api/types";
import { hangOf, namedRanks, processesAreRanks } from "../../../model/cause";
import { Failure } from "../../../ui/notices";
import { useParams } from "../../../ui/url";
import { OneRank } from "./OneRank";
import { RankMap } from "./RankMap";
import { Stacks } from "./Stacks";
import { TimeByRank } from "./TimeByRank";

/** Milliseconds between two requests. An answer grows with the ranks, and for a built-in run the server reads two series of each. */
function intervalOf(run: Run): number {
  return 1000 + run.world_size * (run.kind === "command" ? 0.25 : 2);
}

/** It asks by the clock, since ranks that hang send no frame, and at once when the verdict changes. */
function useRankTimes(run: Run) {
  return useQuery({
    queryKey: ["rank-times", run.id, run.attempt, hasEnded(run), [...namedRanks(run)], hangOf(run)?.code],
    enabled: run.kind !== "bench" && run.kind !== "diagnose",
    placeholderData: keepPreviousData,
    structuralSharing: false,
    refetchInterval: !hasEnded(run) && run.attempt > 0 && intervalOf(run),
    queryFn: ({ signal }) =>
      answer(api.GET("/api/v1/runs/{id}/rank-times", { params: { path: { id: run.id } }, signal })),
  });
}

/** Times that do not come from the probe lack their nodes, which the run's processes have. */
function withNodes(times: RankTimes, run: Run): RankTimes {
  if (times.ranks[0]?.node || !processesAreRanks(run)) return times;
  const nodes = new Map(run.ranks?.map(({ rank, node }) => [rank, node]));
  return { ...times, ranks: times.ranks.map((time) => ({ ...time, node: nodes.get(time.world_rank) })) };
}

/** The times name a straggler before it has lasted long enough for a warning. */
function withStraggler(named: Map<number, string>, times?: RankTimes): Map<number, string> {
  const rank = times?.straggler?.world_rank;
  return rank === undefined || named.has(rank) ? named : new Map([...named, [rank, "straggler"]]);
}

export const WorldRanks = memo(function WorldRanks({ run }: { run: Run }) {
  const chosen = useParams().number("world_rank");
  const { data, error } = useRankTimes(run);
  const times = useMemo(() => data && withNodes(data, run), [data, run]);
  const named = useMemo(() => withStraggler(namedRanks(run), times), [run, times]);
  const byRank = useMemo(() => new Map(times?.ranks.map((time) => [time.world_rank, time])), [times]);
  const isHung = hangOf(run) !== undefined;
  const isProbed = run.kind === "command" && !run.imported && run.spec.probe !== false;
  const hasStacks = isProbed && (isHung || (byRank.size > 0 && run.state !== "succeeded"));
  const stacks = hasStacks && <Stacks key="stacks" run={run} named={named} />;
  return (
    <>
      <Failure error={error} />
      {times && byRank.size > 1 && <RankMap {...{ run, times, byRank, named, chosen }} />}
      {chosen !== undefined && byRank.size > 0 && (
        <OneRank
          key={chosen}
          run={run}
          worldRank={chosen}
          hasReported={byRank.has(chosen)}
          interval={intervalOf(run)}
        />
      )}
      {isHung && stacks}
      {times && byRank.size > 0 && <TimeByRank run={run} times={times} named={named} />}
      {!isHung && stacks}
    </>
  );
});
