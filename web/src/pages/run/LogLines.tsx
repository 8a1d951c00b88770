// Lines of a log that the server finds: those that match a search, or those around one line.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { answer, api } from "../../api/client";
import type { Run } from "../../api/types";
import { count, integer } from "../../format";
import type { LogChoice } from "../../model/run";
import { Failure } from "../../ui/notices";
import { useParams } from "../../ui/url";

const pageLines = 200;

/** Scrolls the log to a line, and the page to the log. */
const reveal = (element: HTMLElement | null) => element?.scrollIntoView({ block: "center", inline: "start" });

export function LogLines({ run, choice, q, line }: { run: Run; choice: LogChoice; q?: string; line?: number }) {
  const params = useParams();
  const query = { ...choice, limit: pageLines, ...(line ? { from_line: Math.max(line - pageLines / 2, 1) } : { q }) };
  const { data, error, isFetching, refetch } = useQuery({
    queryKey: ["log-lines", run.id, run.state, query],
    placeholderData: keepPreviousData,
    queryFn: ({ signal }) =>
      answer(api.GET("/api/v1/runs/{id}/log-lines", { params: { path: { id: run.id }, query }, signal })),
  });
  const lines = data?.lines ?? [];
  const [first, last] = [lines[0]?.number ?? 1, lines.at(-1)?.number];
  const width = Math.max(...lines.map(({ rank, number }) => `${rank}:${number}`.length));
  const found = line
    ? `Around line ${integer(line)}`
    : `${data?.more ? "The first " : ""}${count(lines.length, "matching line")}`;
  return (
    <>
      <div className="controls found">
        <output>{isFetching ? "Searching…" : found}</output>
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
              title={`rank ${rank}, line ${number}`}
              ref={number === line ? reveal : undefined}
              onClick={() => params.set({ rank, line: number })}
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
  const at = part ? text.toLowerCase().indexOf(part.toLowerCase()) : -1;
  if (at < 0) return <span>{text}</span>;
  return (
    <span>
      {text.slice(0, at)}
      <mark>{text.slice(at, at + part.length)}</mark>
      {text.slice(at + part.length)}
    </span>
  );
}
