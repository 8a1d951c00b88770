// What a script does to the server and its ranks, behind the page's back.
import assert from "node:assert/strict";
import { resolve } from "node:path";
import { start } from "./browser.js";

export const token = process.env.RINGSIDE_TOKEN ?? "";

/**
 * Calls the API as the admin, and returns the answer's text.
 * @param {string} path
 * @param {object} [body]
 */
export async function call(path, body, method = body ? "POST" : "GET") {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(`${start.origin}/api/v1${path}`, { method, headers, body: JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, text);
  return text;
}

/**
 * @param {object} spec
 * @returns {Promise<string>} the run's id
 */
export const submitRun = async (spec) => JSON.parse(await call("/runs", spec)).id;

/**
 * A shell command that waits until the script has written a file of this name.
 * @param {string} name
 */
export const gate = (name) => `until [ -e '${resolve(name)}' ]; do sleep 0.05; done`;
