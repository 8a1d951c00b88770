// Whose values a curve has, and how they reached the server.
import type { Run, Series } from "../api/types";

export type Origin = Pick<Series, "source" | "from_rank" | "from_process" | "probe">;

const sources: Record<string, string> = {
  recorded: "from RINGSIDE_METRICS",
  pattern: "from metrics_pattern",
  trainer: "from Trainer",
  lightning: "from Lightning",
  tensorboard: "from TensorBoard",
  mlflow: "from MLflow",
  wandb: "from wandb",
  printed: "printed",
  inferred: "printed",
  bar: "from a progress bar",
};

/** Such as "rank 0, from TensorBoard". A run's only process is not named. */
export function describeOrigin(origin: Origin | undefined, run: Run): string {
  if (!origin) return "";
  const { source, from_rank, from_process, probe } = origin;
  const process = from_process != null && run.world_size > 1 && !run.imported && `process ${from_process}`;
  const reporter = from_rank == null ? process : `rank ${from_rank}`;
  const how = probe ? "from the probe" : source && (sources[source] ?? source);
  return [reporter, how].filter(Boolean).join(", ");
}
