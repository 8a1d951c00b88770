import { Link } from "wouter";
import type { Node, Run } from "../api/types";
import { bytes, count, integer, ranges } from "../format";
import { useLive } from "../live/useLive";
import { isUsable, loadNodes, type NodesModel } from "../model/nodes";
import { Command, Empty, Staleness, Waiting } from "../ui/notices";
import { Status } from "../ui/Status";
import { type Column, Table } from "../ui/Table";
import { Age } from "../ui/time";
import { nodePath, runPath } from "../ui/url";
import { useTitle } from "../ui/useTitle";

export function NodesPage() {
  useTitle("Nodes");
  const live = useLive(["nodes"], loadNodes);
  return (
    <>
      <header className="heading">
        <h1>Nodes</h1>
        <span className="muted">{live.model?.nodes[0] && totals(live.model.nodes)}</span>
      </header>
      {live.model && <Staleness live={live} />}
      {live.model ? <Nodes model={live.model} /> : <Waiting error={live.error} />}
    </>
  );
}

export function totals(nodes: Node[]): string {
  const ready = nodes.filter(isUsable);
  const free = ready.reduce((sum, node) => sum + node.free, 0);
  return `${integer(ready.length)} of ${integer(nodes.length)} ready, with ${count(free, "free slot")}`;
}

export function NoWorkers() {
  return (
    <Empty title="No workers have joined">
      <p>Run this on each machine, with the server's worker token. Its node appears here at once.</p>
      <Command text={`RINGSIDE_TOKEN=WORKER_TOKEN ringside worker --server ${location.origin}`} />
    </Empty>
  );
}

function Nodes({ model }: { model: NodesModel }) {
  if (model.nodes.length === 0) return <NoWorkers />;
  const columns: Column<Node>[] = [
    { title: "State", width: 128, plain: true, cell: (node) => <NodeState node={node} /> },
    { title: "Node", width: 140, plain: true, cell: (node) => <Link href={nodePath(node.name)}>{node.name}</Link> },
    { title: "Slots", width: 190, plain: true, cell: (node) => <Slots node={node} /> },
    { title: "Held by", cell: (node) => <Holders node={node} runs={model.active} /> },
    { title: "Devices", width: 150, plain: true, cell: (node) => <Devices node={node} /> },
    { title: "Labels", width: 130, plain: true, cell: (node) => <Labels node={node} /> },
    { title: "Findings", plain: true, cell: (node) => <Findings node={node} /> },
    {
      title: "Version",
      width: 90,
      minor: true,
      cell: ({ version }) => (
        <span className="clip" title={version}>
          {version}
        </span>
      ),
    },
  ];
  return (
    <div className="panel">
      <Table
        label="Nodes"
        columns={columns}
        rows={model.nodes}
        rowKey={(n) => n.name}
        maxHeight="calc(100vh - 140px)"
      />
    </div>
  );
}

export function NodeState({ node }: { node: Node }) {
  return (
    <>
      <Status state={node.state === "ready" && !node.connected ? "disconnected" : node.state} />
      {!node.connected && (
        <div className="muted">
          seen <Age of={node.last_seen} />
        </div>
      )}
    </>
  );
}

/** More slots than this are only counted. */
const maxSlotCells = 64;

export function Slots({ node }: { node: Node }) {
  const held = new Set(node.runs.flatMap(({ slots }) => slots));
  const cells = Array.from({ length: node.slots <= maxSlotCells ? node.slots : 0 }, (_, slot) => slot);
  return (
    <span className="slots">
      <span className="cells" aria-hidden="true">
        {cells.map((slot) => (
          <i key={slot} className={held.has(slot) ? "held" : undefined} />
        ))}
      </span>
      {/* No run can have the idle slots of a node that is out of service. */}
      {node.free} of {node.slots} {isUsable(node) ? "free" : "idle"}
    </span>
  );
}

export function Holders({ node, runs }: { node: Node; runs: Map<string, Run> }) {
  return node.runs.map(({ run, slots }) => (
    <div key={run} className="holder">
      <Link href={runPath(run)} className="clip" title={runs.get(run)?.name}>
        {runs.get(run)?.name ?? `run ${run}`}
      </Link>
      {slots.length > 0 && (
        <span className="muted">
          {slots.length === 1 ? "slot" : "slots"} {ranges(slots)}
        </span>
      )}
    </div>
  ));
}

function Devices({ node }: { node: Node }) {
  const models = node.devices.map((gpu) => `${gpu.name}, ${bytes(gpu.memory_bytes)}`);
  if (models.length === 0) return <span className="tag">{node.device}</span>;
  return [...new Set(models)].map((model) => (
    <div key={model}>
      {models.filter((other) => other === model).length} × {model}
    </div>
  ));
}

export function Labels({ node }: { node: Node }) {
  const labels = Object.entries(node.labels).map((label) => label.join("="));
  if (labels.length === 0) return null;
  return (
    <span className="tags">
      {labels.map((label) => (
        <span key={label} className="tag">
          {label}
        </span>
      ))}
    </span>
  );
}

export function Findings({ node }: { node: Node }) {
  return (
    <>
      {node.reason && <div>{node.reason}</div>}
      {node.health.map(({ code, detail, advice }) => (
        <div key={code + detail}>
          <b className="warn">{code}</b> {detail} <div className="muted">{advice}</div>
        </div>
      ))}
    </>
  );
}
