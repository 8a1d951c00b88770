import fc from "fast-check";
import { expect, test } from "vitest";
import { seeded } from "../testing";
import { Log, maxLines, maxWeight } from "./log";
import { classNames } from "./style";
import { maxColumns } from "./terminal";

/** Writes to a log as its ranks would, each from where it left off. */
function writer(log = new Log(undefined, false)) {
  const ends = new Map<number, number>();
  const write = (text: string, rank = 0, skipped = 0) => {
    const offset = (ends.get(rank) ?? 0) + skipped;
    const size = new TextEncoder().encode(text).length;
    ends.set(rank, offset + size);
    log.add({ attempt: 1, rank, offset, size, text });
  };
  return { log, write, lines: () => log.lines.map(({ spans }) => spans.map(({ text }) => text).join("")) };
}

test.each([
  ["blank lines", "a\n\nb\n", ["a", "", "b"]],
  ["CRLF", "a\r\nb\r\n", ["a", "b"]],
  ["a progress bar", " 10%\r 50%\r100%\n", ["100%"]],
  ["a shorter overwrite", "working\rdone", ["doneing"]],
  ["erasing to the end", "working\rdone\x1b[K", ["done"]],
  ["erasing the line", "working\x1b[2K\x1b[1Gdone", ["done"]],
  ["erasing to the start", "abcd\b\b\x1b[1K", ["  cd"]],
  ["moving past the end", "a\x1b[4Gb", ["a  b"]],
  ["backspaces", "1/9\b\b\b2/9", ["2/9"]],
  ["a title and a link", "\x1b]0;title\x07a\x1b]8;;file:///x\x1b\\b", ["ab"]],
  ["other sequences", "\x1b[?25la\x1b(B\x1b[A\x07\0b\tc", ["ab\tc"]],
  ["a title that never ends", "\x1b]0;oops\nnext\n", ["0;oops", "next"]],
  ["markup", "<b>é</b>", ["<b>é</b>"]],
])("%s", (_, output, want) => {
  const { write, lines } = writer();
  write(output);
  expect(lines()).toEqual(want);
});

test("colours carry over lines, and stay with their rank", () => {
  const { log, write } = writer();
  write("\x1b[1;31ma\nb");
  write("c\n", 1);
  write("\x1b[22md\x1b[me\x1b[38;5;46mf\x1b[48;2;1;4;31mg\x1b[38;2;0;0;255mh");
  expect(log.lines.map(({ spans }) => spans.map(({ text, style }) => `${text}:${classNames(style) ?? ""}`))).toEqual([
    ["a:ansi-red ansi-bold"],
    ["b:ansi-red ansi-bold", "d:ansi-red", "e:", "fg:ansi-green", "h:ansi-blue"],
    ["c:"],
  ]);
});

test("partial lines are joined for each rank", () => {
  const { write, lines } = writer();
  write("zero é", 0);
  write("one ", 1);
  write("ends\nagain", 0);
  write("too\n", 1);
  expect(lines()).toEqual(["zero éends", "one too", "again"]);
});

test("where the output is cut into chunks makes no difference", () => {
  const piece = fc.constantFrom(
    "ab",
    "c",
    "\n",
    "\r",
    "\b",
    "\x1b[31m",
    "\x1b[0m",
    "\x1b[K",
    "\x1b]0;t\x1b\\",
    "\x1b(B",
  );
  fc.assert(
    fc.property(fc.array(piece, { size: "medium" }), fc.integer({ min: 1, max: 7 }), (pieces, size) => {
      const output = pieces.join("");
      const [whole, cut] = [writer(), writer()];
      whole.write(output);
      for (let i = 0; i < output.length; i += size) cut.write(output.slice(i, i + size));
      expect(cut.log.lines).toEqual(whole.log.lines);
    }),
    seeded,
  );
});

test("a gap is marked, and a late start is not a gap", () => {
  const { write, lines } = writer();
  write("hea", 0, 500);
  write("tail\n", 0, 2048);
  expect(lines()).toEqual(["hea", "… 2 KiB of output left out …", "tail"]);
});

test("a log of one rank keeps no other", () => {
  const { write, lines } = writer(new Log(1, false));
  write("zero\n", 0);
  write("one\n", 1);
  expect(lines()).toEqual(["one"]);
});

test("old lines are dropped, and an open one among them comes back at the end", () => {
  const { log, write, lines } = writer();
  write("10%", 1);
  write("line\n".repeat(maxLines + 10));
  expect([log.lines.length, log.dropped, log.isTail]).toEqual([maxLines, 11, true]);
  write("\r99%", 1);
  expect(lines().at(-1)).toBe("99%");
});

test("output with no newline is bounded too", () => {
  const { write, lines } = writer();
  for (let i = 0; i < 20; i++) write("x".repeat(1 << 20));
  expect(Math.max(...lines().map((line) => line.length))).toBe(maxColumns);
  expect(lines().join("").length).toBeLessThan(maxWeight);
});

test("a gap gives the server's reason", () => {
  const log = new Log(undefined, false);
  log.add({ attempt: 1, rank: 0, offset: 0, size: 2, text: "a\n" });
  log.add({ attempt: 1, rank: 0, offset: 9, size: 2, text: "b\n", gap: "past the quota" });
  expect(log.lines[1]?.spans[0]?.text).toContain("left out, past the quota");
});
