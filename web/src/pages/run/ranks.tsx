// How the ranks spend a step, and how they are grouped.
import { answer, api } from "../../api/client";
import { hasEnded, type RankTime, type Run } from "../../api/types";
import { useJudgement } from "../../api/useJudgement";
import { number, ranges, seconds } from "../../format";
import { processesAreRanks } from "../../model/cause";
import { Failure } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { type Column, Table } from "../../ui/Table";

/** `version` grows when points arrive. */
export function TimeByRank({ run, version }: { run: Run; version: number }) {
  const { data, error } = useJudgement({
    key: ["rank-times", run.id, run.attempt, hasEnded(run)],
    version,
    // The server reads two series for each rank, so a large run is asked about less often.
    interval: 1000 + 2 * run.world_size,
    enabled: run.world_size > 1,
    load: (signal) => answer(api.GET("/api/v1/runs/{id}/rank-times", { params: { path: { id: run.id } }, signal })),
  });
  if (!data || data.ranks.length < 2) return <Failure error={error} />;
  const { steps, ranks: times, straggler } = data;
  const nodes = new Map(processesAreRanks(run) ? run.ranks?.map(({ rank, node }) => [rank, node]) : []);
  const longest = times.reduce((most, time) => Math.max(most, time.working_seconds + time.waiting_seconds), 0);
  const bar = (time: number) => ({ width: `${(100 * time) / longest}%` });
  const columns: Column<RankTime>[] = [
    { title: "Rank", width: 60, cell: (time) => <b>{time.world_rank}</b> },
    { title: "Node", width: 140, plain: true, cell: (time) => nodes.get(time.world_rank) },
    { title: "Working", width: 90, numeric: true, cell: (time) => seconds(time.working_seconds) },
    { title: "Waiting", width: 90, numeric: true, cell: (time) => seconds(time.waiting_seconds) },
    {
      title: `A step: the median of the last ${steps}`,
      minor: true,
      cell: (time) => (
        <span className="split">
          <i
            className={time.world_rank === straggler?.world_rank ? "warn" : "accent"}
            style={bar(time.working_seconds)}
          />
          <i className="idle" style={bar(time.waiting_seconds)} />
        </span>
      ),
    },
  ];
  const finding = straggler ? (
    <span className="warn">
      Rank {straggler.world_rank} is the straggler: it works {number(straggler.ratio, 2)} times as long as the others
    </span>
  ) : (
    <span className="muted">No rank holds the others up</span>
  );
  return (
    <Section title="Time by rank" tools={finding}>
      <Table label="Time by rank" columns={columns} rows={times} rowKey={(time) => time.world_rank} maxHeight="270px" />
    </Section>
  );
}

interface Group {
  name: string;
  ranks: number[];
}

function groupsOf(run: Run): Group[] {
  const all = Array.from({ length: run.world_size }, (_, rank) => rank);
  const size = run.spec.comm?.hierarchical && run.spec.comm.group_size;
  if (!size) return [{ name: "world", ranks: all }];
  const leaders = all.filter((rank) => rank % size === 0);
  return [
    { name: "world", ranks: all },
    { name: "leaders", ranks: leaders },
    ...leaders.map((first, i) => ({ name: `group ${i}`, ranks: all.slice(first, first + size) })),
  ];
}

export function Communicators({ run }: { run: Run }) {
  const { comm } = run.spec;
  if (!comm || !run.ranks?.length) return null;
  const nodes = new Map(run.ranks.map(({ rank, node }) => [rank, node]));
  const columns: Column<Group>[] = [
    { title: "Name", width: 100, plain: true, cell: ({ name }) => <b>{name}</b> },
    { title: "Ranks", cell: ({ ranks }) => ranges(ranks) },
    {
      title: "Nodes",
      plain: true,
      cell: ({ ranks }) => (
        <span className="clip">{[...new Set(ranks.map((rank) => nodes.get(rank)))].join(", ")}</span>
      ),
    },
    { title: "Copies", width: 80, numeric: true, cell: () => comm.count ?? 1 },
  ];
  return (
    <Section title="Communicators">
      <Table
        label="Communicators"
        columns={columns}
        rows={groupsOf(run)}
        rowKey={({ name }) => name}
        maxHeight="210px"
      />
    </Section>
  );
}
