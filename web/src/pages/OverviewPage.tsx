// The cluster at a glance: what needs attention, who holds which slot, and what waits.

import type { ReactNode } from "react";
import { Link } from "wouter";
import type { Run } from "../api/types";
import { byName, count } from "../format";
import { useLive } from "../live/useLive";
import { trouble } from "../model/nodes";
import { loadOverview, type OverviewModel } from "../model/overview";
import { NoWorkers, totals } from "../ui/node";
import { Staleness, Waiting } from "../ui/notices";
import { useProgressColumns } from "../ui/progress";
import { queueColumns, useQueueHead } from "../ui/queue";
import { runColumns as c } from "../ui/run";
import { Section } from "../ui/Section";
import { type Column, Table } from "../ui/Table";
import { useTitle } from "../ui/useTitle";
import { Attention } from "./Attention";
import { paintOf, SlotMap } from "./SlotMap";

export function OverviewPage() {
  useTitle("Overview");
  const live = useLive(["overview"], loadOverview);
  return (
    <>
      <header className="heading">
        <h1>Overview</h1>
        <span className="muted">{live.model?.cluster.nodes[0] && totals(live.model.cluster.nodes)}</span>
        {live.model?.cluster.nodes[0] && <Link href="/nodes?join=1">Add a node</Link>}
      </header>
      {live.model && <Staleness live={live} />}
      {live.model ? <Overview model={live.model} /> : <Waiting error={live.error} />}
    </>
  );
}

function Overview({ model }: { model: OverviewModel }) {
  const nodes = model.cluster.nodes.toSorted((a, b) => byName(a.name, b.name));
  const colours = model.recolour(nodes);
  const active = [...model.cluster.active.values()].sort((a, b) => Number(a.id) - Number(b.id));
  const running = active.filter(({ state }) => state !== "queued");
  const queued = active.filter(({ state }) => state === "queued");
  const head = useQueueHead(queued);
  const progress = useProgressColumns([...model.ended, ...running]);
  const keyed: Column<Run> = {
    ...c.id,
    width: 96,
    cell: ({ id }) => (
      <>
        <i className="swatch" style={{ background: paintOf(id, colours) }} />
        {id}
      </>
    ),
  };
  const priority: Column<Run> = { title: "Priority", width: 70, numeric: true, cell: (run) => run.spec.priority ?? 0 };
  return (
    <>
      <Attention
        nodes={model.cluster.nodes.filter(trouble)}
        warned={running.filter(({ warnings }) => warnings.length > 0)}
        failures={model.failures}
      />
      {nodes.length > 0 ? <SlotMap nodes={nodes} colours={colours} /> : <NoWorkers />}
      <Runs
        title="Running"
        runs={running}
        none="Nothing is running."
        columns={[keyed, c.state, c.name, c.reason, ...progress, c.size, c.user, c.elapsed]}
      />
      <Runs
        title="Queue"
        runs={head}
        tools={queued.length > head.length && <Link href="/runs?state=queued">All {count(queued.length, "run")}</Link>}
        none="Nothing is waiting."
        columns={[c.id, c.name, c.reason, queueColumns.start, priority, c.size, c.user, c.age]}
      />
      <Runs
        title="Ended lately"
        runs={model.ended}
        none="No run has ended yet."
        columns={[c.id, c.state, c.name, c.reason, ...progress, c.size, c.user, c.elapsed]}
      />
    </>
  );
}

interface RunsProps {
  title: string;
  runs: Run[];
  none: string;
  columns: Column<Run>[];
  /** Shown in place of the number of runs. */
  tools?: ReactNode;
}

function Runs({ title, runs, none, columns, tools }: RunsProps) {
  const total = runs.length > 0 && <span className="muted">{count(runs.length, "run")}</span>;
  return (
    <Section title={title} tools={tools || total}>
      {runs.length > 0 ? (
        <Table label={title} columns={columns} rows={runs} rowKey={({ id }) => id} maxHeight="420px" />
      ) : (
        <p className="muted">{none}</p>
      )}
    </Section>
  );
}
