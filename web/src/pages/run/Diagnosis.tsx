// What a diagnosis found: the suspects, the bandwidth of each pair, and each node's verdict.
import { memo } from "react";
import { Link } from "wouter";
import type { Run } from "../../api/types";
import { count, integer, number } from "../../format";
import { Facts } from "../../ui/Facts";
import { Section } from "../../ui/Section";
import { Status } from "../../ui/Status";
import { type Column, Table } from "../../ui/Table";
import { nodePath } from "../../ui/url";

type Found = NonNullable<Run["diagnosis"]>;
type Pair = Found["pairs"][number];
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

const healthyLast = (a: { verdict: string }, b: { verdict: string }) =>
  Number(a.verdict === "passed") - Number(b.verdict === "passed");

export const Diagnosis = memo(function Diagnosis({ run }: { run: Run }) {
  const found = run.diagnosis;
  if (!found) return null;
  const typical =
    found.typical_busbw > 0 ? `; a healthy pair reaches ${number(found.typical_busbw, 3)} GB/s on ${run.device}` : "";
  return (
    <>
      <NodeVerdicts found={found} />
      <GPUFigures nodes={found.nodes.filter(({ gpus }) => gpus)} />
      <div className="details">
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

const nodeColumn: Column<NodeVerdict> = {
  title: "Node",
  width: 110,
  plain: true,
  cell: (node) => <Link href={nodePath(node.name)}>{node.name}</Link>,
};

function NodeVerdicts({ found }: { found: Found }) {
  const columns: Column<NodeVerdict>[] = [
    { title: "Verdict", width: 104, plain: true, cell: ({ verdict }) => <Status state={verdict} /> },
    nodeColumn,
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
  const rows = [...(found.links ?? []), ...found.pairs.filter(({ verdict }) => verdict !== "passed")];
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

function GPUFigures({ nodes }: { nodes: NodeVerdict[] }) {
  if (nodes.length === 0) return null;
  const figure = (title: string, key: keyof NonNullable<NodeVerdict["gpus"]>, unit = 1): Column<NodeVerdict>[] => {
    const cell = ({ gpus }: NodeVerdict) => gpus?.[key] !== undefined && number(gpus[key] / unit, 3);
    return nodes.some(cell) ? [{ title, numeric: true, cell }] : [];
  };
  const columns = [
    nodeColumn,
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

/** Up to this many nodes, cells have their figures and every node its name. */
const maxLabelled = 16;
/** The most pairs that are drawn. Those that passed are dropped first. */
const maxDrawn = 5000;
/** The most pixels that the matrix takes. */
const side = 560;
/** The most characters of a node's name that are shown. */
const nameLength = 14;

function toneOf(verdict: Pair["verdict"]): string {
  if (verdict === "passed") return "accent";
  return verdict === "slow" ? "warn" : "bad";
}

/** Keeps the end of a long name, which is where nodes' names differ. */
function shorten(name: string): string {
  return name.length > nameLength ? `…${name.slice(1 - nameLength)}` : name;
}

function HeatMap({ found: { nodes, pairs } }: { found: Found }) {
  const isLabelled = nodes.length <= maxLabelled;
  const cell = Math.min(side / nodes.length, 52);
  const margin = 28 + 7 * Math.min(Math.max(...nodes.map(({ name }) => name.length)), nameLength);
  const whole = margin + cell * nodes.length;
  const best = pairs.reduce((most, { busbw }) => Math.max(most, busbw), 0) || 1;
  const drawn = pairs.toSorted(healthyLast).slice(0, maxDrawn).reverse();
  const square = ({ busbw, verdict }: Pair, row: number, column: number) => {
    const isHealthy = verdict === "passed";
    // A fault stays in sight however many nodes there are.
    const size = Math.max(cell - (isLabelled ? 2 : 0), isHealthy ? 1 : 5);
    return (
      <g
        key={`${row} ${column}`}
        className={toneOf(verdict)}
        transform={`translate(${margin + column * cell} ${margin + row * cell})`}
      >
        <title>{`${nodes[row]?.name} ↔ ${nodes[column]?.name}: ${verdict}, ${number(busbw, 3)} GB/s`}</title>
        <rect width={size} height={size} fillOpacity={isHealthy ? 0.08 + (0.42 * busbw) / best : 1} />
        {isLabelled && (
          <text x={size / 2} y={size / 2} className={isHealthy ? "figure" : "figure fault"}>
            {isHealthy ? number(busbw, 2) : verdict}
          </text>
        )}
      </g>
    );
  };
  return (
    <>
      <svg
        className="heat-map"
        viewBox={`0 0 ${whole} ${whole}`}
        style={{ maxWidth: whole }}
        role="img"
        aria-label="Bus bandwidth of each pair of nodes"
      >
        <rect className="unmeasured" x={margin} y={margin} width={whole - margin - 2} height={whole - margin - 2} />
        {drawn.flatMap((pair) => [square(pair, pair.a, pair.b), square(pair, pair.b, pair.a)])}
        {nodes.map(({ name, verdict }, i) => {
          const isHealthy = verdict === "passed";
          if (isHealthy && !isLabelled) return null;
          const at = margin + (i + 0.5) * cell;
          const label = isHealthy ? shorten(name) : `! ${shorten(name)}`;
          return (
            <g key={name} className={isHealthy ? "muted" : "bad"}>
              <text x={margin - 8} y={at} textAnchor="end">
                {label}
              </text>
              <text transform={`translate(${at} ${margin - 8}) rotate(-90)`}>{label}</text>
            </g>
          );
        })}
      </svg>
      <p className="muted">
        GB/s, in a stronger blue when faster. An empty cell was not measured, and ! marks a node that did not pass.
        {pairs.length > maxDrawn && ` Only ${integer(maxDrawn)} pairs are drawn, those that failed first.`}
      </p>
    </>
  );
}
