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
/** Those that get the large charts. */
export const leading = [...titles.keys()].slice(0, 3);

export const seriesTitle = (name: string) => titles.get(name) ?? name;

/** The known series first. The count of non-finite gradients has no chart: it marks the norm's. */
export function orderSeries(names: string[]): string[] {
  const others = names.filter((name) => !titles.has(name) && name !== "nonfinite_grads");
  return [...[...titles.keys()].filter((name) => names.includes(name)), ...others.sort()];
}

/** A throughput names its device, if all that is drawn had the same. */
export function seriesUnit(name: string, device?: string | null): string | undefined {
  if (name === "samples_per_second") return device ? `samples/s on ${device}` : "samples/s";
  return name === "grad_norm" ? "norm" : undefined;
}
