// A group's runs as rows of parameters and final metrics, and their order.

import { type RunResults, toNumber } from "../api/types";
import { byName } from "../format";

export type Order = "ascending" | "descending";

/** What a row has in a column. */
type Value = number | string | undefined;

/** Users choose the names, so one may be "constructor". */
function own<T>(record: Record<string, T> | undefined, name: string): T | undefined {
  return record && Object.hasOwn(record, name) ? record[name] : undefined;
}

export function parameterOf(run: RunResults, name: string): string | undefined {
  return own(run.parameters, name);
}

export function metricOf(run: RunResults, name: string): number | undefined {
  const value = own(run.values, name);
  return value === undefined ? undefined : toNumber(value);
}

export function parameterNames(runs: RunResults[]): string[] {
  return [...new Set(runs.flatMap(({ parameters = {} }) => Object.keys(parameters)))].sort(byName);
}

/** The series that a sort key such as "metric:loss" names. */
export function sortedMetric(key: string | undefined): string | undefined {
  return /^metric:(.+)/.exec(key ?? "")?.[1];
}

function valueAt(run: RunResults, key: string): Value {
  if (key === "name" || key === "state") return run[key];
  const metric = sortedMetric(key);
  if (metric) return metricOf(run, metric);
  if (!key.startsWith("parameter:")) return Number(run.id);
  const text = parameterOf(run, key.slice("parameter:".length));
  return text?.trim() && !Number.isNaN(Number(text)) ? Number(text) : text;
}

/** In either order, numbers come first, then text, then NaN, then what is missing. */
function tierOf(value: Value): number {
  if (value === undefined) return 3;
  if (typeof value === "string") return 1;
  return Number.isNaN(value) ? 2 : 0;
}

function compareInTier(a: Value, b: Value): number {
  if (typeof a === "string" && typeof b === "string") return byName(a, b);
  return Number(a) - Number(b) || 0;
}

/** The key is "name", "state", "parameter:NAME" or "metric:NAME"; any other sorts by id. Equal rows keep their order. */
export function sortResults(runs: RunResults[], key: string, order: Order): RunResults[] {
  const sign = order === "ascending" ? 1 : -1;
  return runs
    .map((run) => ({ run, value: valueAt(run, key) }))
    .sort((a, b) => tierOf(a.value) - tierOf(b.value) || sign * compareInTier(a.value, b.value))
    .map(({ run }) => run);
}

/** Whether a run may have something to draw. A benchmark has sweeps and no values. */
export function hasResults(run: RunResults): boolean {
  return run.values !== undefined || run.state === "running" || run.state === "succeeded";
}
