// Several runs' curves and sweeps overlaid, and how their specs differ.

import { useMemo } from "react";
import { Link } from "wouter";
import type { Run } from "../api/types";
import { Key } from "../charts/Chart";
import type { Look } from "../charts/figure";
import { Empty, Failure, Waiting } from "../ui/notices";
import { useProgressColumns } from "../ui/progress";
import { runColumns as c } from "../ui/run";
import { type Column, Table } from "../ui/Table";
import { useParams } from "../ui/url";
import { useTitle } from "../ui/useTitle";
import { Differences } from "./Differences";
import { maxOverlaid, Overlay, useResults, withLooks } from "./overlay";
import { Chooser, useChosen } from "./run/choosing";
import { DrawingControls, useDrawing } from "./run/drawing";

export function ComparePage() {
  useTitle("Compare");
  const asked = [...new Set(useParams().text("runs")?.split(",").filter(Boolean))];
  const { drawing } = useDrawing();
  const ids = asked.slice(0, maxOverlaid);
  const { data, ...query } = useResults(ids);
  const all = withLooks(data);
  const missing = ids.filter((_, i) => data?.[i] === null);
  const runs = useMemo(() => data?.flatMap((each) => each?.run ?? []) ?? [], [data]);
  const progress = useProgressColumns(runs);
  const names = useMemo(() => data?.flatMap((each) => each?.names ?? []) ?? [], [data]);
  const chosen = useChosen(names);
  const error = query.error ?? query.failureReason;
  if (data && all.length === 0) {
    return (
      <Empty title={missing.length > 0 ? "None of these runs exists" : "No runs are chosen"}>
        <Link href="/runs">Tick some in the list of runs</Link>
      </Empty>
    );
  }
  if (all.length === 0) return <Waiting error={error} />;
  const looks = new Map<Run, Look>(all.map(({ run, look }) => [run, look]));
  const key: Column<Run> = {
    title: "Run",
    width: 104,
    plain: true,
    cell: (run) => <Key line={looks.get(run) as Look} />,
  };
  return (
    <>
      <header className="heading">
        <h1>Compare</h1>
        {asked.length > maxOverlaid && <span className="muted">Only the first {maxOverlaid} runs are shown</span>}
        {missing.length > 0 && <span className="warn">There is no run {missing.join(" or ")}</span>}
      </header>
      <Failure error={error} />
      <div className="panel">
        <Table
          label="Compared runs"
          columns={[key, c.state, { ...c.name, width: undefined }, c.reason, ...progress, c.size, c.elapsed]}
          rows={runs}
          rowKey={({ id }) => id}
          maxHeight="400px"
        />
      </div>
      <Differences runs={runs} />
      {(names.length > 0 || drawing.range) && <DrawingControls />}
      <Chooser chosen={chosen} />
      <Overlay all={all} names={chosen.page.names} />
    </>
  );
}
