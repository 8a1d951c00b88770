import type { Attempt, Run } from "../../api/types";
import { Elapsed } from "../../ui/time";
import { useParams } from "../../ui/url";

/** Each attempt as a bar on the time since the run was submitted. */
export function Attempts({ run }: { run: Run }) {
  const params = useParams();
  if (!run.attempts || run.attempts.length < 2) return null;
  const start = Date.parse(run.created_at);
  const end = Math.max(run.ended_at ? Date.parse(run.ended_at) : Date.now(), start + 1);
  const percent = (time: string | null) => (100 * ((time ? Date.parse(time) : end) - start)) / (end - start);
  const bar = ({ started_at, ended_at }: Attempt) => ({
    marginLeft: `${percent(started_at)}%`,
    width: `${percent(ended_at) - percent(started_at)}%`,
  });
  return (
    <ol className="attempts" aria-label="Attempts">
      {run.attempts.map((attempt) => (
        <li key={attempt.number}>
          <b>Attempt {attempt.number}</b>
          <span className="split">
            <i className={attempt.cause ? "bad" : "accent"} style={bar(attempt)} />
          </span>
          <span className="muted">
            <Elapsed run={attempt} />
          </span>
          <span>
            {attempt.reason ?? "under way"}{" "}
            <button
              type="button"
              className="link"
              onClick={() => {
                params.set({ attempt: attempt.number, line: "" });
                document.querySelector(".log")?.scrollIntoView({ block: "center" });
              }}
            >
              Its log
            </button>
          </span>
        </li>
      ))}
    </ol>
  );
}
