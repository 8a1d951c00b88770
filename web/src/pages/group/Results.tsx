// A group's table of parameters against final metrics, and the curves of some of its runs. The choices are in the URL.
import { useMemo } from "react";
import type { Group, RunResults } from "../../api/types";
import { Key } from "../../charts/Chart";
import { count, number } from "../../format";
import {
  hasResults,
  metricOf,
  type Order,
  parameterNames,
  parameterOf,
  sortedMetric,
  sortResults,
} from "../../model/results";
import { Failure, Waiting } from "../../ui/notices";
import { RunLink } from "../../ui/run";
import { Section } from "../../ui/Section";
import { Status } from "../../ui/Status";
import { type Column, Table } from "../../ui/Table";
import { sortBy, useParams } from "../../ui/url";
import { maxOverlaid, Overlay, useResults, withLooks } from "../overlay";
import { Chooser, useChosen } from "../run/choosing";
import { DrawingControls } from "../run/drawing";
import { useRows, useSeriesNames } from "./useGroupResults";

const none: never[] = [];

export function Results({ group }: { group: Group }) {
  const params = useParams();
  const key = params.text("sort") ?? "id";
  const order: Order = params.text("order") === "descending" ? "descending" : "ascending";
  const names = useSeriesNames(group);
  const chosen = useChosen(names.data ?? none);
  const metrics = withSorted(chosen.page.names, sortedMetric(key));
  const loaded = useRows(group, names.data && metrics);
  const rows = useMemo(() => sortResults(loaded.data ?? none, key, order), [loaded.data, key, order]);
  const parameters = useMemo(() => parameterNames(rows), [rows]);

  const asked = new Set(params.text("runs")?.split(","));
  const ticked = (loaded.data ?? none).flatMap(({ id }) => (asked.has(id) ? [id] : [])).slice(0, maxOverlaid);
  const drawable = rows.filter(hasResults);
  const first = drawable.slice(0, maxOverlaid).map(({ id }) => id);
  const overlaid = useResults(ticked.length > 0 ? ticked : first);
  const drawn = withLooks(overlaid.data);

  const error = names.error ?? loaded.error ?? overlaid.error;
  if (!loaded.data) return <Waiting error={error} />;

  const sort = (by: string) => sortBy(by, { sort: key, order }, params);
  const tick = ({ id, name }: RunResults) => {
    const look = drawn.find(({ run }) => run.id === id)?.look;
    const others = ticked.filter((other) => other !== id);
    return (
      <label className="tick">
        <input
          type="checkbox"
          aria-label={`Draw ${name}`}
          checked={ticked.includes(id)}
          disabled={others.length === maxOverlaid}
          onChange={({ target }) => params.set({ runs: (target.checked ? [...others, id] : others).join() })}
        />
        {look ? <Key line={{ ...look, label: id }} /> : id}
      </label>
    );
  };
  const columns: Column<RunResults>[] = [
    { title: "Run", width: 116, sort: sort("id"), cell: tick },
    { title: "State", width: 104, sort: sort("state"), cell: (run) => <Status state={run.state} /> },
    { title: "Name", sort: sort("name"), cell: ({ id, name }) => <RunLink id={id} name={name} /> },
    ...parameters.map((name) => ({ ...parameterColumn(name), sort: sort(`parameter:${name}`) })),
    ...metrics.map((name) => ({ ...metricColumn(name), sort: sort(`metric:${name}`) })),
  ];
  return (
    <>
      <Failure error={error} />
      <Chooser chosen={chosen} />
      <Section
        title="Results"
        tools={<output className="muted">{describeDrawn(ticked.length, drawable.length)}</output>}
      >
        <Table label="Results" columns={columns} rows={rows} rowKey={({ id }) => id} maxHeight="420px" isMatrix />
      </Section>
      {drawn.length > 0 && chosen.page.names.length > 0 && <DrawingControls />}
      {drawn.length > 0 && <Overlay all={drawn} names={chosen.page.names} />}
    </>
  );
}

/** The column that the rows are sorted by stays, whichever series are chosen. */
function withSorted(names: string[], sorted: string | undefined): string[] {
  return sorted === undefined || names.includes(sorted) ? names : [sorted, ...names];
}

function describeDrawn(ticked: number, drawable: number): string {
  if (ticked === 1) return "The charts show the ticked run";
  if (ticked > 1) return `The charts show the ${ticked} ticked runs, of at most ${maxOverlaid}`;
  if (drawable === 0) return "No run has results yet";
  if (drawable === 1) return "The charts show the only run with results";
  if (drawable <= maxOverlaid) return `The charts show the ${drawable} runs with results. Tick some to see only those`;
  return `The charts show the first ${maxOverlaid} of ${count(drawable, "run")} with results. Tick others to see them`;
}

function parameterColumn(name: string): Column<RunResults> {
  const cell = (run: RunResults) => parameterOf(run, name);
  // A name of up to 24 capitals, such as SLURM_ARRAY_TASK_ID, stays on one line.
  const width = Math.max(132, 9 * Math.min(name.length, 24));
  return { title: name, group: "Parameters", width, numeric: true, cell };
}

function metricColumn(name: string): Column<RunResults> {
  const cell = (run: RunResults) => {
    const value = metricOf(run, name);
    return value !== undefined && <span className={Number.isFinite(value) ? undefined : "bad"}>{number(value)}</span>;
  };
  return { title: name, group: "Last values", width: 132, numeric: true, cell };
}
