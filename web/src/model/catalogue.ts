// A run's series by name: their order, their groups, and the page of them that a reader has chosen.

import { knownNames, seriesTitle } from "../charts/seriesNames";
import { byName } from "../format";

/** Charts on one page. */
export const pageSize = 12;

/** What the names that share no prefix are filed under. It has a comma, which no name has. */
export const ungrouped = ",";

export interface Catalogue {
  /** The known series, then those without a group, then each group's. */
  names: string[];
  /** In the order of their names, but for those longer than a page, which come last and so hide no other. */
  groups: Map<string, string[]>;
}

/** What comes before the first slash or, failing that, before the first dot or underscore. */
function prefixOf(name: string): string {
  return /^[^/]+(?=\/)/.exec(name)?.[0] ?? /^[^._]+(?=[._])/.exec(name)?.[0] ?? ungrouped;
}

/** The count of non-finite gradients has no chart: it marks the norm's. */
export function catalogueOf(all: string[]): Catalogue {
  const charted = new Set(all);
  charted.delete("nonfinite_grads");
  const byPrefix = new Map<string, string[]>([[ungrouped, []]]);
  for (const name of [...charted].sort(byName)) {
    const members = byPrefix.get(prefixOf(name)) ?? [];
    members.push(name);
    byPrefix.set(prefixOf(name), members);
  }
  const entries = [...byPrefix];
  const isGroup = ([prefix, members]: [string, string[]]) => prefix !== ungrouped && members.length > 1;
  const loose = entries.filter((entry) => !isGroup(entry)).flatMap(([, members]) => members);
  const groups: [string, string[]][] = [[ungrouped, loose.sort(byName)], ...entries.filter(isGroup)];
  const isLong = ([, members]: [string, string[]]) => Number(members.length > pageSize);
  groups.sort((a, b) => isLong(a) - isLong(b));
  const known = knownNames.filter((name) => charted.has(name));
  return {
    names: [...new Set([...known, ...groups.flatMap(([, members]) => members)])],
    groups: new Map(groups.filter(([, members]) => members.length > 0)),
  };
}

/** The names of a group, or of all, that have every word of the filter in them or in their titles. */
export function matching({ names, groups }: Catalogue, group?: string, filter = ""): string[] {
  const words = filter.toLowerCase().split(/\s+/);
  return (group === undefined ? names : (groups.get(group) ?? [])).filter((name) => {
    const text = `${name} ${seriesTitle(name)}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

export interface Page {
  names: string[];
  /** From 1. */
  number: number;
  pages: number;
  /** The names on all pages. */
  total: number;
}

/** A number past either end gives the page at that end. */
export function pageOf(names: string[], wanted = 1): Page {
  const pages = Math.max(Math.ceil(names.length / pageSize), 1);
  const number = Math.min(Math.max(wanted, 1), pages);
  return { names: names.slice((number - 1) * pageSize, number * pageSize), number, pages, total: names.length };
}
