// A map of the world ranks by wait. The cells are on a canvas, and only the outlines of a few are elements.
import { type KeyboardEvent, type MouseEvent, useEffect, useMemo, useRef, useState } from "react";
import type { RankTime, RankTimes, Run } from "../../../api/types";
import { cornerOf, type Grid, gridOf, rankAfterKey, rankAt } from "../../../charts/grid";
import { paintRanks, type RankPicture, shadesOf } from "../../../charts/paintRanks";
import { count, integer, seconds } from "../../../format";
import { processesAreRanks } from "../../../model/cause";
import { countActivities, describeRank, isUnresponsive, waitOf } from "../../../model/rankTimes";
import { RankChoice } from "../../../ui/controls";
import { Section } from "../../../ui/Section";
import { useParams } from "../../../ui/url";
import { useWidth } from "../../../ui/useWidth";

interface Props {
  run: Run;
  times: RankTimes;
  byRank: Map<number, RankTime>;
  named: Map<number, string>;
  chosen?: number;
}

/** Only a launcher knows how many world ranks it starts, so under one the highest that reports is taken for the last. */
function worldSize(run: Run, times: RankTime[]): number {
  const known = processesAreRanks(run) ? run.world_size : 0;
  return times.reduce((size, { world_rank }) => Math.max(size, world_rank + 1), known);
}

export function RankMap({ run, times: { ranks: times }, byRank, named, chosen }: Props) {
  const params = useParams();
  const host = useRef<HTMLDivElement>(null);
  const width = useWidth(host);
  const [cursor, setCursor] = useState<number>();
  const picture = useMemo(
    (): RankPicture => ({
      grid: gridOf(worldSize(run, times), width),
      longestWait: times.reduce((longest, time) => Math.max(longest, waitOf(time)), 0),
      times,
      named,
    }),
    [run, times, named, width],
  );
  const activities = useMemo(() => countActivities(times), [times]);
  const { grid } = picture;
  const [firstNamed] = named.keys();
  const described = cursor ?? chosen ?? firstNamed;
  const choose = (rank: number | string) => params.set({ world_rank: rank });

  function onKeyDown(event: KeyboardEvent) {
    const from = Math.min(described ?? 0, grid.ranks - 1);
    if (event.key === "Enter") return choose(from);
    const to = rankAfterKey(grid, from, event.key, event.shiftKey ? 8 : 1);
    if (to === undefined) return;
    event.preventDefault();
    setCursor(to);
  }

  function rankUnder({ currentTarget, clientX, clientY }: MouseEvent) {
    const { left, top } = currentTarget.getBoundingClientRect();
    return rankAt(grid, clientX - left, clientY - top);
  }

  const tools = (
    <>
      <span className="muted">{[count(grid.ranks, "rank"), activities].filter(Boolean).join(": ")}</span>
      <RankChoice label="World rank" none="Choose a rank" ranks={grid.ranks} value={chosen} onChange={choose} />
    </>
  );
  return (
    <Section title="Ranks by wait" tools={tools}>
      <div className="rank-map">
        <div ref={host}>
          <figure
            aria-label="Map of ranks"
            // biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys move the cursor
            tabIndex={0}
            onKeyDown={onKeyDown}
            onFocus={() => setCursor(described ?? 0)}
            onBlur={() => setCursor(undefined)}
            onMouseMove={(event) => setCursor(rankUnder(event))}
            onMouseLeave={() => setCursor(undefined)}
            onClick={(event) => choose(rankUnder(event) ?? "")}
          >
            {width > 0 && <Cells picture={picture} />}
            {chosen !== undefined && <Outline grid={grid} rank={chosen} kind="chosen" />}
            {[...named].map(([rank, code]) => (
              <Outline key={rank} grid={grid} rank={rank} kind="named" label={`rank ${rank}: ${code}`} />
            ))}
            {cursor !== undefined && <Outline grid={grid} rank={cursor} kind="cursor" />}
          </figure>
        </div>
        <Readout rank={described} time={byRank.get(described ?? -1)} isSpoken={cursor !== undefined} />
        <Legend picture={picture} isStill={activities !== ""} />
      </div>
    </Section>
  );
}

function Cells({ picture }: { picture: RankPicture }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  useEffect(() => {
    const paint = () => canvas.current && paintRanks(canvas.current, picture);
    const theme = matchMedia("(prefers-color-scheme: dark)");
    paint();
    theme.addEventListener("change", paint);
    return () => theme.removeEventListener("change", paint);
  }, [picture]);
  return <canvas ref={canvas} />;
}

/** A labelled cell says itself why it is outlined. Beside a small one, the label goes towards the middle of the map. */
function Outline({ grid, rank, kind, label }: { grid: Grid; rank: number; kind: string; label?: string }) {
  if (rank >= grid.ranks) return null;
  const { x, y } = cornerOf(grid, rank);
  const margin = grid.isLabelled ? 0 : 4;
  const box = {
    left: x - margin,
    top: y - margin,
    width: grid.cellWidth - grid.gap + 2 * margin,
    height: grid.cellHeight - grid.gap + 2 * margin,
  };
  const side = rank % grid.columns < grid.columns / 2 ? "after" : "before";
  return (
    <span className={`outline ${kind}`} style={box}>
      {label && !grid.isLabelled && <b className={side}>{label}</b>}
    </span>
  );
}

/** A screen reader speaks it only while the user moves the cursor, and not with each refresh. */
function Readout({ rank, time, isSpoken }: { rank?: number; time?: RankTime; isSpoken: boolean }) {
  return (
    <output aria-live={isSpoken ? "polite" : "off"}>
      {rank === undefined ? (
        <span className="muted">Point at a rank or use the arrow keys. Choose it for its series and its log.</span>
      ) : (
        <>
          <b>Rank {rank}</b>
          {time ? describeRank(time) : " has not reported"}
        </>
      )}
    </output>
  );
}

function Legend({ picture: { grid, times, longestWait }, isStill }: { picture: RankPicture; isStill: boolean }) {
  const hasCrosses = useMemo(() => times.some(isUnresponsive), [times]) && !grid.isLabelled;
  const shades = shadesOf(grid).map((opacity) => `color-mix(in srgb, var(--accent) ${100 * opacity}%, transparent)`);
  const absent = grid.ranks - times.length;
  return (
    <p className="controls spaced muted">
      <span>
        {isStill ? "Waiting for other ranks so far" : "Waiting for other ranks in a step"}: 0
        <i className="ramp" style={{ background: `linear-gradient(to right, ${shades.join()})` }} />
        {seconds(longestWait)}
      </span>
      {hasCrosses && <span>✕ spinning, silent, stopped or gone</span>}
      {absent > 0 && <span>Blank: {integer(absent)} with no report</span>}
    </p>
  );
}
