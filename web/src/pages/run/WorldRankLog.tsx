// The log of one world rank. Under a launcher, the server picks its lines out of the processes' logs.
import { useQuery } from "@tanstack/react-query";
import { answer, api } from "../../api/client";
import type { Run } from "../../api/types";
import { Failure } from "../../ui/notices";
import { Text } from "../../ui/Text";
import { useParams } from "../../ui/url";

const tailLines = 200;

interface Props {
  run: Run;
  worldRank: number;
  /** By default, the current one. */
  attempt?: number;
}

/** It is read once and not followed, since the server may have to go through the whole log. */
export function WorldRankLog({ run, worldRank, attempt }: Props) {
  const params = useParams();
  const { data, error, isFetching, refetch } = useQuery({
    queryKey: ["world-rank-log", run.id, run.state, attempt ?? run.attempt, worldRank],
    queryFn: async ({ signal }) => {
      const params = { path: { id: run.id }, query: { world_rank: worldRank, attempt, tail: tailLines } };
      // An empty answer has no body.
      return (await answer(api.GET("/api/v1/runs/{id}/logs", { params, parseAs: "text", signal }))) ?? "";
    },
  });
  return (
    <>
      <div className="controls found">
        <output>{isFetching ? "Reading…" : `The end of world rank ${worldRank}'s lines`}</output>
        <span className="controls end">
          <button type="button" onClick={() => refetch()}>
            Read again
          </button>
          <button type="button" onClick={() => params.set({ world_log: "" })}>
            Back to all ranks
          </button>
        </span>
      </div>
      <Failure error={error} />
      {data === "" && <p className="muted">No line is labelled as this rank's. Go back to all ranks for the others.</p>}
      {data && <Text>{data}</Text>}
    </>
  );
}
