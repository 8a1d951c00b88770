// Lines of a log that the server finds: those that match a search, or those around one line.
import { useQuery } from "@tanstack/react-query";
import { useRef, useState } from "react";
import type { LogSearch, Run } from "../../api/types";
import { bytes, count, integer } from "../../format";
import type { LogChoice } from "../../log/choice";
import { type SearchQuery, searchLog } from "../../log/search";
import { processNoun } from "../../model/cause";
import { Failure } from "../../ui/notices";
import { useParams } from "../../ui/url";

const pageLines = 200;

/** Scrolls the log to a line, and the page to the log. */
const reveal = (element: HTMLElement | null) => element?.scrollIntoView({ block: "center", inline: "start" });

/** Runs a search. While it goes on, result is its latest report. */
function useSearch(run: Run, query: SearchQuery) {
  const [progress, setProgress] = useState<LogSearch>();
  const stopper = useRef<AbortController>(undefined);
  const { data, error, isFetching, refetch } = useQuery({
    queryKey: ["log-search", run.id, run.state, query],
    // Lines stay while the next search loads, unless they would pass for another attempt's.
    placeholderData: (previous: LogSearch | undefined, asked) => {
      const before = asked?.queryKey.at(-1) as SearchQuery | undefined;
      return before?.attempt === query.attempt ? previous : undefined;
    },
    queryFn: ({ signal }) => {
      setProgress(undefined);
      stopper.current = new AbortController();
      return searchLog(run.id, query, AbortSignal.any([signal, stopper.current.signal]), setProgress);
    },
  });
  const result = isFetching ? (progress ?? data) : data;
  return { result, error, isFetching, refetch, stop: () => stopper.current?.abort() };
}

function describeProgress({ fraction, searched_bytes }: LogSearch): string {
  return `${Math.floor(100 * fraction)}% of the log (${bytes(searched_bytes)})`;
}

/** Such as " from rank 1 in attempt 2 of 3". It is empty if that is all of the run's log. */
function describeScope(run: Run, { rank, attempt = run.attempt }: LogChoice): string {
  const from = rank === undefined || run.imported ? "" : ` from ${processNoun(run)} ${rank}`;
  return run.attempt > 1 ? `${from} in attempt ${attempt} of ${run.attempt}` : from;
}

/** A search covers one attempt. These take it to the one before and the one after. */
function OtherAttempts({ run, attempt = 1 }: { run: Run; attempt?: number }) {
  const params = useParams();
  const neighbours = [attempt - 1, attempt + 1].filter((other) => other >= 1 && other <= run.attempt);
  return neighbours.map((other) => (
    <button key={other} type="button" className="link" onClick={() => params.set({ attempt: other })}>
      Search attempt {other}
    </button>
  ));
}

export function LogLines({ run, choice, q, line }: { run: Run; choice: LogChoice; q?: string; line?: number }) {
  const params = useParams();
  const attempt = choice.attempt ?? (run.attempt || undefined);
  const query = {
    ...choice,
    attempt,
    limit: pageLines,
    ...(line ? { from_line: Math.max(line - pageLines / 2, 1) } : { q }),
  };
  const { result, error, isFetching, refetch, stop } = useSearch(run, query);
  const data = result?.found;
  const partial = result && !result.done ? describeProgress(result) : "";
  const lines = data?.lines ?? [];
  const first = lines[0]?.number ?? 1;
  const last = lines.at(-1)?.number;
  const width = Math.max(...lines.map(({ rank, number }) => `${rank}:${number}`.length));
  const found = line
    ? `Around line ${integer(line)}`
    : `${data?.more ? "The first " : ""}${count(lines.length, "matching line")}`;
  return (
    <>
      <div className="controls found">
        <output>
          {isFetching
            ? `Searching… ${partial}`
            : `${found}${describeScope(run, choice)}${partial && `; stopped at ${partial}`}`}
        </output>
        {isFetching && (
          <button type="button" onClick={stop}>
            Stop
          </button>
        )}
        {!line && <OtherAttempts run={run} attempt={attempt} />}
        {data?.gap && (
          <span className="warn">
            Part of this log was dropped, so later lines are numbered too low; search for their text.
          </span>
        )}
        <Failure error={error} />
        <span className="controls end">
          {line && first > 1 && (
            <button type="button" onClick={() => params.set({ line: first })}>
              Earlier
            </button>
          )}
          {line && data?.more && (
            <button type="button" onClick={() => params.set({ line: last })}>
              Later
            </button>
          )}
          {!line && (
            <button type="button" onClick={() => refetch()}>
              Search again
            </button>
          )}
          <button type="button" onClick={() => params.set(line ? { line: "" } : { q: "" })}>
            {line && q ? "Back to the matches" : "Back to the end"}
          </button>
        </span>
      </div>
      <div className="log">
        {lines.map(({ rank, number, text }) => (
          <div key={`${rank}:${number}`} className="log-line" aria-current={number === line || undefined}>
            <button
              type="button"
              className="log-rank"
              title={`${processNoun(run)} ${rank}, line ${number}`}
              ref={number === line ? reveal : undefined}
              onClick={() => params.set({ rank, line: number, attempt })}
            >
              {`${rank}:${number}`.padStart(width)}
            </button>
            <Marked text={text} part={q ?? ""} />
          </div>
        ))}
      </div>
    </>
  );
}

function Marked({ text, part }: { text: string; part: string }) {
  // Lower case can be longer than upper, so a place in a lowered text would be the wrong one here.
  const match = part && new RegExp(part.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "iu").exec(text);
  if (!match) return <span>{text}</span>;
  return (
    <span>
      {text.slice(0, match.index)}
      <mark>{match[0]}</mark>
      {text.slice(match.index + match[0].length)}
    </span>
  );
}
