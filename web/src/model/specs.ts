// Specs as text and as lists of keys.
import { type Document, isMap, isScalar, parseAllDocuments, stringify, visit } from "yaml";
import type { NodeOffer } from "../api/types";

const style = { lineWidth: 0, flowCollectionPadding: false };

/** Every value of a spec, by its dotted key. A list is one value. */
function flatten(value: unknown, key = ""): [string, string][] {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    return [[key, typeof value === "string" ? value : JSON.stringify(value)]];
  }
  return Object.entries(value).flatMap(([name, inner]) => flatten(inner, key ? `${key}.${name}` : name));
}

/** The keys on which specs disagree, with each one's value. */
export function differences(specs: object[]): { key: string; values: (string | undefined)[] }[] {
  const flat = specs.map((spec) => new Map(flatten(spec)));
  return [...new Set(flat.flatMap((each) => [...each.keys()]))]
    .sort()
    .map((key) => ({ key, values: flat.map((each) => each.get(key)) }))
    .filter(({ key, values }) => key !== "name" && new Set(values).size > 1);
}

/** The text of each spec of a suite, as it was written. */
export function splitSuite(text: string): string[] {
  return parseAllDocuments(text)
    .filter(({ contents }) => isMap(contents))
    .map(({ range }) => text.slice(range[0], range[2]));
}

/** The document that a form can edit: one mapping, with no error of syntax. */
export function soleSpec(text: string): Document | undefined {
  const [first, ...others] = parseAllDocuments(text);
  return first && others.length === 0 && first.errors.length === 0 && isMap(first.contents) ? first : undefined;
}

/** Sets a dotted key, or removes it for an empty value. Comments and other keys stay. */
export function withKey(spec: Document, key: string, value: string | number | boolean): string {
  const path = key.split(".");
  const parent = path.slice(0, -1);
  if (parent.length > 0 && !isMap(spec.getIn(parent))) spec.setIn(parent, spec.createNode({}));
  if (value === "") spec.deleteIn(path);
  else spec.setIn(path, value);
  return spec.toString(style);
}

/** Puts a blob wherever a key that takes a file has this path. */
export function withBlob(text: string, path: string, ref: string): string {
  const fileKeys = ["workdir", "config", "init", "path", "resume"];
  const ranges: number[][] = [];
  for (const spec of parseAllDocuments(text)) {
    visit(spec, {
      Pair(_, { key, value }) {
        if (
          isScalar(key) &&
          fileKeys.includes(String(key.value)) &&
          isScalar(value) &&
          value.value === path &&
          value.range
        ) {
          ranges.push(value.range);
        }
      },
    });
  }
  return ranges.reduceRight((rest, [from, to]) => `${rest.slice(0, from)}"${ref}"${rest.slice(to)}`, text);
}

/** The text of a diagnosis of the nodes that the server offers. Comments name the first few that it leaves out. */
export function diagnosisOf({ device, hosts, host_slots, left_out }: NodeOffer): string {
  const named = 10;
  const list = (values: unknown[]) => stringify(values, { ...style, collectionStyle: "flow" });
  const comments = left_out.slice(0, named).map((why) => `# Left out: ${why.replace(/[\s\p{Cc}]+/gu, " ")}\n`);
  if (left_out.length > named) comments.push(`# ${left_out.length - named} more are left out.\n`);
  return `${comments.join("")}kind: diagnose\ndevice: ${device}\nhosts: ${list(hosts)}host_slots: ${list(host_slots)}`;
}

/** A size as a spec writes it, such as 4096 or "1G". */
export function parseSize(size: number | string | undefined): number | undefined {
  const [, amount, unit = ""] = /^([\d.]+)\s*([KMGT]?)/i.exec(String(size)) ?? [];
  return Number(amount) * 1024 ** ["", "K", "M", "G", "T"].indexOf(unit.toUpperCase()) || undefined;
}
