import { Link } from "wouter";
import { maySubmit } from "../api/session";
import type { Identity, Node } from "../api/types";
import { bytes } from "../format";
import { useLive } from "../live/useLive";
import { isUsable, loadNodes, type NodesModel } from "../model/nodes";
import { Advice } from "../ui/Advice";
import { Holders, Labels, NodeState, NoWorkers, Slots, totals } from "../ui/node";
import { Staleness, Waiting } from "../ui/notices";
import { type Column, Table } from "../ui/Table";
import { nodePath } from "../ui/url";
import { useTitle } from "../ui/useTitle";

export function NodesPage({ who }: { who: Identity }) {
  useTitle("Nodes");
  const live = useLive(["nodes"], loadNodes);
  return (
    <>
      <header className="heading">
        <h1>Nodes</h1>
        <span className="muted">{live.model?.nodes[0] && totals(live.model.nodes)}</span>
        {maySubmit(who) && live.model?.nodes.some(isUsable) && (
          <div className="actions">
            <Link className="button" href="/submit?diagnose=ready">
              Diagnose the ready nodes
            </Link>
          </div>
        )}
      </header>
      {live.model && <Staleness live={live} />}
      {live.model ? <Nodes model={live.model} /> : <Waiting error={live.error} />}
    </>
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

function Devices({ node }: { node: Node }) {
  const models = node.devices.map((gpu) => `${gpu.name}, ${bytes(gpu.memory_bytes)}`);
  if (models.length === 0) return <span className="tag">{node.device}</span>;
  return [...new Set(models)].map((model) => (
    <div key={model}>
      {models.filter((other) => other === model).length} × {model}
    </div>
  ));
}

function Findings({ node }: { node: Node }) {
  return (
    <>
      {node.reason && <div>{node.reason}</div>}
      {node.findings?.map(({ code, detail, advice }) => (
        <div key={code + detail}>
          <b className="warn">{code}</b> {detail}{" "}
          <div className="muted">
            <Advice>{advice}</Advice>
          </div>
        </div>
      ))}
    </>
  );
}
