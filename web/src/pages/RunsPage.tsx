import { useQueryClient } from "@tanstack/react-query";
import { useEffect } from "react";
import { Link } from "wouter";
import { queryOf } from "../api/client";
import { mayChange, maySubmit } from "../api/session";
import { hasEnded, type Identity, kinds, type Run, type RunState } from "../api/types";
import { count } from "../format";
import { useLive } from "../live/useLive";
import { canResubmit, kindOf } from "../model/command";
import { loadRuns, type RunsModel, type RunsView, sortOf, sorts } from "../model/runs";
import { Choice, Confirm, Typed } from "../ui/controls";
import { Command, Empty, Staleness, Waiting } from "../ui/notices";
import { useProgressColumns } from "../ui/progress";
import { queueColumns } from "../ui/queue";
import { cancelRun, runColumns, Tags } from "../ui/run";
import { type Column, Table } from "../ui/Table";
import { useParams } from "../ui/url";
import { useTitle } from "../ui/useTitle";
import { type ChosenRuns, useChosenRuns } from "./chosenRuns";

const filters: (RunState | undefined)[] = [undefined, "queued", "running", "succeeded", "failed", "cancelled"];

const sortWords = {
  newest: "Newest first",
  oldest: "Oldest first",
  name: "By name",
  longest: "Longest first",
  queue: "Next to start first",
};

/** Runs stay chosen through every view, so that any two can be compared. */
const viewPath = (view: RunsView, chosen: ChosenRuns) => `/runs${queryOf({ ...view, chosen: chosen.ids.join() })}`;

export function RunsPage({ who }: { who: Identity }) {
  useTitle("Runs");
  const params = useParams();
  const chosenState = filters.find((state) => state === params.text("state"));
  const view: RunsView = {
    state: chosenState,
    kind: kinds.find((kind) => kind === params.text("kind")),
    sort: sortOf(chosenState, params.text("sort")),
    q: params.text("q"),
    user: params.text("user"),
    tag: params.text("tag"),
    group: params.text("group"),
    page: params.text("page"),
  };
  const live = useLive(["runs", view], (signal) => loadRuns(view, signal));
  useFreshSearch(live.model);
  const chosen = useChosenRuns(live.model?.runs);
  const narrow = (name: string) => (value: string) => params.set({ [name]: value, page: "" });
  return (
    <>
      <header className="heading">
        <h1>Runs</h1>
        <nav className="choices" aria-label="State">
          {filters.map((state) => (
            <Link
              key={state ?? ""}
              href={viewPath({ ...view, state, sort: sortOf(undefined, view.sort), page: undefined }, chosen)}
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
        <span className="controls exact">
          <Typed label="User" value={view.user ?? ""} onChange={narrow("user")} />
          <Typed label="Tag" value={view.tag ?? ""} onChange={narrow("tag")} />
          <Typed label="Group" type="number" value={view.group ?? ""} onChange={narrow("group")} />
        </span>
        <Choice
          label="Kind"
          value={view.kind}
          options={[["", "All kinds"], ...kinds.map((kind) => [kind, kind] as const)]}
          onChange={narrow("kind")}
        />
        <Choice
          label="Order"
          value={view.sort ?? "newest"}
          options={sorts.filter((sort) => sortOf(view.state, sort) === sort).map((sort) => [sort, sortWords[sort]])}
          onChange={narrow("sort")}
        />
        <Chosen chosen={chosen} who={who} />
      </div>
      {live.model && <Staleness live={live} />}
      {live.model ? <Runs model={live.model} chosen={chosen} /> : <Waiting error={live.error} />}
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

function Chosen({ chosen: { ids, runs, set }, who }: { chosen: ChosenRuns; who: Identity }) {
  const clear = () => set([]);
  const cancellable = runs.filter((run) => !hasEnded(run) && mayChange(who, run));
  if (ids.length === 0) return <span className="end muted">Tick runs to compare them</span>;
  return (
    <span className="controls end">
      <span className="muted">{count(ids.length, "run")} chosen</span>
      {ids.length > 1 && (
        <Link className="button" href={`/compare?runs=${ids}`}>
          Compare
        </Link>
      )}
      {ids.length === 1 && maySubmit(who) && runs.some(canResubmit) && (
        <Link className="button" href={`/submit?from=${ids[0]}`}>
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

function nameAndTags(run: Run, chosen: ChosenRuns) {
  return (
    <>
      {runColumns.name.cell(run)}
      {run.spec.tags && <Tags of={run.spec.tags} pathOf={(tag) => viewPath({ tag }, chosen)} />}
    </>
  );
}

function Runs({ model: { runs, next, view }, chosen }: { model: RunsModel; chosen: ChosenRuns }) {
  const progress = useProgressColumns(runs);
  const { state, page, kind, q, user, tag, group } = view;
  if (runs.length === 0 && (state || page || kind || q || user || tag || group)) {
    return (
      <Empty title={page ? "There are no more runs" : "No run matches"}>
        <Link href={viewPath({}, chosen)}>See all runs</Link>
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
    const others = chosen.ids.filter((id) => id !== run.id);
    return (
      <label className="tick">
        <input
          type="checkbox"
          aria-label={`Choose ${run.name}`}
          checked={chosen.ids.includes(run.id)}
          onChange={(event) => chosen.set(event.target.checked ? [...others, run.id] : others)}
        />
        {run.id}
      </label>
    );
  };
  const c = runColumns;
  const columns: Column<Run>[] = [
    { title: "Run", width: 96, plain: true, cell: tick },
    c.state,
    { ...c.name, cell: (run) => nameAndTags(run, chosen) },
    c.reason,
    { title: "Kind", width: 86, minor: true, cell: kindOf },
    ...(view.sort === "queue" ? [queueColumns.position, queueColumns.start] : progress),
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
          {page && <Link href={viewPath({ ...view, page: undefined }, chosen)}>← First page</Link>}
          {next && <Link href={viewPath({ ...view, page: next }, chosen)}>Next page →</Link>}
        </nav>
      )}
    </>
  );
}
