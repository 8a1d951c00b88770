// Specs as text and as lists of keys.
import { isMap, parseAllDocuments, stringify } from "yaml";
import type { NodeOffer } from "../api/types";

const style = { lineWidth: 0, flowCollectionPadding: false };

/** Every value of a spec, by its dotted key. A list is one value. */
function flatten(value: unknown, key = ""): [string, string][] {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    return [[key, typeof value === "object" ? JSON.stringify(value) : String(value)]];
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

/** The spec as it was written, if the text makes one run. A suite or a matrix makes a group. */
export function soleRun(text: string): string | undefined {
  const [first, ...others] = parseAllDocuments(text).filter(({ contents }) => isMap(contents));
  if (!first || others.length > 0 || first.get("matrix") != null) return undefined;
  return text.slice(first.range[0], first.range[2]);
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
