// What a diagnosis found: the suspects, the bandwidth of each pair, and each node's verdict.

import { memo } from "react";
import { Link } from "wouter";
import type { Run } from "../../api/types";
import { count, number } from "../../format";
import { type Found, hasPassed, type Pair } from "../../model/diagnosis";
import { shortHostNames } from "../../model/hostNames";
import { Facts } from "../../ui/Facts";
import { Section } from "../../ui/Section";
import { Status } from "../../ui/Status";
import { type Column, Table } from "../../ui/Table";
import { nodePath } from "../../ui/url";
import { HeatMap } from "./HeatMap";

type NodeVerdict = Found["nodes"][number];
type Baseline = NonNullable<Found["baselines"]>[number];

export function Suspects({ run: { suspects } }: { run: Run }) {
  if (!suspects || suspects.nodes.length + suspects.links.length === 0) return null;
  const nodes = suspects.nodes.map((name) => (
    <Link key={name} href={nodePath(name)}>
      {name}
    </Link>
  ));
  return (
    <Facts
      of={{
        "Suspect nodes": nodes.length > 0 && <span className="controls">{nodes}</span>,
        "Suspect links": suspects.links.map((ends) => ends.join(" ↔ ")).join(", "),
      }}
    />
  );
}

const healthyLast = (a: NodeVerdict, b: NodeVerdict) => Number(hasPassed(a)) - Number(hasPassed(b));

/** The heat map of more nodes than this takes the page's whole width. */
const maxBesideTables = 12;

export const Diagnosis = memo(function Diagnosis({ run }: { run: Run }) {
  const found = run.diagnosis;
  if (!found) return null;
  const typical =
    found.typical_busbw > 0 ? `; a healthy pair reaches ${number(found.typical_busbw, 3)} GB/s on ${run.device}` : "";
  return (
    <>
      <NodeVerdicts found={found} />
      <GPUFigures found={found} />
      <div className={found.nodes.length > maxBesideTables ? "details stacked" : "details"}>
        <Section
          title="Bandwidth between nodes"
          tools={
            <span className="muted">
              {count(found.pairs.length, "pair")} in {count(found.rounds, "round")}
              {typical}
            </span>
          }
        >
          <HeatMap found={found} />
        </Section>
        <div>
          <FailedPairs found={found} />
          <Baselines baselines={found.baselines ?? []} />
        </div>
      </div>
    </>
  );
});

function nodeColumn(nodes: NodeVerdict[]): Column<NodeVerdict> {
  const labels = shortHostNames(nodes.map(({ name }) => name));
  return {
    title: "Node",
    width: 140,
    plain: true,
    cell: ({ name }) => (
      <Link href={nodePath(name)} title={name}>
        {labels.get(name)}
      </Link>
    ),
  };
}

function NodeVerdicts({ found }: { found: Found }) {
  const columns: Column<NodeVerdict>[] = [
    { title: "Verdict", width: 104, plain: true, cell: ({ verdict }) => <Status state={verdict} /> },
    nodeColumn(found.nodes),
    { title: "GFLOPS", width: 80, numeric: true, cell: ({ gflops }) => gflops > 0 && number(gflops) },
    { title: "Detail", plain: true, cell: ({ detail, notes = [] }) => [detail, ...notes].filter(Boolean).join("; ") },
  ];
  return (
    <Section title="Nodes">
      <Table
        label="Node verdicts"
        columns={columns}
        rows={found.nodes.toSorted(healthyLast)}
        rowKey={(node) => node.name}
        maxHeight="320px"
      />
      {found.notes?.map((note) => (
        <p key={note} className="muted">
          {note}
        </p>
      ))}
    </Section>
  );
}

function FailedPairs({ found }: { found: Found }) {
  const rows = [...(found.links ?? []), ...found.pairs.filter((pair) => !hasPassed(pair))];
  if (rows.length === 0) return null;
  const name = (index: number) => found.nodes[index]?.name;
  const columns: Column<Pair>[] = [
    { title: "Verdict", width: 110, plain: true, cell: ({ verdict }) => <Status state={verdict} /> },
    { title: "Pair", plain: true, cell: ({ a, b }) => `${name(a)} ↔ ${name(b)}` },
    { title: "Path", width: 100, plain: true, cell: ({ path }) => path ?? "network" },
    { title: "Bus, GB/s", width: 100, numeric: true, cell: ({ busbw }) => busbw > 0 && number(busbw) },
  ];
  return (
    <Section title="Pairs that failed">
      <Table
        label="Pairs that failed"
        columns={columns}
        rows={rows}
        rowKey={({ a, b, path }) => `${a} ${b} ${path}`}
        maxHeight="240px"
      />
    </Section>
  );
}

const tiers = { local: "neighbours", "other-domain": "across NVLink domains", "other-zone": "across topology labels" };

function Baselines({ baselines }: { baselines: Baseline[] }) {
  if (baselines.length < 2) return null;
  const columns: Column<Baseline>[] = [
    { title: "Path", plain: true, cell: ({ path }) => path },
    { title: "Tier", plain: true, cell: ({ tier }) => tiers[tier] },
    { title: "Bus, GB/s", width: 100, numeric: true, cell: ({ busbw }) => number(busbw, 3) },
  ];
  return (
    <Section title="What a healthy pair reaches">
      <Table
        label="What a healthy pair reaches"
        columns={columns}
        rows={baselines}
        rowKey={(baseline) => baselines.indexOf(baseline)}
        maxHeight="240px"
      />
    </Section>
  );
}

function GPUFigures({ found }: { found: Found }) {
  const nodes = found.nodes.filter(({ gpus }) => gpus);
  if (nodes.length === 0) return null;
  const figure = (title: string, key: keyof NonNullable<NodeVerdict["gpus"]>, unit = 1): Column<NodeVerdict>[] => {
    const cell = ({ gpus }: NodeVerdict) => gpus?.[key] !== undefined && number(gpus[key] / unit, 3);
    return nodes.some(cell) ? [{ title, numeric: true, cell }] : [];
  };
  const columns = [
    nodeColumn(found.nodes),
    ...figure("Tensor TFLOPS", "tensor_tflops"),
    ...figure("Tested, GiB", "memory_bytes", 2 ** 30),
    ...figure("Host, GB/s", "host_gbps"),
    ...figure("Peers, GB/s", "peer_gbps"),
    ...figure("Soak, °C", "celsius"),
  ];
  return (
    <Section title="Each node's worst GPU">
      <Table label="GPU figures" columns={columns} rows={nodes} rowKey={(node) => node.name} maxHeight="240px" />
    </Section>
  );
}
