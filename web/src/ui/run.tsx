// Parts of a run that lists and its own page show.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { answer, api } from "../api/client";
import { hasEnded, type Progress, type Run, toNumber } from "../api/types";
import { smooth } from "../charts/figure";
import { autoScale } from "../charts/scale";
import { bytes, count, integer, number } from "../format";
import { Status } from "./Status";
import type { Column } from "./Table";
import { Age, Elapsed } from "./time";
import { runPath } from "./url";

export function runSize(run: Run): string {
  return `${count(run.world_size, "rank")} on ${count(run.spec.nodes ?? 1, "node")}`;
}

/** What the run was given or, until it is placed, what it asks for. */
export function RunDevice({ run }: { run: Run }) {
  if (run.imported && !run.device) return <span className="muted">imported</span>;
  return run.device ? <span className="tag">{run.device}</span> : <span className="muted">{run.spec.device}</span>;
}

export function cancelRun(id: string, query?: { force: boolean }) {
  return answer(api.POST("/api/v1/runs/{id}/cancel", { params: { path: { id }, query } }));
}

/** A failure's reason stands out, and a queued run's is shown at length. Any other is kept brief. */
function reasonClass({ state }: Run): string {
  if (state === "failed") return "clamp";
  return state === "queued" ? "clamp muted" : "clamp brief muted";
}

export const runColumns = {
  id: { title: "Run", width: 56, cell: (run) => run.id },
  state: { title: "State", width: 104, plain: true, cell: (run) => <Status state={run.state} /> },
  name: {
    title: "Name",
    width: 156,
    plain: true,
    cell: (run) => (
      <Link href={runPath(run.id)} className="clamp" title={run.name}>
        {run.name}
      </Link>
    ),
  },
  reason: {
    title: "Reason",
    plain: true,
    cell: (run) => (
      <span className={reasonClass(run)} title={run.reason}>
        {run.reason}
      </span>
    ),
  },
  size: {
    title: "Ranks",
    width: 96,
    cell: (run) => (
      <span title={runSize(run)}>
        {integer(run.world_size)} <RunDevice run={run} />
      </span>
    ),
  },
  user: { title: "User", width: 76, minor: true, cell: (run) => <span className="clip">{run.user}</span> },
  age: { title: "Submitted", width: 92, plain: true, numeric: true, cell: (run) => <Age of={run.created_at} /> },
  elapsed: { title: "Duration", width: 84, minor: true, numeric: true, cell: (run) => <Elapsed run={run} /> },
} satisfies Record<string, Column<Run>>;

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
  // Thinning keeps each stretch's extremes, which at this size would draw only a zigzag.
  const { place } = autoScale(values);
  const heights = smooth(
    values.map((value) => place(value) ?? Number.NaN),
    values.length > 20 ? 0.75 : 0,
  ).map((height) => (Number.isNaN(height) ? null : height));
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
