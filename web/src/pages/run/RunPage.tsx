// One run: the verdict first, then the evidence.
import { useQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { Link } from "wouter";
import { answer, api, hasStatus } from "../../api/client";
import { mayChange, mayEnter } from "../../api/session";
import type { Identity } from "../../api/types";
import { useLive } from "../../live/useLive";
import { isHeldUp } from "../../model/cause";
import { loadRun } from "../../model/run";
import { Empty, Staleness, Waiting } from "../../ui/notices";
import { useParams } from "../../ui/url";
import { useTitle } from "../../ui/useTitle";
import { Artifacts } from "./Artifacts";
import { Benchmark } from "./Benchmark";
import { Communicators } from "./Communicators";
import { Curves } from "./Curves";
import { Diagnosis } from "./Diagnosis";
import { Environment, Exec } from "./inside";
import { Logs, logRequest } from "./Logs";
import { Parity } from "./Parity";
import { Ranks } from "./Ranks";
import { Spec } from "./Spec";
import { Verdict } from "./Verdict";
import { WorldRanks } from "./world/WorldRanks";

export function RunPage({ id, who }: { id: string; who: Identity }) {
  const [isDeleted, setDeleted] = useState(false);
  return isDeleted ? <Absent title={`Run ${id} was deleted`} /> : <LiveRun id={id} who={who} setDeleted={setDeleted} />;
}

function Absent({ title }: { title: string }) {
  return (
    <Empty title={title}>
      <Link href="/runs">See all runs</Link>
    </Empty>
  );
}

/** A deleted run's stream just closes, so a page that has lost its stream asks whether the run is still there. */
function useIsGone(id: string, disconnected: boolean): boolean {
  const { data } = useQuery({
    queryKey: ["exists", id],
    enabled: disconnected,
    staleTime: 0,
    refetchInterval: 5000,
    queryFn: ({ signal }) => answer(api.GET("/api/v1/progress", { params: { query: { run: [Number(id)] } }, signal })),
  });
  return data?.runs.length === 0;
}

function LiveRun({ id, who, setDeleted }: { id: string; who: Identity; setDeleted(is: boolean): void }) {
  const params = useParams();
  const choice = logRequest(params);
  const live = useLive(["run", id, choice], (signal) => loadRun(id, choice, signal));
  const { model, error } = live;
  useTitle(model ? `${model.current.name} (${model.current.state})` : "Run");
  const isGone = useIsGone(id, live.disconnected);
  useEffect(() => setDeleted(isGone), [isGone, setDeleted]);
  if (hasStatus(error, 404)) return <Absent title={`There is no run ${id}`} />;
  if (!model) return <Waiting error={error} />;
  const run = model.current;
  const isInside = mayChange(who, run) && run.attempt > 0 && !run.imported;
  // The evidence follows the verdict, so the ranks come before the curves while they are held up. The key keeps their state.
  const ranks = <WorldRanks key="ranks" run={run} />;
  return (
    <>
      <Staleness live={live} />
      <Verdict run={run} series={model.series} who={who} />
      <Diagnosis run={run} />
      {isHeldUp(run) && ranks}
      <Curves model={model} />
      {run.kind === "parity" && <Parity run={run} />}
      {!isHeldUp(run) && ranks}
      <Benchmark model={model} />
      <Logs run={run} log={model.log} version={model.log.version} />
      <div className="details">
        <div>
          {!run.imported && <Ranks run={run} />}
          <Communicators run={run} />
          <Artifacts run={run} />
          {isInside && mayEnter(who, run) && run.state === "running" && <Exec run={run} />}
        </div>
        <div>
          <Spec run={run} />
          {isInside && <Environment run={run} />}
        </div>
      </div>
    </>
  );
}
