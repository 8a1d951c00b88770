// One run: the verdict first, then the evidence.
import { Link } from "wouter";
import { hasStatus } from "../../api/client";
import type { Identity } from "../../api/types";
import { useLive } from "../../live/useLive";
import { loadRun } from "../../model/run";
import { Empty, Staleness, Waiting } from "../../ui/notices";
import { useNumberParam } from "../../ui/url";
import { useTitle } from "../../ui/useTitle";
import { Benchmark } from "./Benchmark";
import { Curves } from "./Curves";
import { Artifacts, Ranks, Spec } from "./details";
import { Logs } from "./Logs";
import { Verdict } from "./Verdict";

export function RunPage({ id, who }: { id: string; who: Identity }) {
  const [logRank, setLogRank] = useNumberParam("rank");
  const live = useLive(["run", id, logRank], (signal) => loadRun(id, logRank, signal));
  const { model, error } = live;
  useTitle(model ? `${model.current.name} (${model.current.state})` : "Run");
  if (hasStatus(error, 404)) {
    return (
      <Empty title={`There is no run ${id}`}>
        <Link href="/">See all runs</Link>
      </Empty>
    );
  }
  if (!model) return <Waiting error={error} />;
  const run = model.current;
  return (
    <>
      <Staleness live={live} />
      <Verdict run={run} curves={model.curves} who={who} />
      <Curves run={run} curves={model.curves} />
      <Benchmark model={model} />
      <Logs run={run} log={model.log} version={model.log.version} rank={logRank} onRank={setLogRank} />
      <div className="details">
        <div>
          <Ranks run={run} />
          <Artifacts run={run} />
        </div>
        <Spec run={run} />
      </div>
    </>
  );
}
