// Short labels for hosts, which keep the part in which their names differ.

/** A label is cut down until it has at most this many characters. */
const room = 16;

const areDistinct = (labels: string[]) => new Set(labels).size === labels.length;
const allFit = (labels: string[]) => labels.every((label) => label.length <= room);

const isAddress = (name: string) => /^[\d.]+$/.test(name);

/** Drops as much of the domain as the names can spare. */
function dropDomain(names: string[]): string[] {
  for (let kept = 1; ; kept++) {
    const labels = names.map((name) => (isAddress(name) ? name : name.split(".").slice(0, kept).join(".")));
    if (areDistinct(labels)) return labels;
  }
}

/** Replaces the words that every name has in the same place. */
function dropSharedWords(names: string[]): string[] {
  const split = names.map((name) => name.split(/(?<=[-._])/));
  const isShared = (word: string, at: number) => split.every((words) => words[at] === word);
  const shared = split[0]?.map(isShared) ?? [];
  return split.map((words) =>
    words
      .map((word, at) => (shared[at] ? "…" : word))
      .join("")
      .replace(/[-._]?…+/g, "…"),
  );
}

const dropMiddle = (names: string[]) =>
  names.map((name) => (name.length > room ? `${name.slice(0, room / 2)}…${name.slice(1 - room / 2)}` : name));

/** A label for each name. No two are the same, even if that leaves them long. */
export function shortHostNames(hosts: string[]): Map<string, string> {
  const names = [...new Set(hosts)];
  let labels = names;
  for (const shorten of [dropDomain, dropSharedWords, dropMiddle]) {
    if (allFit(labels)) break;
    const shorter = shorten(labels);
    if (areDistinct(shorter) && !shorter.includes("…")) labels = shorter;
  }
  return new Map(names.map((name, i) => [name, labels[i] ?? name]));
}
