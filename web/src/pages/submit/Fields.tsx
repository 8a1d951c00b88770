// The common keys of a spec, as a form.
import { kinds } from "../../api/types";
import { blockOf, readKey, soleSpec, withBlock, withKey } from "../../model/specText";
import { Choice } from "../../ui/controls";
import { Section } from "../../ui/Section";
import type { Draft } from "./drafts";

/** A label, a dotted key, and the choices or the type of its value. */
type Field = [label: string, key: string, type: string[] | "number" | "size" | "text"];

const common: Field[] = [
  ["Name", "name", "text"],
  ["Nodes", "nodes", "number"],
  ["Ranks per node", "ranks_per_node", "number"],
  ["Device", "device", ["auto", "cuda", "cpu", "rocm", "ascend"]],
  ["Priority", "priority", "number"],
  ["Time limit", "timeout", "text"],
  ["Restarts", "max_restarts", "number"],
  ["Preflight check", "preflight", ["true", "false"]],
];

const training: Field[] = [
  ["Model", "train.model", ["repeated_mlp", "resnet18", "bert_classifier", "bert"]],
  ["Steps", "train.steps", "number"],
  ["Batch per rank", "train.batch_size", "number"],
  ["Precision", "train.precision", ["fp32", "bf16", "fp16"]],
  ["ZeRO stage", "train.zero", "number"],
];

const collectives =
  "all_reduce all_gather reduce_scatter reduce broadcast alltoall gather scatter sendrecv ring transfer";

/** For each kind: the key of its block, the value that a new block starts with, and its fields. */
const blocks = new Map<string, { key: string; first: string; fields: Field[] }>([
  [
    "bench",
    {
      key: "bench",
      first: "{collective: all_reduce, min_bytes: 1K, max_bytes: 64M, factor: 2}",
      fields: [
        ["Collective", "bench.collective", collectives.split(" ")],
        ["Iterations", "bench.iters", "number"],
        ["Least size", "bench.min_bytes", "size"],
        ["Largest size", "bench.max_bytes", "size"],
        ["Size factor", "bench.factor", "number"],
        ["Size step, if factor is 1", "bench.step_bytes", "size"],
      ],
    },
  ],
  ["train", { key: "train", first: "{model: repeated_mlp}", fields: training }],
  ["parity", { key: "train", first: "{model: repeated_mlp}", fields: training }],
  [
    "diagnose",
    {
      key: "diagnose",
      first: "{}",
      fields: [
        ["Every pair", "diagnose.thorough", ["true", "false"]],
        ["Drain suspects", "diagnose.drain", ["true", "false"]],
      ],
    },
  ],
  ["command", { key: "command", first: "hostname", fields: [["Command", "command", "text"]] }],
]);

/** Sets the old kind's block aside, and puts back the one that the new kind had before. */
function withKind({ text, setAside }: Draft, from: string, to: string, hasPreflight: boolean): Partial<Draft> {
  const changed = withKey(text, "kind", to);
  const leaving = blocks.get(from)?.key ?? "";
  const coming = blocks.get(to);
  if (!coming || coming.key === leaving) return { text: changed };
  const block = blockOf(text, coming.key) ? "" : (setAside[coming.key] ?? `${coming.key}: ${coming.first}`);
  // A preflight check of any kind of run is tuned by this block too.
  if (leaving === "diagnose" && hasPreflight) return { text: withBlock(changed, "", block) };
  return { text: withBlock(changed, leaving, block), setAside: { ...setAside, [leaving]: blockOf(text, leaving) } };
}

export function Fields({ draft, onChange }: { draft: Draft; onChange(changes: Partial<Draft>): void }) {
  const spec = soleSpec(draft.text);
  if (!spec) {
    return (
      <Section title="Common fields">
        <p className="muted">The form edits one spec in valid YAML. Edit a suite as text.</p>
      </Section>
    );
  }
  const kind = readKey(spec, "kind") ?? "";
  const block = blocks.get(kind);
  const setKind = (next: string) => onChange(withKind(draft, kind, next, readKey(spec, "preflight") === "true"));
  const control = ([label, key, type]: Field) => {
    const value = readKey(spec, key);
    if (value === undefined) return <input aria-label={label} disabled value="see the text" />;
    const set = (typed: string) => onChange({ text: withKey(draft.text, key, typed) });
    if (Array.isArray(type))
      return (
        <Choice
          label={label}
          value={value}
          options={[...new Set(["", ...type, value])].map((each) => [each, each || "default"])}
          onChange={set}
        />
      );
    return (
      <input
        aria-label={label}
        inputMode={type === "number" ? "numeric" : "text"}
        placeholder="default"
        value={value}
        onChange={(event) => set(event.target.value)}
      />
    );
  };
  return (
    <Section title="Common fields">
      <div className="fields">
        <div>
          <span>Kind</span>
          <Choice
            label="Kind"
            value={kind}
            options={[...new Set([kind, ...kinds])].sort().map((each) => [each, each])}
            onChange={setKind}
          />
        </div>
        {[...common, ...(block?.fields ?? [])].map((field) => (
          <div key={field[1]} className={field[1] === "command" ? "whole" : undefined}>
            <span>{field[0]}</span>
            {control(field)}
          </div>
        ))}
      </div>
    </Section>
  );
}
