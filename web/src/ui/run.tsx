import { Link } from "wouter";
import { answer, api } from "../api/client";
import type { Run } from "../api/types";
import { count, integer } from "../format";
import { Status } from "./Status";
import type { Column } from "./Table";
import { Age, Elapsed } from "./time";
import { runPath, runsPath } from "./url";

/** An imported log need not say how many ranks wrote it, and its spec then has the default of one. */
export function runSize(run: Run): string | undefined {
  if (run.imported && run.world_size === 1) return undefined;
  return `${count(run.world_size, "rank")} on ${count(run.spec.nodes ?? 1, "node")}`;
}

/** What the run was given or, until it is placed, what it asks for. */
export function RunDevice({ run }: { run: Run }) {
  if (run.imported && !run.device) return <span className="muted">imported</span>;
  return run.device ? <span className="tag">{run.device}</span> : <span className="muted">{run.spec.device}</span>;
}

/** A name wraps and is never cut short, since those of a sweep's runs differ only at their ends. */
export function RunLink({ id, name }: { id: string; name: string }) {
  return (
    <Link href={runPath(id)} className="whole">
      {name}
    </Link>
  );
}

/** Each leads to the runs that have it. */
export function Tags({ of, pathOf = (tag) => runsPath({ tag }) }: { of: string[]; pathOf?(tag: string): string }) {
  return (
    <span className="tags">
      {of.map((tag) => (
        <Link key={tag} href={pathOf(tag)} className="tag run-tag" title={tag}>
          {tag}
        </Link>
      ))}
    </span>
  );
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
  id: { title: "Run", width: 80, cell: (run) => run.id },
  state: { title: "State", width: 104, plain: true, cell: (run) => <Status state={run.state} /> },
  name: {
    title: "Name",
    width: 156,
    plain: true,
    cell: (run) => <RunLink id={run.id} name={run.name} />,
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
        {runSize(run) && integer(run.world_size)} <RunDevice run={run} />
      </span>
    ),
  },
  user: { title: "User", width: 76, minor: true, cell: (run) => <span className="clip">{run.user}</span> },
  age: { title: "Submitted", width: 92, plain: true, numeric: true, cell: (run) => <Age of={run.created_at} /> },
  elapsed: { title: "Duration", width: 84, minor: true, numeric: true, cell: (run) => <Elapsed run={run} /> },
} satisfies Record<string, Column<Run>>;
