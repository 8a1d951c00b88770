// The table of nodes, which its titles sort.
import { Link } from "wouter";
import type { Node, Run } from "../../api/types";
import { bytes } from "../../format";
import type { NodeSort, NodesView } from "../../model/nodesView";
import { Advice } from "../../ui/Advice";
import { Holders, Labels, NodeState, reasonOf, Slots } from "../../ui/node";
import { type Column, Table } from "../../ui/Table";
import { Age } from "../../ui/time";
import { nodePath, sortBy, useParams } from "../../ui/url";
import type { Ticks } from "./Ticked";

interface Props {
  nodes: Node[];
  active: Map<string, Run>;
  view: NodesView;
  /** Absent for a reader who may not change nodes. */
  ticks?: Ticks;
}

export function NodeTable({ nodes, active, view, ticks }: Props) {
  const params = useParams();
  const sort = (by: NodeSort) => sortBy(by, view, params);
  const name = ({ name }: Node) => (
    <span className="tick node-name">
      {ticks && (
        <input
          type="checkbox"
          aria-label={`Choose ${name}`}
          checked={ticks.names.has(name)}
          onChange={({ target }) => ticks.set([name], target.checked)}
        />
      )}
      <Link href={nodePath(name)}>{name}</Link>
    </span>
  );
  const columns: Column<Node>[] = [
    { title: "Node", width: 150, plain: true, sort: sort("name"), cell: name },
    { title: "State", width: 116, plain: true, sort: sort("state"), cell: (node) => <NodeState node={node} /> },
    { title: "Slots", width: 168, plain: true, sort: sort("free"), cell: (node) => <Slots node={node} /> },
    { title: "Held by", width: 140, cell: (node) => <Holders node={node} runs={active} /> },
    { title: "Devices", width: 140, plain: true, sort: sort("devices"), cell: (node) => <Devices node={node} /> },
    { title: "Labels", width: 170, plain: true, cell: (node) => <Labels node={node} /> },
    { title: "Findings", plain: true, cell: (node) => <Findings node={node} /> },
    {
      title: "Version",
      width: 90,
      minor: true,
      sort: sort("version"),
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
        rows={nodes}
        rowKey={(node) => node.name}
        maxHeight="calc(100vh - 190px)"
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
  const reason = reasonOf(node);
  return (
    <>
      {reason && <div>{reason}</div>}
      {node.state === "lost" && node.drain_reason && <div>{node.drain_reason}</div>}
      {node.drain_due && <div>the breaker keeps it in service</div>}
      {node.findings?.map(({ code, detail, advice, at }) => (
        <div key={code + detail + at}>
          <b className="warn">{code}</b> {detail}{" "}
          <div className="muted">
            <Advice>{advice}</Advice>
          </div>
        </div>
      ))}
      {node.resumed?.events && (
        <div className="muted">
          resumed by {node.resumed.user} <Age of={node.resumed.at} />, after{" "}
          {[...new Set(node.resumed.events.map(({ code }) => code))].join(", ")}
        </div>
      )}
    </>
  );
}
