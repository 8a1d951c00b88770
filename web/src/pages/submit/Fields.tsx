// The common keys of a spec, as a form.
import { isNode } from "yaml";
import { kinds } from "../../api/types";
import { soleSpec, withKey } from "../../model/specs";
import { Choice } from "../../ui/controls";
import { Section } from "../../ui/Section";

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

/** For each kind: the key of its block, the least that the block needs, and its fields. */
const blocks = new Map<string, { key: string; least: unknown; fields: Field[] }>([
  [
    "bench",
    {
      key: "bench",
      least: { collective: "all_reduce" },
      fields: [
        ["Collective", "bench.collective", collectives.split(" ")],
        ["Least size", "bench.min_bytes", "size"],
        ["Largest size", "bench.max_bytes", "size"],
        ["Iterations", "bench.iters", "number"],
      ],
    },
  ],
  ["train", { key: "train", least: { model: "repeated_mlp" }, fields: training }],
  ["parity", { key: "train", least: { model: "repeated_mlp" }, fields: training }],
  [
    "diagnose",
    {
      key: "diagnose",
      least: {},
      fields: [
        ["Every pair", "diagnose.thorough", ["true", "false"]],
        ["Drain suspects", "diagnose.drain", ["true", "false"]],
      ],
    },
  ],
  ["command", { key: "command", least: "hostname", fields: [["Command", "command", "text"]] }],
]);

export function Fields({ text, onChange }: { text: string; onChange(text: string): void }) {
  const spec = soleSpec(text);
  if (!spec) {
    return (
      <Section title="Common fields">
        <p className="muted">The form edits one spec in valid YAML. Edit a suite as text.</p>
      </Section>
    );
  }
  const kind = String(spec.get("kind") ?? "");
  const block = blocks.get(kind);
  const setKind = (next: string) => {
    const wanted = blocks.get(next);
    if (block && block.key !== wanted?.key) spec.delete(block.key);
    if (wanted && !spec.has(wanted.key)) spec.set(wanted.key, spec.createNode(wanted.least));
    onChange(withKey(spec, "kind", next));
  };
  const control = ([label, key, type]: Field) => {
    const held = spec.getIn(key.split("."));
    const value = String(held ?? "");
    // An input drops line ends, so editing a script in one would join its lines.
    if (isNode(held) || value.includes("\n")) return <input aria-label={label} disabled value="see the text" />;
    // As a string, 4 or true would be written in quotes.
    const isLiteral = (typed: string) => type !== "text" && /^(0|-?[1-9]\d{0,14}|true|false)$/.test(typed);
    const set = (typed: string) => onChange(withKey(spec, key, isLiteral(typed) ? JSON.parse(typed) : typed));
    if (Array.isArray(type))
      return (
        <Choice
          label={label}
          value={value}
          options={[["", "default"], ...type.map((each) => [each, each] as const)]}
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
