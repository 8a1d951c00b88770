import { useQueryClient } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { Link } from "wouter";
import { queryOf } from "../api/client";
import { mayChange, maySubmit } from "../api/session";
import { hasEnded, type Identity, kinds, type Run, type RunState } from "../api/types";
import { count } from "../format";
import { useLive } from "../live/useLive";
import { loadRuns, type RunsModel, type RunsView, sorts } from "../model/runs";
import { Choice, Confirm, Typed } from "../ui/controls";
import { Command, Empty, Staleness, Waiting } from "../ui/notices";
import { cancelRun, runColumns, useProgressColumns } from "../ui/run";
import { type Column, Table } from "../ui/Table";
import { useParams } from "../ui/url";
import { useTitle } from "../ui/useTitle";

const filters: (RunState | undefined)[] = [undefined, "queued", "running", "succeeded", "failed", "cancelled"];

const sortWords = { newest: "Newest first", oldest: "Oldest first", name: "By name", longest: "Longest first" };

const viewPath = (view: RunsView) => `/runs${queryOf({ ...view })}`;

export function RunsPage({ who }: { who: Identity }) {
  useTitle("Runs");
  const params = useParams();
  const view: RunsView = {
    state: filters.find((state) => state === params.text("state")),
    kind: kinds.find((kind) => kind === params.text("kind")),
    sort: sorts.find((sort) => sort === params.text("sort")),
    q: params.text("q"),
    page: params.text("page"),
  };
  const live = useLive(["runs", view], (signal) => loadRuns(view, signal));
  useFreshSearch(live.model);
  // Runs stay chosen through searches, so that any two can be compared.
  const [chosen, setChosen] = useState<Run[]>([]);
  const current = chosen.map((run) => live.model?.runs.find(({ id }) => id === run.id) ?? run);
  const narrow = (name: string) => (value: string) => params.set({ [name]: value, page: "" });
  return (
    <>
      <header className="heading">
        <h1>Runs</h1>
        <nav className="choices" aria-label="State">
          {filters.map((state) => (
            <Link
              key={state ?? ""}
              href={viewPath({ ...view, state, page: undefined })}
              className="choice"
              aria-current={state === view.state}
            >
              {state ?? "all"}
            </Link>
          ))}
        </nav>
      </header>
      <div className="controls">
        <Typed label="Search name, user or reason" value={view.q ?? ""} onChange={narrow("q")} />
        <Choice
          label="Kind"
          value={view.kind}
          options={[["", "All kinds"], ...kinds.map((kind) => [kind, kind] as const)]}
          onChange={narrow("kind")}
        />
        <Choice
          label="Order"
          value={view.sort ?? "newest"}
          options={sorts.map((sort) => [sort, sortWords[sort]])}
          onChange={narrow("sort")}
        />
        <Chosen runs={current} who={who} clear={() => setChosen([])} />
      </div>
      {live.model && <Staleness live={live} />}
      {live.model ? <Runs model={live.model} chosen={chosen} setChosen={setChosen} /> : <Waiting error={live.error} />}
    </>
  );
}

/** Repeats a search that frames have put in doubt. It waits a second, so that a busy cluster costs few searches. */
function useFreshSearch(model: RunsModel | undefined) {
  const client = useQueryClient();
  const doubtful = model?.needsSearch ? model : undefined;
  useEffect(() => {
    if (!doubtful) return;
    const timer = setTimeout(() => client.refetchQueries({ queryKey: ["runs", doubtful.view] }), 1000);
    return () => clearTimeout(timer);
  }, [client, doubtful]);
}

function Chosen({ runs, who, clear }: { runs: Run[]; who: Identity; clear(): void }) {
  const cancellable = runs.filter((run) => !hasEnded(run) && mayChange(who, run));
  if (runs.length === 0) return <span className="end muted">Tick runs to compare them</span>;
  return (
    <span className="controls end">
      <span className="muted">{count(runs.length, "run")} chosen</span>
      {runs.length > 1 && (
        <Link className="button" href={`/compare?runs=${runs.map(({ id }) => id)}`}>
          Compare
        </Link>
      )}
      {runs.length === 1 && maySubmit(who) && !runs[0]?.imported && (
        <Link className="button" href={`/submit?from=${runs[0]?.id}`}>
          Resubmit
        </Link>
      )}
      {cancellable.length > 0 && (
        <Confirm
          label={`Cancel ${count(cancellable.length, "run")}`}
          yes="Yes, cancel"
          act={() => Promise.all(cancellable.map(({ id }) => cancelRun(id))).then(clear)}
        />
      )}
      <button type="button" className="quiet" onClick={clear}>
        Clear
      </button>
    </span>
  );
}

function Runs({
  model: { runs, next, view },
  chosen,
  setChosen,
}: {
  model: RunsModel;
  chosen: Run[];
  setChosen(runs: Run[]): void;
}) {
  const progress = useProgressColumns(runs);
  const { state, page, kind, q } = view;
  if (runs.length === 0 && (state || page || kind || q)) {
    return (
      <Empty title={page ? "There are no more runs" : "No run matches"}>
        <Link href="/runs">See all runs</Link>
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
  const tick = (run: Run) => {
    const others = chosen.filter(({ id }) => id !== run.id);
    return (
      <label className="tick">
        <input
          type="checkbox"
          aria-label={`Choose ${run.name}`}
          checked={others.length < chosen.length}
          onChange={(event) => setChosen(event.target.checked ? [...others, run] : others)}
        />
        {run.id}
      </label>
    );
  };
  const c = runColumns;
  const columns: Column<Run>[] = [
    { title: "Run", width: 76, plain: true, cell: tick },
    c.state,
    c.name,
    c.reason,
    { title: "Kind", width: 86, minor: true, cell: (run) => run.kind },
    ...progress,
    c.size,
    c.user,
    c.age,
    c.elapsed,
  ];
  return (
    <>
      <div className="panel">
        <Table label="Runs" columns={columns} rows={runs} rowKey={(run) => run.id} maxHeight="calc(100vh - 210px)" />
      </div>
      {(page || next) && (
        <nav className="paging" aria-label="Paging">
          {page && <Link href={viewPath({ ...view, page: undefined })}>← First page</Link>}
          {next && <Link href={viewPath({ ...view, page: next })}>Next page →</Link>}
        </nav>
      )}
    </>
  );
}
