// What sets batch jobs, shells and runs in images apart from other commands.
import type { Run } from "../api/types";

export function kindOf({ kind, spec }: Run): string {
  if (spec.slurm) return "batch job";
  return spec.shell ? "shell" : kind;
}

/** A shell would only hold its slots until it is cancelled, since a page cannot be its terminal. */
export function canResubmit(run: Run): boolean {
  return !run.imported && !run.spec.shell;
}

/** The images that the run names, and those of its steps, each with its digest once that is fixed. */
export function imagesOf({ images = [], spec }: Run): NonNullable<Run["images"]> {
  return images.length === 0 && spec.image ? [{ reference: spec.image }] : images;
}

/** Such as "pulling 26%", while a node gets one of the run's images. */
export function describePull(run: Run): string | undefined {
  const pull = run.images?.find((image) => image.pull)?.pull;
  if (!pull) return undefined;
  if (pull.total_bytes === 0) return `${pull.step} image`;
  const verb = pull.step === "downloading" ? "pulling" : pull.step;
  return `${verb} ${Math.floor((100 * pull.bytes) / pull.total_bytes)}%`;
}
