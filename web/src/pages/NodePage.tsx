// One node: its state and what to do about it, then its devices and its past.
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { Link } from "wouter";
import { answer, api } from "../api/client";
import type { Identity, Node } from "../api/types";
import { bytes, ranges } from "../format";
import { useLive } from "../live/useLive";
import { loadNodes } from "../model/nodes";
import { Advice } from "../ui/Advice";
import { Confirm } from "../ui/controls";
import { Facts } from "../ui/Facts";
import { Holders, Labels, NodeState, Slots } from "../ui/node";
import { Empty, Failure, Staleness, Waiting } from "../ui/notices";
import { Section } from "../ui/Section";
import { type Column, Table } from "../ui/Table";
import { useTitle } from "../ui/useTitle";
import { History, Telemetry } from "./nodePast";

export function NodePage({ name, who }: { name: string; who: Identity }) {
  useTitle(name);
  const live = useLive(["nodes"], loadNodes);
  if (!live.model) return <Waiting error={live.error} />;
  const node = live.model.nodes.find((each) => each.name === name);
  if (!node) {
    return (
      <Empty title={`There is no node ${name}`}>
        <Link href="/nodes">See all nodes</Link>
      </Empty>
    );
  }
  return (
    <>
      <Staleness live={live} />
      <header className="heading">
        <h1>{node.name}</h1>
        {who.role === "admin" && <Actions node={node} />}
      </header>
      <section className={`panel verdict ${node.state === "lost" ? "failed" : ""}`} aria-label="Health">
        <output className="outcome">
          <NodeState node={node} />
          <span>{node.reason || (!node.findings && "nothing wrong has been reported")}</span>
        </output>
        {node.findings?.map(({ code, detail, advice }) => (
          <p className="notice" key={code + detail}>
            <b>{code}</b>: {detail}. <Advice>{advice}</Advice>
          </p>
        ))}
        <Facts
          of={{
            Slots: <Slots node={node} />,
            Withheld: node.withheld && `${node.withheld.length === 1 ? "slot" : "slots"} ${ranges(node.withheld)}`,
            "Held by": node.runs.length > 0 && <Holders node={node} runs={live.model.active} />,
            "Held files": node.held_bytes ? bytes(node.held_bytes) : undefined,
            Device: <span className="tag">{node.device}</span>,
            Address: node.address,
            Version: node.version,
            Labels: Object.keys(node.labels).length > 0 && <Labels node={node} />,
          }}
        />
      </section>
      <Section title="Devices">
        {node.devices.length > 0 ? (
          <Table
            label="Devices"
            columns={deviceColumns}
            rows={node.devices}
            rowKey={({ index }) => index}
            maxHeight="520px"
          />
        ) : (
          <p className="muted">This node has no accelerators. Its slots are ranks on the CPU.</p>
        )}
      </Section>
      <Telemetry name={name} />
      <History node={node} />
    </>
  );
}

const deviceColumns: Column<Node["devices"][number]>[] = [
  { title: "Index", width: 64, cell: ({ index }) => <b>{index}</b> },
  { title: "Model", plain: true, cell: ({ name }) => name },
  { title: "Memory", width: 100, numeric: true, cell: ({ memory_bytes }) => bytes(memory_bytes) },
  { title: "Bus", width: 160, cell: ({ bus_id }) => <code>{bus_id}</code> },
  { title: "UUID", width: 340, minor: true, cell: ({ uuid }) => <code>{uuid}</code> },
];

/** The buttons ignore their requests' answers, because the stream delivers the node's new state. */
function Actions({ node }: { node: Node }) {
  const [reason, setReason] = useState("");
  const path = { name: node.name };
  const resume = useMutation({
    mutationFn: () => answer(api.POST("/api/v1/nodes/{name}/resume", { params: { path } })),
  });
  return (
    <div className="actions">
      <Failure error={resume.error} />
      {(node.state === "drained" || node.faults) && (
        <button type="button" className="primary" disabled={resume.isPending} onClick={() => resume.mutate()}>
          Resume
        </button>
      )}
      {node.state !== "drained" && (
        <Confirm
          label="Drain"
          yes="Yes, drain it"
          act={() => answer(api.POST("/api/v1/nodes/{name}/drain", { params: { path, query: { reason } } }))}
        >
          <input
            aria-label="Reason"
            placeholder="Reason"
            maxLength={500}
            value={reason}
            onChange={(event) => setReason(event.target.value)}
          />
        </Confirm>
      )}
      {node.state === "lost" && (
        <Confirm
          label="Forget node"
          yes="Yes, forget it"
          act={() => answer(api.DELETE("/api/v1/nodes/{name}", { params: { path } }))}
        />
      )}
    </div>
  );
}
