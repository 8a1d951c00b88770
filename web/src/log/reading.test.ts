import { expect, test } from "vitest";
import { aRun } from "../testing";
import { followedLog } from "./choice";
import { readReports } from "./search";

test("only the part of the log that is shown is followed", () => {
  const small = aRun("a", 1, { attempt: 2, world_size: 8 });
  const large = aRun("a", 1, { attempt: 2, world_size: 16_384 });
  expect(followedLog(small, {})).toEqual({ attempt: 2 });
  expect(followedLog(small, { rank: 3, attempt: 1 })).toEqual({ rank: 3, attempt: 1 });
  expect(followedLog(small, { rank: 8 })).toBeUndefined();
  expect(followedLog(small, { searching: true })).toBeUndefined();
  expect(followedLog(large, {})).toEqual({ rank: 0, attempt: 2 });
  expect(followedLog(large, { allRanks: true })).toEqual({ attempt: 2 });
});

test("a search's reports keep its matches, wherever the answer is cut", async () => {
  const found = { lines: [{ rank: 0, number: 1, text: "é" }], more: false, gap: false };
  const sent = [{ fraction: 0.25, found }, { fraction: 0.5 }];
  const bytes = new TextEncoder().encode(sent.map((report) => `${JSON.stringify(report)}\n`).join(""));
  const body = new ReadableStream<Uint8Array>({
    start(controller) {
      for (const byte of bytes) controller.enqueue(Uint8Array.of(byte));
      controller.close();
    },
  });
  const reports = [];
  for await (const report of readReports(body)) reports.push(report);
  expect(reports).toEqual([sent[0], { fraction: 0.5, found }]);
});
