// The columns that show how far runs have come.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { answer, api } from "../api/client";
import { hasEnded, type Progress, type Run, toNumber } from "../api/types";
import { autoScale } from "../charts/scale";
import { bytes, integer, number } from "../format";
import { describePull } from "../model/command";
import type { Column } from "./Table";

/** The most runs that the server reports on at once. */
const maxProgress = 200;

/** The cluster's stream carries no points, so the progress of runs under way is asked for every few seconds. */
function useProgress(runs: Run[], isUnderWay: boolean): Progress[] {
  const run = runs
    .filter((each) => each.attempt > 0 && hasEnded(each) !== isUnderWay)
    .slice(0, maxProgress)
    .map(({ id }) => Number(id));
  const { data } = useQuery({
    queryKey: ["progress", isUnderWay, run],
    enabled: run.length > 0,
    placeholderData: keepPreviousData,
    refetchInterval: isUnderWay && 2000,
    queryFn: ({ signal }) => answer(api.GET("/api/v1/progress", { params: { query: { run } }, signal })),
  });
  return data?.runs ?? [];
}

export function useProgressColumns(runs: Run[]): Column<Run>[] {
  const known = new Map([...useProgress(runs, true), ...useProgress(runs, false)].map((each) => [each.run, each]));
  return [
    { title: "Progress", width: 128, plain: true, cell: (run) => <Reached run={run} progress={known.get(run.id)} /> },
    { title: "Loss", width: 152, plain: true, cell: (run) => <Sparkline points={known.get(run.id)?.loss ?? []} /> },
  ];
}

function Reached({ run, progress }: { run: Run; progress?: Progress }) {
  const pull = describePull(run);
  if (pull) return pull;
  const step = progress?.loss.at(-1)?.[0];
  if (step === undefined) return progress?.size == null ? null : `up to ${bytes(progress.size)}`;
  const done = toNumber(step);
  const steps = run.spec.train?.steps;
  if (!steps) return `step ${integer(done)}`;
  return (
    <span className="reached">
      {integer(done)} / {integer(steps)}
      {!hasEnded(run) && <progress aria-label="Steps done" value={done} max={steps} />}
    </span>
  );
}

function Sparkline({ points }: { points: Progress["loss"] }) {
  const steps = points.map(([step = 0]) => toNumber(step));
  const values = points.map(([, value = 0]) => toNumber(value));
  const first = steps[0] ?? 0;
  const last = steps.at(-1);
  const latest = values.at(-1);
  if (last === undefined || latest === undefined) return null;
  // These are each stretch's extremes, so a noisy loss draws as a band. Their average would not be the loss's.
  const heights = values.map(autoScale(values).place);
  const drawn = heights.filter((height) => height !== null);
  const bottom = Math.min(...drawn);
  const top = Math.max(...drawn);
  const path = heights.map((height, i) => {
    if (height === null) return "";
    const x = ((steps[i] ?? 0) - first) / (last - first || 1);
    const y = (top - height) / (top - bottom || 1);
    return `${heights[i - 1] == null ? "M" : "L"}${(1 + 62 * x).toFixed(1)} ${(1 + 14 * y).toFixed(1)}`;
  });
  return (
    <span className="sparkline">
      <svg viewBox="0 0 64 16" aria-hidden="true">
        <path d={path.join("")} />
      </svg>
      <span className={Number.isFinite(latest) ? undefined : "bad"}>{number(latest, 3)}</span>
    </span>
  );
}
