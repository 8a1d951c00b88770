// Where a step's time goes: on a typical rank, and on each.
import { useMemo } from "react";
import { hasEnded, type RankTime, type RankTimes, type Run, type StepSplit } from "../../../api/types";
import { number, percent, seconds } from "../../../format";
import { briefActivity, splitOf, stepSeconds } from "../../../model/rankTimes";
import { Section } from "../../../ui/Section";
import { type Column, Table } from "../../../ui/Table";
import { useParams } from "../../../ui/url";

const parts = [
  { field: "compute_seconds", look: "computing", title: "Computing" },
  { field: "data_seconds", look: "data", title: "Waiting for data" },
  { field: "waiting_seconds", look: "idle", title: "Waiting for other ranks" },
] as const;

interface Props {
  run: Run;
  times: RankTimes;
  named: Map<number, string>;
}

export function TimeByRank({ run, times, named }: Props) {
  const longest = useMemo(
    () => times.ranks.reduce((most, time) => Math.max(most, time.working_seconds + time.waiting_seconds), 0),
    [times],
  );
  if (longest === 0) {
    return (
      <Section title="Time by rank">
        <p className="muted">
          {hasEnded(run) ? "The run ended before a step was timed." : "Times appear after the optimizer's first steps."}
        </p>
      </Section>
    );
  }
  return (
    <Section title="Time by rank" tools={times.ranks.length > 1 && <Finding straggler={times.straggler} />}>
      {times.typical && stepSeconds(times.typical) > 0 && <TypicalStep split={times.typical} />}
      <EachRank times={times} named={named} longest={longest} />
    </Section>
  );
}

function Finding({ straggler }: Pick<RankTimes, "straggler">) {
  if (!straggler) return <span className="muted">No single rank is a straggler</span>;
  return (
    <span className="warn">
      Rank {straggler.world_rank} is the straggler: it works {number(straggler.ratio, 2)} times as long as the others
    </span>
  );
}

/** `whole` is the time that fills the width. */
function Bar({ split, whole, tone = "accent" }: { split: StepSplit; whole: number; tone?: string }) {
  return (
    <span className={`split ${tone}`}>
      {parts.map(
        ({ field, look }) =>
          split[field] > 0 && <i key={field} className={look} style={{ width: `${(100 * split[field]) / whole}%` }} />,
      )}
    </span>
  );
}

function TypicalStep({ split }: { split: StepSplit }) {
  const whole = stepSeconds(split);
  return (
    <figure className="typical-step" aria-label="A typical step">
      <figcaption className="controls spaced">
        <span>
          A typical rank's step takes <b>{seconds(whole)}</b>
        </span>
        {parts.map(
          ({ field, look, title }) =>
            split[field] > 0 && (
              <span key={field} className="split">
                <i className={`swatch accent ${look}`} />
                <span>
                  {title} <b>{seconds(split[field])}</b> <span className="muted">{percent(split[field] / whole)}</span>
                </span>
              </span>
            ),
        )}
      </figcaption>
      <Bar split={split} whole={whole} />
    </figure>
  );
}

function EachRank({ times, named, longest }: Omit<Props, "run"> & { longest: number }) {
  const params = useParams();
  const rows = useMemo(() => {
    const isNamed = ({ world_rank }: RankTime) => named.has(world_rank);
    return [...times.ranks.filter(isNamed), ...times.ranks.filter((time) => !isNamed(time))];
  }, [times, named]);
  const timeColumn = (title: string, field: keyof StepSplit): Column<RankTime> => ({
    title,
    width: 90,
    numeric: true,
    cell: (time) => splitOf(time)[field] > 0 && seconds(splitOf(time)[field]),
  });
  const columns: Column<RankTime>[] = [
    {
      title: "Rank",
      width: 68,
      cell: ({ world_rank }) => (
        <button type="button" className="link" onClick={() => params.set({ world_rank })}>
          <b>{world_rank}</b>
        </button>
      ),
    },
    { title: "Node", width: 140, plain: true, cell: ({ node }) => node },
    timeColumn("Computing", "compute_seconds"),
    timeColumn("Data", "data_seconds"),
    timeColumn("Waiting", "waiting_seconds"),
    {
      title: `A step: the median of the last ${times.steps} or fewer`,
      minor: true,
      cell: (time) => (
        <Bar split={splitOf(time)} whole={longest} tone={named.has(time.world_rank) ? "warn" : "accent"} />
      ),
    },
    { title: "Note", width: 220, plain: true, cell: (time) => <Note time={time} code={named.get(time.world_rank)} /> },
  ];
  return (
    <Table label="Time by rank" columns={columns} rows={rows} rowKey={(time) => time.world_rank} maxHeight="270px" />
  );
}

function Note({ time, code }: { time: RankTime; code?: string }) {
  const note = [code, briefActivity(time)].filter(Boolean).join(": ");
  return note ? <span className={code && "warn"}>{note}</span> : null;
}
