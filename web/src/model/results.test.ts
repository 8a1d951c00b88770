import { expect, test } from "vitest";
import type { RunResults } from "../api/types";
import { type Order, parameterOf, sortResults } from "./results";

function sorted(rows: Partial<RunResults>[], key: string, order: Order): string {
  const runs = rows.map((row, i): RunResults => ({ id: String(i), name: "", state: "succeeded", ...row }));
  return sortResults(runs, key, order)
    .map(({ id }) => id)
    .join("");
}

test("NaN and missing values come last in either order", () => {
  const rows = [{}, ...(["NaN", 10, "+Inf", 9, "+Inf"] as const).map((loss) => ({ values: { loss } }))];
  expect(sorted(rows, "metric:loss", "ascending")).toBe("423510");
  expect(sorted(rows, "metric:loss", "descending")).toBe("352410");
});

test("parameters that are numbers sort as numbers, before those that are text", () => {
  const rows = ["auto", "0.10", "1e-4", "-2", "0.5"].map((LR) => ({ parameters: { LR } }));
  expect(sorted(rows, "parameter:LR", "ascending")).toBe("32140");
});

test("a parameter's name is only a name", () => {
  expect(parameterOf({ id: "1", name: "", state: "queued", parameters: {} }, "constructor")).toBeUndefined();
});
