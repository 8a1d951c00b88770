// How the ranks spend a step, and how they are grouped.
import { type Run, rankCount } from "../../api/types";
import { number, ranges, seconds } from "../../format";
import { type RankTime, stragglerOf, timeWindow } from "../../model/series";
import { Section } from "../../ui/Section";
import { type Column, Table } from "../../ui/Table";

export function TimeByRank({ run, times }: { run: Run; times: RankTime[] }) {
  if (times.length < 2) return null;
  const nodes = new Map(run.ranks?.map(({ rank, node }) => [rank, node]));
  const straggler = stragglerOf(times);
  const longest = Math.max(...times.map(({ working, waiting }) => working + waiting));
  const share = (time: number) => ({ width: `${(100 * time) / longest}%` });
  const columns: Column<RankTime>[] = [
    { title: "Rank", width: 60, cell: ({ rank }) => <b>{rank}</b> },
    { title: "Node", width: 140, plain: true, cell: ({ rank }) => nodes.get(rank) },
    { title: "Working", width: 90, numeric: true, cell: ({ working }) => seconds(working) },
    { title: "Waiting", width: 90, numeric: true, cell: ({ waiting }) => seconds(waiting) },
    {
      title: `A step: the median of the last ${timeWindow}`,
      minor: true,
      cell: (time) => (
        <span className="split">
          <i className={time.rank === straggler?.rank ? "warn" : "accent"} style={share(time.working)} />
          <i className="idle" style={share(time.waiting)} />
        </span>
      ),
    },
  ];
  const finding = straggler ? (
    <span className="warn">
      Rank {straggler.rank} is the straggler: it works {number(straggler.ratio, 2)} times as long as the others
    </span>
  ) : (
    <span className="muted">No rank holds the others up</span>
  );
  return (
    <Section title="Time by rank" tools={finding}>
      <Table label="Time by rank" columns={columns} rows={times} rowKey={({ rank }) => rank} maxHeight="270px" />
    </Section>
  );
}

interface Group {
  name: string;
  ranks: number[];
}

function groupsOf(run: Run): Group[] {
  const all = Array.from({ length: rankCount(run) }, (_, rank) => rank);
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
