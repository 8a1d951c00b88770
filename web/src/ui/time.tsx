// Times that keep themselves current, all on one clock.
import { useSyncExternalStore } from "react";
import type { Run } from "../api/types";
import { duration } from "../format";

const listeners = new Set<() => void>();
let now = Date.now();
setInterval(() => {
  now = Date.now();
  for (const listener of listeners) listener();
}, 1000);

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** The time, for what needs to be drawn again only once a minute. */
export function useMinute(): number {
  return useSyncExternalStore(subscribe, () => now - (now % 60_000));
}

export function Age({ of }: { of: string }) {
  const then = new Date(of);
  const age = useSyncExternalStore(subscribe, () => duration(now - then.getTime(), 1));
  return (
    <time dateTime={of} title={then.toLocaleString()}>
      {age} ago
    </time>
  );
}

export function Elapsed({ run: { started_at: start, ended_at: end } }: { run: Pick<Run, "started_at" | "ended_at"> }) {
  return useSyncExternalStore(subscribe, () => {
    if (!start) return "–";
    const milliseconds = (end ? Date.parse(end) : now) - Date.parse(start);
    return end && milliseconds < 10_000 ? `${(milliseconds / 1000).toFixed(1)}s` : duration(milliseconds);
  });
}

export function Until({ time }: { time: string }) {
  const then = new Date(time);
  const wait = useSyncExternalStore(subscribe, () => {
    const left = then.getTime() - now;
    return left < 2000 ? "now" : `in ${duration(left)}`;
  });
  return (
    <time dateTime={time} title={then.toLocaleString()}>
      {wait}
    </time>
  );
}
