// What a draft starts from: a template, an earlier run, or the nodes that can be diagnosed. Each is named by a query.
import { stringify } from "yaml";
import { answer, api, queryOf } from "../../api/client";
import { fetchExactSpec } from "../../api/exactSpecs";
import { diagnosisOf } from "../../model/specs";
import type { Params } from "../../ui/url";

export const starter = "?template=all-reduce";

/** It is empty if the page's URL names none. */
export function sourceOf(params: Params): string {
  const name = ["from", "diagnose", "template"].find((each) => params.text(each));
  return name ? queryOf({ [name]: params.text(name) }) : "";
}

export function describeSource(source: string): string {
  const query = new URLSearchParams(source);
  if (query.has("from")) return `run ${query.get("from")}`;
  return query.get("template") ?? "the diagnosis";
}

export async function draftOfRun(id: string): Promise<string> {
  return stringify(await fetchExactSpec(id), { lineWidth: 0 });
}

export async function draftDiagnosis(): Promise<string> {
  const offer = await answer(api.POST("/api/v1/node-offers", { body: {} }));
  if (offer.hosts.length === 0) {
    throw new Error(["No node is ready to be diagnosed", ...offer.left_out.slice(0, 3)].join("; "));
  }
  return diagnosisOf(offer);
}
