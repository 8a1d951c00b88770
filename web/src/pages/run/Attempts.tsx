import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { answer, api } from "../../api/client";
import { type Attempt, hasEnded, type Run, type Span } from "../../api/types";
import { Elapsed } from "../../ui/time";
import { GoodputSummary, lengthOf } from "./Goodput";
import { Jump, LogButton } from "./logLinks";

/** Frames do not bring the timeline, since it changes all the time. */
function useTimeline(run: Run) {
  const mayTrain = run.attempt > 0 && run.kind !== "bench" && run.kind !== "diagnose";
  const { data } = useQuery({
    queryKey: ["timeline", run.id, run.attempt, run.state],
    enabled: hasEnded(run) ? Boolean(run.goodput) : mayTrain,
    placeholderData: keepPreviousData,
    refetchInterval: hasEnded(run) ? false : 3000,
    queryFn: ({ signal }) =>
      answer(api.GET("/api/v1/runs/{id}/timeline", { params: { path: { id: run.id } }, signal })),
  });
  return data;
}

/** Each attempt as a bar on the time since the first began, divided by what its time went into. */
export function Attempts({ run }: { run: Run }) {
  const timeline = useTimeline(run);
  const goodput = timeline?.goodput ?? run.goodput;
  const attempts = run.attempts ?? [];
  if (!goodput && attempts.length < 2) return null;
  const start = Date.parse(run.started_at ?? run.created_at);
  const end = Math.max(run.ended_at ? Date.parse(run.ended_at) : Date.now(), start + 1);
  const place = (from: string, milliseconds: number) => ({
    left: `${(100 * (Date.parse(from) - start)) / (end - start)}%`,
    width: `${(100 * milliseconds) / (end - start)}%`,
  });
  const wholeBar = ({ started_at, ended_at, cause }: Attempt) => (
    <i
      className={cause ? "bad" : "accent"}
      style={place(started_at, (ended_at ? Date.parse(ended_at) : end) - Date.parse(started_at))}
    />
  );
  const spanBar = ({ kind, from, seconds }: Span) => (
    <i key={from} className={kind} title={`${kind}: ${lengthOf(seconds)}`} style={place(from, 1000 * seconds)} />
  );
  const spans = new Map(timeline?.attempts.map((attempt) => [attempt.number, attempt.spans]));
  return (
    <div className="timeline">
      {goodput && <GoodputSummary goodput={goodput} />}
      <ol className="attempts" aria-label="Attempts">
        {attempts.map((attempt) => (
          <li key={attempt.number}>
            <b>Attempt {attempt.number}</b>
            <span className="spans">{goodput ? spans.get(attempt.number)?.map(spanBar) : wholeBar(attempt)}</span>
            <span className="muted">
              <Elapsed run={attempt} />
            </span>
            <span>
              {attempt.reason ?? "under way"}
              {" · "}
              {attempt.cause?.line && attempt.number !== run.cause?.attempt ? (
                <>
                  <Jump run={run} cause={{ ...attempt.cause, attempt: attempt.number }} />
                  {" · "}
                </>
              ) : null}
              <LogButton place={{ attempt: attempt.number }}>Its log</LogButton>
            </span>
          </li>
        ))}
      </ol>
    </div>
  );
}
