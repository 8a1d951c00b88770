import { useVirtualizer } from "@tanstack/react-virtual";
import { memo, useLayoutEffect, useRef, useState } from "react";
import { logUrl } from "../../api/client";
import { hasEnded, type Run, rankCount } from "../../api/types";
import type { Line, Log } from "../../log/log";
import { classNames } from "../../log/style";
import { Section } from "../../ui/Section";

/** In pixels; .log-line says the same. */
const lineHeight = 18;
/** Past this many ranks, one is typed and not picked. */
const maxListedRanks = 256;

interface Props {
  run: Run;
  log: Log;
  /** A log changes in place, and this says when. */
  version: number;
  rank: number | undefined;
  onRank(rank: string): void;
}

export const Logs = memo(function Logs({ run, log, rank, onRank }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const [following, setFollowing] = useState(true);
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

  const ranks = rankCount(run);
  const items = virtual.getVirtualItems();
  const tools = (
    <>
      {log.isTail && <span className="muted">Only the end is shown; the download has the rest</span>}
      <RankFilter ranks={ranks} rank={rank} onRank={onRank} />
      <label>
        <input type="checkbox" checked={following} onChange={(event) => setFollowing(event.target.checked)} /> Follow
      </label>
      <a href={logUrl(run.id, rank)} download={`${run.id}${rank === undefined ? "" : `-rank${rank}`}.log`}>
        Download
      </a>
    </>
  );
  return (
    <Section title="Logs" tools={tools}>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard can scroll only what it can focus */}
      <div className="log" ref={scroller} tabIndex={0} onScroll={(event) => onScroll(event.currentTarget)}>
        {log.lines.length === 0 && (
          <p className="muted">
            {log.rank === undefined ? "No output" : `No output from rank ${log.rank}`}
            {hasEnded(run) ? "." : " yet."}
          </p>
        )}
        <div style={{ height: virtual.getTotalSize(), paddingTop: items[0]?.start }}>
          {items.map(({ index }) => {
            const line = log.lines[index];
            return (
              line && <LogLine key={line.id} rank={line.rank} spans={line.spans} digits={String(ranks - 1).length} />
            );
          })}
        </div>
      </div>
    </Section>
  );
});

const LogLine = memo(function LogLine({ rank, spans, digits }: Omit<Line, "id"> & { digits: number }) {
  return (
    <div className="log-line">
      <span className="log-rank" title={`rank ${rank}`}>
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

function RankFilter({ ranks, rank, onRank }: { ranks: number } & Pick<Props, "rank" | "onRank">) {
  const control = {
    "aria-label": "Rank",
    value: rank ?? "",
    onChange: (event: { target: { value: string } }) => onRank(event.target.value),
  };
  if (ranks > maxListedRanks) return <input type="number" min={0} max={ranks - 1} placeholder="Rank" {...control} />;
  return (
    <select {...control}>
      <option value="">All ranks</option>
      {Array.from({ length: ranks }, (_, each) => each).map((each) => (
        <option key={each} value={each}>
          Rank {each}
        </option>
      ))}
    </select>
  );
}
