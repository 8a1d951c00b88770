// One run: the verdict first, then the evidence.
import { Link } from "wouter";
import { hasStatus } from "../../api/client";
import { mayChange } from "../../api/session";
import type { Identity } from "../../api/types";
import { useLive } from "../../live/useLive";
import { loadRun } from "../../model/run";
import { Empty, Staleness, Waiting } from "../../ui/notices";
import { useParams } from "../../ui/url";
import { useTitle } from "../../ui/useTitle";
import { Benchmark } from "./Benchmark";
import { Curves } from "./Curves";
import { Diagnosis } from "./Diagnosis";
import { Artifacts, Ranks, Spec } from "./details";
import { Environment, Exec } from "./inside";
import { Logs } from "./Logs";
import { Communicators, TimeByRank } from "./ranks";
import { Verdict } from "./Verdict";

export function RunPage({ id, who }: { id: string; who: Identity }) {
  const params = useParams();
  const choice = { rank: params.number("rank"), attempt: params.number("attempt") };
  const live = useLive(["run", id, choice], (signal) => loadRun(id, choice, signal));
  const { model, error } = live;
  useTitle(model ? `${model.current.name} (${model.current.state})` : "Run");
  if (hasStatus(error, 404) || model?.current.deleted) {
    return (
      <Empty title={model ? `Run ${id} was deleted` : `There is no run ${id}`}>
        <Link href="/runs">See all runs</Link>
      </Empty>
    );
  }
  if (!model) return <Waiting error={error} />;
  const run = model.current;
  const isInside = mayChange(who, run) && run.attempt > 0 && !run.imported;
  return (
    <>
      <Staleness live={live} />
      <Verdict run={run} series={model.series} who={who} />
      <Diagnosis run={run} />
      <Curves run={run} series={model.series} />
      <TimeByRank run={run} times={model.rankTimes.slowestFirst()} />
      <Benchmark model={model} />
      <Logs run={run} log={model.log} version={model.log.version} />
      <div className="details">
        <div>
          {!run.imported && <Ranks run={run} />}
          <Communicators run={run} />
          <Artifacts run={run} />
          {isInside && run.state === "running" && <Exec run={run} />}
        </div>
        <div>
          <Spec run={run} />
          {isInside && <Environment run={run} />}
        </div>
      </div>
    </>
  );
}
