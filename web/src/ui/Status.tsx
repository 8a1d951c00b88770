// A state as a shape and a word, so that colour is never the only sign.

const check = "M2.5 6.5 5 9l4.5-6";
const cross = "m3 3 6 6m0-6L3 9";
const ring = "M6 2.25a3.75 3.75 0 1 0 0 7.5 3.75 3.75 0 0 0 0-7.5";
const dot = `${ring}M6 3.75a2.25 2.25 0 1 0 0 4.5 2.25 2.25 0 0 0 0-4.5M5.4 6h1.2`;
const half = `${ring}v7.5M7.5 3v6`;
const square = "M3 3h6v6H3zM4.5 4.5h3v3h-3zM6 5v2";
const bar = "M2.5 6h7";
const pause = "M4 2.5v7m4-7v7";
const alert = "M6 2v5m0 2.9v.1";

const looks = {
  queued: [ring, "muted"],
  pending: [ring, "muted"],
  starting: [half, "accent"],
  running: [dot, "accent"],
  stopping: [square, "muted"],
  succeeded: [check, "plain"],
  passed: [check, "plain"],
  failed: [cross, "bad"],
  "not applicable": [bar, "muted"],
  cancelled: [bar, "muted"],
  exited: [square, "muted"],
  ready: [check, "plain"],
  testing: [half, "warn"],
  skipped: [bar, "muted"],
  drained: [pause, "warn"],
  disconnected: [alert, "warn"],
  slow: [alert, "warn"],
  undecided: [alert, "warn"],
  dead: [cross, "bad"],
  wrong: [cross, "bad"],
  lost: [cross, "bad"],
} as const;

export function Status({ state }: { state: keyof typeof looks }) {
  const [shape, tone] = looks[state];
  return (
    <span className={`status ${tone}`}>
      <svg viewBox="0 0 12 12" aria-hidden="true">
        <path d={shape} />
      </svg>
      {state}
    </span>
  );
}
