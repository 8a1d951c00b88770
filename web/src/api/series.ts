// The requests for a whole run's series. Each names the series that it wants, since a run may have thousands.
import { answer, api } from "./client";
import { type Series, type SeriesMark, toNumber } from "./types";

/** The first and the last step, if not all are wanted. */
type Steps = [number, number | undefined] | undefined;

export async function loadNames(id: string, signal: AbortSignal, until?: string): Promise<string[]> {
  const params = { path: { id }, query: { rank: -1, max_points: 1, until } };
  const { series } = await answer(api.GET("/api/v1/runs/{id}/metrics", { params, signal }));
  return [...new Set(series.map(({ name }) => name))];
}

interface Wanted {
  name: string[];
  max_points: number;
  attempt?: number;
  joined?: boolean;
  smoothing?: number;
  timed?: boolean;
  until?: string;
}

export async function loadSeries(id: string, wanted: Wanted, steps: Steps, signal: AbortSignal): Promise<Series[]> {
  if (wanted.name.length === 0) return [];
  const query = { ...wanted, rank: -1, from_step: steps?.[0], to_step: steps?.[1] };
  return (await answer(api.GET("/api/v1/runs/{id}/metrics", { params: { path: { id }, query }, signal }))).series;
}

/** One curve of a run: that of an attempt, or of all joined. */
export interface Source extends Pick<Wanted, "attempt" | "joined" | "smoothing"> {
  run: string;
  name: string;
}

/** A curve's value at one step, or null if it has none there. */
export async function loadValue({ run, name, ...view }: Source, step: number, signal: AbortSignal) {
  const [series] = await loadSeries(run, { ...view, name: [name], max_points: 1 }, [step, step], signal);
  const value = series?.smoothed?.[0] ?? series?.points[0]?.[1];
  return value === undefined ? null : toNumber(value);
}

export async function loadMarks(id: string, name: string[], steps: Steps, signal: AbortSignal): Promise<SeriesMark[]> {
  if (name.length === 0) return [];
  const query = { name, from_step: steps?.[0], to_step: steps?.[1] };
  return (await answer(api.GET("/api/v1/runs/{id}/marks", { params: { path: { id }, query }, signal }))).marks;
}
