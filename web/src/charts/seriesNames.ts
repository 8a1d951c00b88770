// The titles, units and order of the series that are known by name.

const titles = new Map([
  ["loss", "Loss"],
  ["grad_norm", "Gradient check"],
  ["samples_per_second", "Throughput"],
  ["eval_loss", "Evaluation loss"],
  ["eval_accuracy", "Evaluation accuracy"],
  ["lr", "Learning rate"],
  ["loss_scale", "Loss scale"],
  ["skipped_steps", "Skipped steps"],
  ["reference_loss", "Reference loss"],
]);
export const knownNames = [...titles.keys()];
/** Those that get the large charts. */
export const leading = knownNames.slice(0, 3);

/** Settings and counts are never smoothed. */
export const maySmooth = (name: string) => !["lr", "loss_scale", "skipped_steps"].includes(name);

export const seriesTitle = (name: string) => titles.get(name) ?? name;

/** A throughput names its device, if all that is drawn had the same. */
export function seriesUnit(name: string, device?: string | null): string | undefined {
  if (name === "samples_per_second") return device ? `samples/s on ${device}` : "samples/s";
  return name === "grad_norm" ? "norm" : undefined;
}
