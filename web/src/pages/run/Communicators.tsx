// How the ranks of a built-in run are grouped.
import type { Run } from "../../api/types";
import { ranges } from "../../format";
import { Section } from "../../ui/Section";
import { type Column, Table } from "../../ui/Table";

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
