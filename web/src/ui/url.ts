// Choices that live in the page's URL, so that every view can be linked to.
import { useSearchParams } from "wouter";

/** A whole number in the query string. Setting it adds no entry to the history. */
export function useNumberParam(name: string): [number | undefined, (value: string) => void] {
  const [params, setParams] = useSearchParams();
  const text = params.get(name) ?? "";
  const set = (value: string) => {
    const next = new URLSearchParams(params);
    if (value === "") next.delete(name);
    else next.set(name, value);
    setParams(next, { replace: true });
  };
  return [/^\d{1,9}$/.test(text) ? Number(text) : undefined, set];
}

export function runPath(id: string): string {
  return `/runs/${encodeURIComponent(id)}`;
}
