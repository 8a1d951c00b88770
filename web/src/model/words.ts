// The words in which some texts differ.

export interface Part {
  text: string;
  differs: boolean;
}

/** A number such as 1e-4 or 0.25, a word, or any other character. */
const token = /\d+(?:\.\d+)?(?:e[+-]?\d+)?(?![\p{L}\d])|[\p{L}\p{M}\d]+|./gisu;

/** Past this many pairs of words, all between the first difference and the last counts as different. */
const maxPairs = 250_000;

/** The characters that are kept on each side of a difference. */
const context = 60;

/** Splits each text into the parts that all of them have, in the same order, and the rest. */
export function markDifferences(texts: string[]): Part[][] {
  const lists = texts.map((text): string[] => text.match(token) ?? []);
  let common = lists[0] ?? [];
  for (const words of lists.slice(1)) {
    const shared = sharedIndexes(common, words);
    common = common.filter((_, i) => shared.has(i));
  }
  return lists.map((words) => partsOf(words, sharedIndexes(words, common)));
}

function partsOf(words: string[], shared: Set<number>): Part[] {
  const parts: Part[] = [];
  for (const [i, text] of words.entries()) {
    const differs = !shared.has(i);
    const last = parts.at(-1);
    if (last?.differs === differs) last.text += text;
    else parts.push({ text, differs });
  }
  return parts;
}

/** The indexes in `a` of a longest subsequence that it has in common with `b`. */
function sharedIndexes(a: string[], b: string[]): Set<number> {
  const shortest = Math.min(a.length, b.length);
  const shared = new Set<number>();
  let head = 0;
  for (; head < shortest && a[head] === b[head]; head++) shared.add(head);
  let tail = 0;
  for (; head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail); tail++) shared.add(a.length - 1 - tail);
  for (const i of align(a.slice(head, a.length - tail), b.slice(head, b.length - tail))) shared.add(head + i);
  return shared;
}

function align(a: string[], b: string[]): number[] {
  if (a.length * b.length > maxPairs) return [];
  const width = b.length + 1;
  const lengths = new Uint16Array((a.length + 1) * width);
  /** The length of the longest common subsequence of a[i:] and b[j:]. */
  const longest = (i: number, j: number) => lengths[i * width + j] ?? 0;
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      const skipping = Math.max(longest(i + 1, j), longest(i, j + 1));
      lengths[i * width + j] = a[i] === b[j] ? longest(i + 1, j + 1) + 1 : skipping;
    }
  }
  const indexes = [];
  let j = 0;
  for (const [i, word] of a.entries()) {
    while (j < b.length && word !== b[j] && longest(i, j + 1) > longest(i + 1, j)) j++;
    if (word !== b[j]) continue;
    indexes.push(i);
    j++;
  }
  return indexes;
}

/** Cuts the middle out of long shared parts, so that a difference deep in a script is in sight. */
export function abridge(parts: Part[]): Part[] {
  return parts.map(({ text, differs }) => {
    const characters = [...text];
    if (differs || characters.length <= 3 * context) return { text, differs };
    return { text: `${characters.slice(0, context).join("")} … ${characters.slice(-context).join("")}`, differs };
  });
}
