import { useSyncExternalStore } from "react";

/** The style sheets change layout at the same width. */
const narrow = matchMedia("(width < 640px)");

function subscribe(listener: () => void) {
  narrow.addEventListener("change", listener);
  return () => narrow.removeEventListener("change", listener);
}

export function useNarrow(): boolean {
  return useSyncExternalStore(subscribe, () => narrow.matches);
}
