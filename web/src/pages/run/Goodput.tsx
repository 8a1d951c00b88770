// The share of a run's time that went into training, and the key to the attempts' bars.
import type { Goodput } from "../../api/types";
import { count, duration, fixed, seconds } from "../../format";

const lostKinds = ["starting", "hung", "restarting", "repeated", "finishing"] as const;

export function lengthOf(time: number): string {
  return time < 60 ? seconds(time) : duration(1000 * time);
}

export function GoodputSummary({ goodput }: { goodput: Goodput }) {
  const parts = [
    { kind: "productive", time: goodput.productive_seconds },
    ...lostKinds.map((kind) => ({ kind, time: goodput.lost_seconds[kind] })),
  ].filter(({ time }) => time > 0);
  return (
    <figure aria-label="Goodput">
      <figcaption className="controls spaced">
        <span>
          Goodput <b>{fixed(100 * goodput.ratio, 1)}%</b>
        </span>
        {parts.map(({ kind, time }) => (
          <span key={kind}>
            <i className={`swatch ${kind}`} />
            {kind} <span className="muted">{lengthOf(time)}</span>
          </span>
        ))}
      </figcaption>
      {goodput.repeats_unknown && (
        <p className="muted">
          Repeated steps count as productive, since the steps do not show where it resumed. Print the global step with
          the loss.
        </p>
      )}
      {goodput.checkpoint && <CheckpointAdvice advice={goodput.checkpoint} />}
    </figure>
  );
}

function CheckpointAdvice({ advice }: { advice: NonNullable<Goodput["checkpoint"]> }) {
  return (
    <p>
      A checkpoint every <b>{lengthOf(advice.interval_seconds)}</b> would lose least: a save takes{" "}
      {lengthOf(advice.save_seconds)}, and it failed {count(advice.failures, "time")} in{" "}
      {lengthOf(advice.failures * advice.seconds_between_failures)} of training.
    </p>
  );
}
