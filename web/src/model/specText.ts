// Edits a spec's text in place. Writing a parsed document out again would respell values such as 007.
import { isMap, isNode, isScalar, type Pair, type ParsedNode, parseAllDocuments, visit, type YAMLMap } from "yaml";

type Mapping = YAMLMap.Parsed;
type Entry = Pair<ParsedNode, ParsedNode | null>;

/** The spec that a form can edit: one mapping, with no error of syntax. */
export function soleSpec(text: string): Mapping | undefined {
  const [first, ...others] = parseAllDocuments(text);
  if (!first || others.length > 0 || first.errors.length > 0) return undefined;
  return isMap(first.contents) ? first.contents : undefined;
}

function entryOf(mapping: Mapping, name: string): Entry | undefined {
  return mapping.items.find(({ key }) => isScalar(key) && key.value === name);
}

const isNull = (node: ParsedNode | null) => node === null || (isScalar(node) && node.value === null);

/** A dotted key's value as it is spelt, or "" if it has none. It is undefined if one line of a form cannot stand for it. */
export function readKey(mapping: Mapping, key: string): string | undefined {
  const [name = "", ...rest] = key.split(".");
  const value = entryOf(mapping, name)?.value ?? null;
  if (value?.anchor) return undefined;
  if (isNull(value)) return "";
  if (rest.length > 0) return isMap(value) ? readKey(value, rest.join(".")) : undefined;
  return isScalar(value) && !value.source.includes("\n") ? value.source : undefined;
}

/** Sets a dotted key, or removes it for an empty value. */
export function withKey(text: string, key: string, value: string): string {
  const spec = soleSpec(text);
  return spec ? withKeyIn(text, spec, key.split("."), value) : text;
}

function withKeyIn(text: string, mapping: Mapping, [name = "", ...rest]: string[], value: string): string {
  const entry = entryOf(mapping, name);
  if (entry && rest.length > 0 && isMap(entry.value)) return withKeyIn(text, entry.value, rest, value);
  if (value === "") return entry && rest.length === 0 ? withoutEntry(text, mapping, entry) : text;
  if (entry?.value && rest.length === 0 && !isNull(entry.value)) {
    return splice(text, entry.value.range[0], endOf(text, entry), spell(value));
  }
  const indent = mapping.flow ? undefined : indentOf(text, mapping);
  const written = spellEntry([name, ...rest], value, indent);
  return entry ? splice(text, entry.key.range[0], endOf(text, entry), written) : withEntry(text, mapping, written);
}

/** The server reads a value by its key's type, so quotes are needed only to keep YAML's syntax out of it. */
function spell(value: string): string {
  const isPlain = /^-?[\w./]([\w./=+ -]*[\w./=+-])?$/.test(value) && !/^null$/i.test(value);
  if (isPlain) return value;
  // YAML takes these for line ends, or refuses them.
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\p{Cc}\u2028\u2029]/gu, escaped);
}

/** Without an indent, inner keys go in braces. */
function spellEntry([name, ...rest]: string[], value: string, indent?: string): string {
  if (rest.length === 0) return `${name}: ${spell(value)}`;
  if (indent === undefined) return `${name}: {${spellEntry(rest, value)}}`;
  return `${name}:\n${indent}  ${spellEntry(rest, value, `${indent}  `)}`;
}

/** The text of a key at the top level with its value, or "" if the spec has no such key. */
export function blockOf(text: string, name: string): string {
  const spec = soleSpec(text);
  const entry = spec && entryOf(spec, name);
  return entry ? text.slice(entry.key.range[0], endOf(text, entry)) : "";
}

/** Puts a text that `blockOf` gave in the place of a key at the top level, or at the end if there is no such key. */
export function withBlock(text: string, name: string, block: string): string {
  const spec = soleSpec(text);
  if (!spec) return text;
  const entry = entryOf(spec, name);
  if (!entry) return block ? withEntry(text, spec, block) : text;
  return block ? splice(text, entry.key.range[0], endOf(text, entry), block) : withoutEntry(text, spec, entry);
}

function withEntry(text: string, mapping: Mapping, written: string): string {
  const last = mapping.items.at(-1);
  if (!last) return splice(text, mapping.range[0] + 1, mapping.range[0] + 1, written);
  const end = endOf(text, last);
  if (mapping.flow) return splice(text, end, end, `, ${written}`);
  const at = lineEnd(text, end);
  return splice(text, at, at, `\n${indentOf(text, mapping)}${written}`);
}

/** A comment on the entry's last line stays. */
function withoutEntry(text: string, mapping: Mapping, entry: Entry): string {
  const from = entry.key.range[0];
  const to = endOf(text, entry);
  if (mapping.flow) {
    const before = mapping.items[mapping.items.indexOf(entry) - 1];
    if (before) return splice(text, endOf(text, before), to, "");
    return text.slice(0, from) + text.slice(to).replace(/^\s*, */, "");
  }
  const comment = text.slice(to, lineEnd(text, to)).trim();
  if (comment) return splice(text, from, lineEnd(text, to), comment);
  return splice(text, lineStart(text, from), lineEnd(text, to) + 1, "");
}

/** Where an entry's value ends, before any comment or line end. */
function endOf(text: string, { key, value }: Entry): number {
  if (!value) return key.range[1];
  const last = isMap(value) && !value.flow ? value.items.at(-1) : undefined;
  if (last) return endOf(text, last);
  return text.slice(0, value.range[1]).trimEnd().length;
}

const lineStart = (text: string, at: number) => text.slice(0, at).lastIndexOf("\n") + 1;
const lineEnd = (text: string, at: number) => `${text}\n`.indexOf("\n", at);
const splice = (text: string, from: number, to: number, written: string) =>
  text.slice(0, from) + written + text.slice(to);

function indentOf(text: string, mapping: Mapping): string {
  return /^ */.exec(text.slice(lineStart(text, mapping.range[0])))?.[0] ?? "";
}

const fileKeys = ["workdir", "train.config", "train.init", "train.data.path", "train.eval.path"];

/** Puts a blob wherever a key that takes a file has this path. */
export function withBlob(text: string, path: string, ref: string): string {
  const places: number[][] = [];
  for (const spec of parseAllDocuments(text)) {
    visit(spec, {
      Pair(_, pair, ancestors) {
        const { value } = pair;
        if (!isScalar(value) || value.source !== path || !value.range) return;
        const names = [...ancestors, pair].flatMap((each) =>
          isNode(each) || !("key" in each) ? [] : String(each.key),
        );
        if (fileKeys.includes(names.filter((name) => name !== "<<").join("."))) places.push(value.range);
      },
    });
  }
  return places.reduceRight((rest, [from = 0, to = 0]) => splice(rest, from, to, `"${ref}"`), text);
}
