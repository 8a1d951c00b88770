// A chart for each series of the whole run.
import { memo, useMemo, useState } from "react";
import { hasEnded, type Run } from "../../api/types";
import { Chart } from "../../charts/Chart";
import { curveFigure, type Figure } from "../../charts/figure";
import { count, integer, number } from "../../format";
import type { Curve } from "../../model/curve";

interface Look {
  name: string;
  title: string;
  unit?: string;
  /** The series that counts this one's non-finite elements. */
  counts?: string;
}

const leading: Look[] = [
  { name: "loss", title: "Loss" },
  { name: "grad_norm", title: "Gradient check", unit: "norm", counts: "nonfinite_grads" },
  { name: "samples_per_second", title: "Throughput", unit: "samples/s" },
];

const titles = new Map([
  ["lr", "Learning rate"],
  ["loss_scale", "Loss scale"],
  ["skipped_steps", "Skipped steps"],
]);

/** Of the other series, this many are drawn unasked. */
const othersAtFirst = 9;

export function Curves({ run, curves }: { run: Run; curves: Map<string, Curve> }) {
  const [showAll, setShowAll] = useState(false);
  // Training is sure to report these, so their places are kept and the page does not jump.
  const awaited = run.kind === "train" && run.attempt > 0 && !hasEnded(run);
  const first = leading.filter(({ name, counts }) => awaited || curves.has(name) || (counts && curves.has(counts)));
  const others = [...curves.keys()]
    .filter((name) => !leading.some((look) => look.name === name || look.counts === name))
    .sort()
    .map((name) => ({ name, title: titles.get(name) ?? name }));
  const unit = (look: Look) =>
    look.name === "samples_per_second" && run.device ? `${look.unit} on ${run.device}` : look.unit;
  const chart = (look: Look) => {
    const curve = curves.get(look.name);
    const counts = look.counts ? curves.get(look.counts) : undefined;
    const version = (curve?.version ?? 0) + (counts?.version ?? 0);
    return <CurveChart key={look.name} title={look.title} unit={unit(look)} {...{ curve, counts, version }} />;
  };
  return (
    <>
      {first.length > 0 && <div className="charts">{first.map(chart)}</div>}
      {others.length > 0 && (
        <div className={first.length > 0 ? "charts minor" : "charts"}>
          {others.slice(0, showAll ? undefined : othersAtFirst).map(chart)}
        </div>
      )}
      {!showAll && others.length > othersAtFirst && (
        <button type="button" onClick={() => setShowAll(true)}>
          Show {integer(others.length - othersAtFirst)} more series
        </button>
      )}
    </>
  );
}

interface Props {
  title: string;
  unit?: string;
  curve?: Curve;
  counts?: Curve;
  version: number;
}

const CurveChart = memo(function CurveChart({ title, unit, curve, counts, version }: Props) {
  // biome-ignore lint/correctness/useExhaustiveDependencies: curves change in place, and the version says when
  const figure = useMemo(() => curveFigure(title, curve, counts), [title, curve, counts, version]);
  return (
    <Chart title={title} unit={unit} against="step" figure={figure}>
      <Finiteness figure={figure} counts={counts} />
    </Chart>
  );
});

/** The marks in words. A long series is thinned, so they are not counted. */
function Finiteness({ figure, counts }: { figure: Figure; counts?: Curve }) {
  const [first, ...later] = figure.marks;
  if (!first) {
    if (counts) return <span className="muted">No NaN or Inf in any step</span>;
    return figure.xs.length === 0 && <span className="muted">Waiting for the first step</span>;
  }
  const elements = counts?.values[counts.steps.indexOf(first.x)];
  const last = later.at(-1);
  return (
    <span className="bad">
      {first.label} at {figure.at(first.x)}
      {elements
        ? `, in ${Number.isInteger(elements) ? count(elements, "element") : `${number(elements)} elements`}`
        : ""}
      {last && `; last seen at ${figure.at(last.x)}`}
    </span>
  );
}
