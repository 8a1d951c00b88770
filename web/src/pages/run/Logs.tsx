import { useVirtualizer } from "@tanstack/react-virtual";
import { memo, useLayoutEffect, useRef, useState } from "react";
import { queryOf, runUrl } from "../../api/client";
import { hasEnded, type Run } from "../../api/types";
import { existing, type LogRequest, logFileName, loggedRanks, tailRank } from "../../log/choice";
import type { Line, Log } from "../../log/log";
import { classNames } from "../../log/style";
import { processNoun } from "../../model/cause";
import { Choice, RankChoice, Typed } from "../../ui/controls";
import { Section } from "../../ui/Section";
import { type Params, useParams } from "../../ui/url";
import { LogLines } from "./LogLines";
import { WorldRankLog } from "./WorldRankLog";

/** In pixels; .log-line says the same. */
const lineHeight = 18;

interface Props {
  run: Run;
  log: Log;
  /** A log changes in place, and this says when. */
  version: number;
}

/** What the page's address asks of the log. */
export function logRequest(params: Params): LogRequest {
  return {
    rank: params.number("rank"),
    attempt: params.number("attempt"),
    allRanks: params.text("ranks") === "all",
    searching: Boolean(params.text("q") || params.number("line") || params.number("world_log") !== undefined),
  };
}

export const Logs = memo(function Logs({ run, log, version }: Props) {
  const params = useParams();
  const [following, setFollowing] = useState(true);
  const request = logRequest(params);
  const choice = existing(run, request);
  const q = params.text("q");
  const line = params.number("line");
  const worldRank = params.number("world_log");
  const isTail = !request.searching;
  const isNarrowed = isTail && tailRank(run, request) !== request.rank;
  const attempts = (run.attempts ?? []).map(
    ({ number }) => [number < run.attempt ? number : "", `Attempt ${number}`] as const,
  );
  const tools = (
    <>
      {isTail && log.isTail && (
        <span className="muted">Only the end is shown; the search and the download have the rest</span>
      )}
      {isNarrowed && (
        <>
          <span className="muted">Only rank 0 is shown</span>
          <button type="button" onClick={() => params.set({ ranks: "all" })}>
            Show all ranks
          </button>
        </>
      )}
      <Typed
        label="Search the log"
        value={q ?? ""}
        onChange={(text) => params.set({ q: text, line: "", world_log: "" })}
      />
      {attempts.length > 1 && (
        <Choice
          label="Attempt"
          value={choice.attempt}
          options={attempts}
          onChange={(attempt) => params.set({ attempt, line: "" })}
        />
      )}
      {run.spec.slurm ? (
        <TaskChoice run={run} />
      ) : (
        <RankChoice
          label="Rank"
          none="All ranks"
          ranks={loggedRanks(run)}
          value={params.number("rank")}
          onChange={(rank) => params.set({ rank, line: "", world_log: "" })}
        />
      )}
      <label>
        <input
          type="checkbox"
          disabled={!isTail}
          checked={isTail && following}
          onChange={(event) => setFollowing(event.target.checked)}
        />{" "}
        Follow
      </label>
      <a href={runUrl(run.id, `logs${queryOf({ ...choice })}`)} download={logFileName(run, choice)}>
        Download
      </a>
    </>
  );
  return (
    <Section title="Logs" tools={tools}>
      {isTail && <Tail {...{ run, log, version, following, setFollowing }} />}
      {worldRank !== undefined && <WorldRankLog run={run} worldRank={worldRank} attempt={choice.attempt} />}
      {!isTail && worldRank === undefined && <LogLines {...{ run, choice, q, line }} />}
    </Section>
  );
});

/** In a batch job, one world rank is a process in each step. The log's lines are numbered by process. */
function TaskChoice({ run }: { run: Run }) {
  const params = useParams();
  const process = params.number("rank");
  const chosen = process ? [[process, `Process ${process}`] as const] : [];
  return (
    <>
      <Choice
        label="Process"
        value={process}
        options={[["", "All processes"], [0, "The script (process 0)"], ...chosen]}
        onChange={(rank) => params.set({ rank, line: "", world_log: "" })}
      />
      <RankChoice
        label="Rank"
        none="All ranks"
        ranks={Math.max(run.world_size, run.spec.slurm?.ntasks ?? 0)}
        value={params.number("world_log")}
        onChange={(world_log) => params.set({ world_log, rank: "", line: "", q: "" })}
      />
    </>
  );
}

function describeSilence(run: Run, process: number | undefined): string {
  if (run.spec.shell) return "A shell's output goes only to its terminal.";
  const from = process === undefined ? "" : ` from ${processNoun(run)} ${process}`;
  return `No output${from}${hasEnded(run) ? "" : " yet"}.`;
}

function Tail({ run, log, following, setFollowing }: Props & { following: boolean; setFollowing(is: boolean): void }) {
  const scroller = useRef<HTMLDivElement>(null);
  const virtual = useVirtualizer({
    count: log.lines.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => lineHeight,
    overscan: 20,
  });

  const before = useRef({ log, dropped: log.dropped, top: 0 });
  const { dropped, version } = log;
  // biome-ignore lint/correctness/useExhaustiveDependencies: the version says when the lines changed
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element) return;
    if (following) element.scrollTop = element.scrollHeight;
    // What is being read stays in place when older lines are dropped.
    else if (before.current.log === log) element.scrollTop -= (dropped - before.current.dropped) * lineHeight;
    before.current = { log, dropped, top: element.scrollTop };
  }, [log, dropped, version, following]);

  // Scrolling up stops following, and reaching the end resumes it.
  function onScroll({ scrollTop, scrollHeight, clientHeight }: HTMLElement) {
    const atEnd = scrollHeight - scrollTop - clientHeight < lineHeight / 2;
    if (scrollTop < before.current.top && !atEnd) setFollowing(false);
    if (scrollTop > before.current.top && atEnd) setFollowing(true);
    before.current.top = scrollTop;
  }

  const items = virtual.getVirtualItems();
  const highest = Math.max(loggedRanks(run) - 1, ...items.map(({ index }) => log.lines[index]?.rank ?? 0));
  const gutter = { noun: processNoun(run), digits: String(highest).length };
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard can scroll only what it can focus
    <div className="log" ref={scroller} tabIndex={0} onScroll={(event) => onScroll(event.currentTarget)}>
      {log.lines.length === 0 && <p className="muted">{describeSilence(run, log.rank)}</p>}
      <div style={{ height: virtual.getTotalSize(), paddingTop: items[0]?.start }}>
        {items.map(({ index }) => {
          const line = log.lines[index];
          return line && <LogLine key={line.id} rank={line.rank} spans={line.spans} {...gutter} />;
        })}
      </div>
    </div>
  );
}

const LogLine = memo(function LogLine({
  rank,
  spans,
  noun,
  digits,
}: Omit<Line, "id"> & { noun: string; digits: number }) {
  return (
    <div className="log-line">
      <span className="log-rank" title={`${noun} ${rank}`}>
        {String(rank).padStart(digits)}
      </span>
      <span>
        {spans.map(({ text, style }, i) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: a span has no identity but its place
          <span key={i} className={classNames(style)}>
            {text}
          </span>
        ))}
      </span>
    </div>
  );
});
