import { Link, useSearchParams } from "wouter";
import type { Run, RunState } from "../api/types";
import { useLive } from "../live/useLive";
import { loadRuns, type RunsModel, type RunsView } from "../model/runs";
import { Command, Empty, Staleness, Waiting } from "../ui/notices";
import { RunDevice, runSize } from "../ui/run";
import { Status } from "../ui/Status";
import { type Column, Table } from "../ui/Table";
import { Age, Elapsed } from "../ui/time";
import { runPath } from "../ui/url";
import { useTitle } from "../ui/useTitle";

const filters: (RunState | undefined)[] = [undefined, "queued", "running", "succeeded", "failed", "cancelled"];

const columns: Column<Run>[] = [
  { title: "Run", width: 68, cell: (run) => run.id },
  { title: "State", width: 108, plain: true, cell: (run) => <Status state={run.state} /> },
  {
    title: "Name",
    width: 190,
    plain: true,
    cell: (run) => (
      <Link href={runPath(run.id)} className="clip" title={run.name}>
        {run.name}
      </Link>
    ),
  },
  {
    title: "Reason",
    plain: true,
    cell: (run) => (
      <span className={run.state === "failed" ? "clamp" : "clamp muted"} title={run.reason}>
        {run.reason}
      </span>
    ),
  },
  { title: "Kind", width: 84, minor: true, cell: (run) => run.kind },
  { title: "Size", width: 156, plain: true, cell: runSize },
  { title: "Device", width: 64, plain: true, cell: (run) => <RunDevice run={run} /> },
  { title: "User", width: 84, minor: true, cell: (run) => <span className="clip">{run.user}</span> },
  { title: "Submitted", width: 86, plain: true, numeric: true, cell: (run) => <Age of={run.created_at} /> },
  { title: "Duration", width: 86, minor: true, numeric: true, cell: (run) => <Elapsed run={run} /> },
];

function viewPath({ state, page }: RunsView): string {
  const query = String(new URLSearchParams({ ...(state && { state }), ...(page && { page }) }));
  return query ? `/?${query}` : "/";
}

export function RunsPage() {
  useTitle("Runs");
  const [params] = useSearchParams();
  const view = { state: filters.find((state) => state === params.get("state")), page: params.get("page") || undefined };
  const live = useLive(["runs", view], (signal) => loadRuns(view, signal));
  return (
    <>
      <header className="heading">
        <h1>Runs</h1>
        <nav className="choices" aria-label="State">
          {filters.map((state) => (
            <Link key={state ?? ""} href={viewPath({ state })} className="choice" aria-current={state === view.state}>
              {state ?? "all"}
            </Link>
          ))}
        </nav>
      </header>
      {live.model && <Staleness live={live} />}
      {live.model ? <Runs model={live.model} /> : <Waiting error={live.error} />}
    </>
  );
}

function Runs({ model: { runs, next, view } }: { model: RunsModel }) {
  const { state, page } = view;
  if (runs.length === 0 && (state || page)) {
    return (
      <Empty title={page ? "There are no more runs" : `There are no ${state} runs`}>
        <Link href="/">See all runs</Link>
      </Empty>
    );
  }
  if (runs.length === 0) {
    return (
      <Empty title="No runs yet">
        <p>Measure all-reduce bandwidth between two nodes. The run appears here as soon as it is submitted.</p>
        <Command text="ringside bench all_reduce -b 8 -e 64M -f 2 --nodes 2" />
      </Empty>
    );
  }
  return (
    <>
      <div className="panel">
        <Table label="Runs" columns={columns} rows={runs} rowKey={(run) => run.id} maxHeight="calc(100vh - 170px)" />
      </div>
      {(page || next) && (
        <nav className="paging" aria-label="Paging">
          {page && <Link href={viewPath({ state })}>← Newest</Link>}
          {next && <Link href={viewPath({ state, page: next })}>Older →</Link>}
        </nav>
      )}
    </>
  );
}
