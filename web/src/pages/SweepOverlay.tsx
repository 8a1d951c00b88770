// One pass of each of several runs, overlaid. It says which, and warns when they measure different things.
import { Chart, Key } from "../charts/Chart";
import { type Look, type SweepColumn, sizeFigure, sweepTrace } from "../charts/figure";
import { passFor, passName, type Swept, workOf, worksOf } from "../model/passes";
import { bandwidthOf } from "../model/sweeps";
import { Choice } from "../ui/controls";
import { Section } from "../ui/Section";
import { useParams } from "../ui/url";

export function SweepOverlay({ all }: { all: (Swept & { look: Look })[] }) {
  const params = useParams();
  const swept = all.filter(({ sweeps }) => sweeps.passes.length > 0);
  if (swept.length === 0) return null;
  const works = worksOf(swept);
  const chosen = works.find((work) => work === params.text("work"));
  const drawn = swept.flatMap((each) => {
    const pass = chosen ? passFor(each, chosen) : (passFor(each, works[0]) ?? passFor(each));
    return pass ? [{ ...each, pass, work: workOf(pass, each.sweeps) }] : [];
  });
  const leftOut = swept.filter(({ run }) => !drawn.some((each) => each.run === run));
  const isMixed = drawn.some(({ work }) => work !== drawn[0]?.work);
  const bandwidths = new Set(drawn.map(({ pass }) => bandwidthOf(pass.rows).column));

  function chart(title: string, unit: string, column: SweepColumn) {
    const traces = drawn.map(({ look, pass, work }) => {
      const label = isMixed ? `${look.label} (${work})` : look.label;
      return sweepTrace({ ...look, label }, pass.rows, column);
    });
    return <Chart title={title} unit={unit} isKeyed against="message size" figure={sizeFigure(traces)} />;
  }
  const picker = works.length > 1 && (
    <Choice
      label="Collective and type"
      value={chosen}
      options={[["", "What most runs share"], ...works.map((work) => [work, work] as const)]}
      onChange={(work) => params.set({ work })}
    />
  );
  return (
    <>
      <Section title="Sweeps" tools={picker}>
        {isMixed && (
          <p className="notice">
            These curves are not like for like: the runs differ in collective, type, reduction or root.
          </p>
        )}
        <ul className="drawn-passes">
          {drawn.map(({ run, look, sweeps, pass, work }) => (
            <li key={run.id}>
              <Key line={look} />
              {work}
              {sweeps.passes.length > 1 && `; ${passName(pass, sweeps)}`}
            </li>
          ))}
          {leftOut.map(({ run, look }) => (
            <li key={run.id} className="muted">
              {look.label} has no such pass, and is not drawn
            </li>
          ))}
        </ul>
      </Section>
      <div className="charts wide">
        {bandwidths.has("busbw") && chart("Bus bandwidth", "GB/s", "busbw")}
        {bandwidths.has("algbw") && chart("Algorithm bandwidth", "GB/s", "algbw")}
        {chart("Latency", "µs", "time_us")}
      </div>
    </>
  );
}
