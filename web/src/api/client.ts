// The REST client, typed from the server's OpenAPI document.
import createClient from "openapi-fetch";
import type { paths } from "./schema.gen";

export const base = "/api/v1";

export const api = createClient<paths>({
  querySerializer: { array: { style: "form", explode: false } },
});

/** A failed request. Its status is 0 if the server never answered. */
class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, status: number): boolean {
  return error instanceof ApiError && error.status === status;
}

/** Whether the same request may succeed later. */
export function isTransient(error: unknown): boolean {
  return error instanceof ApiError && (error.status === 0 || error.status === 429 || error.status >= 500);
}

/** The body of a request's answer, or an ApiError with the server's message. */
export async function answer<T>(request: Promise<{ data?: T; error?: unknown; response: Response }>): Promise<T> {
  const { data, error, response } = await request.catch(() => {
    throw new ApiError(0, "The server does not answer. Check that it is running.");
  });
  if (response.ok) return data as T;
  // A proxy in between answers with a page of its own, not with a problem.
  const detail = typeof error === "object" && error !== null && "detail" in error ? String(error.detail) : "";
  throw new ApiError(response.status, detail || `The server answered ${response.status} ${response.statusText}.`);
}

/** The options of a request whose body is sent as it is. */
export function verbatim(body: string | Blob, type: string) {
  return { body: body as never, bodySerializer: () => body, headers: { "Content-Type": type } };
}

/** Stores a file, and gives the reference that names it. */
export async function upload(file: Blob): Promise<string> {
  return (await answer(api.POST("/api/v1/blobs", verbatim(file, "application/octet-stream")))).ref;
}

/** A query string with its question mark, of the values that are set. */
export function queryOf(values: Record<string, string | number | undefined>): string {
  const set = Object.entries(values).filter(([, value]) => value !== undefined && value !== "");
  return set.length > 0 ? `?${new URLSearchParams(set.map(([name, value]) => [name, String(value)]))}` : "";
}

export function runUrl(run: string, part: string): string {
  return `${base}/runs/${encodeURIComponent(run)}/${part}`;
}

export function artifactUrl(run: string, name: string): string {
  return runUrl(run, `artifacts/${name.split("/").map(encodeURIComponent).join("/")}`);
}
