// A search of a run's log, which reports its progress and can be stopped.
import { answer, api } from "../api/client";
import type { LogSearch } from "../api/types";
import type { LogChoice } from "./choice";

export interface SearchQuery extends LogChoice {
  q?: string;
  from_line?: number;
  limit: number;
}

/** Ends with the last report, which is not done if the signal stopped the search. */
export async function searchLog(
  id: string,
  query: SearchQuery,
  signal: AbortSignal,
  report: (progress: LogSearch) => void,
): Promise<LogSearch> {
  let latest: LogSearch = { searched_bytes: 0, fraction: 0, done: false };
  try {
    const request = { params: { path: { id }, query }, signal, parseAs: "stream" as const };
    const body = await answer(api.GET("/api/v1/runs/{id}/log-search", request));
    for await (const progress of readReports(body)) {
      latest = progress;
      report(latest);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
  if (!latest.done && !signal.aborted) throw new Error("The search broke off. Search again.");
  return latest;
}

/** The reports in an answer, each with all that has been found so far. */
export async function* readReports(body: ReadableStream<Uint8Array> | null): AsyncGenerator<LogSearch> {
  if (!body) return;
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let found: LogSearch["found"];
  let openLine = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (openLine + decoder.decode(read.value, { stream: true })).split("\n");
    openLine = lines.pop() ?? "";
    for (const line of lines) {
      const progress: LogSearch = JSON.parse(line);
      found = progress.found ?? found;
      yield { ...progress, found };
    }
  }
}
