// Choices that live in the page's URL, so that every view can be linked to.

import { useSearchParams } from "wouter";
import type { Order } from "../model/results";

export interface Params {
  text(name: string): string | undefined;
  /** A whole number. */
  number(name: string): number | undefined;
  /** Changes some and keeps the rest; an empty one is removed. It adds no entry to the history. */
  set(changes: Record<string, string | number | undefined>): void;
}

export function useParams(): Params {
  const [params, setParams] = useSearchParams();
  return {
    text: (name) => params.get(name) || undefined,
    number: (name) => (/^\d{1,15}$/.test(params.get(name) ?? "") ? Number(params.get(name)) : undefined),
    set(changes) {
      // The address is read afresh, since the caller may be older than the last change.
      const next = new URLSearchParams(location.search);
      for (const [name, value = ""] of Object.entries(changes)) {
        if (value === "") next.delete(name);
        else next.set(name, String(value));
      }
      setParams(next, { replace: true });
    },
  };
}

export function runPath(id: string): string {
  return `/runs/${encodeURIComponent(id)}`;
}

export function groupPath(id: string): string {
  return `/groups/${encodeURIComponent(id)}`;
}

/** The list of runs, narrowed to a user's, a group's or those with a tag. */
export function runsPath(filter: { user: string } | { tag: string } | { group: string }): string {
  return `/runs?${new URLSearchParams(filter)}`;
}

export function nodePath(name: string): string {
  return `/nodes/${encodeURIComponent(name)}`;
}

/** What a column's title does in a table whose order is in the URL. A second click reverses the order. */
export function sortBy(column: string, current: { sort: string; order: Order }, params: Params) {
  const order = column === current.sort ? current.order : undefined;
  return { order, choose: () => params.set({ sort: column, order: order === "ascending" ? "descending" : "" }) };
}
