// The keys on which some runs' specs differ, with the words that differ marked.
import { memo } from "react";
import { useExactSpecs } from "../api/exactSpecs";
import type { Run } from "../api/types";
import { differences } from "../model/specs";
import { abridge, markDifferences, type Part } from "../model/words";
import { Section } from "../ui/Section";
import { type Column, Table } from "../ui/Table";
import { useNarrow } from "../ui/useNarrow";

interface Row {
  key: string;
  /** Each run's value, if its spec has the key. */
  values: (Part[] | undefined)[];
}

function rowsOf(specs: object[]): Row[] {
  return differences(specs).map(({ key, values }) => {
    // An empty value must not look like a missing one.
    const texts = values.map((value) => (value === "" ? '""' : value));
    const present = [...new Set(texts.filter((text) => text !== undefined))];
    const marked = markDifferences(present).map(abridge);
    return { key, values: texts.map((text) => (text === undefined ? undefined : marked[present.indexOf(text)])) };
  });
}

export const Differences = memo(function Differences({ runs }: { runs: Run[] }) {
  // A narrow matrix has room for the keys and one run, which compares nothing.
  const narrow = useNarrow();
  const rows = rowsOf(useExactSpecs(runs));
  const columns: Column<Row>[] = [
    { title: "Key", width: 260, plain: true, cell: ({ key }) => <code className="line">{key}</code> },
    ...runs.map(({ id }, i) => ({
      title: `run ${id}`,
      cell: ({ values }: Row) => values[i] && <Value parts={values[i]} />,
    })),
  ];
  return (
    <Section title="Differences">
      {rows.length > 0 ? (
        <Table
          label="Differences"
          columns={columns}
          rows={rows}
          rowKey={({ key }) => key}
          maxHeight="300px"
          isMatrix={!narrow}
        />
      ) : (
        <p className="muted">The specs are the same, apart from any names.</p>
      )}
    </Section>
  );
});

function Value({ parts }: { parts: Part[] }) {
  return (
    <span className="compared">
      {/* biome-ignore lint/suspicious/noArrayIndexKey: a part has no identity but its place */}
      {parts.map(({ text, differs }, i) => (differs ? <mark key={i}>{text}</mark> : text))}
    </span>
  );
}
