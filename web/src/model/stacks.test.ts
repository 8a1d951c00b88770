import fc from "fast-check";
import { expect, test } from "vitest";
import { seeded } from "../testing";
import { shortPath, stretchesOf } from "./stacks";

test("stretches keep every frame in order, and alternate between the user's and libraries'", () => {
  fc.assert(
    fc.property(fc.array(fc.boolean()), (libraries) => {
      const frames = libraries.map((library, line) => ({ file: "a.py", function: "f", line, library }));
      const stretches = stretchesOf(frames);
      expect(stretches.flatMap((stretch) => stretch.frames)).toEqual(frames);
      stretches.forEach(({ isLibrary, frames }, i) => {
        expect(frames.map(({ library }) => library)).not.toContain(!isLibrary);
        expect(stretches[i + 1]?.isLibrary).not.toBe(isLibrary);
      });
    }),
    seeded,
  );
});

test.each([
  ["/opt/env/lib/python3.12/site-packages/torch/nn/module.py", true, "torch/nn/module.py"],
  ["/usr/lib/python3.12/threading.py", true, "python3.12/threading.py"],
  ["/var/lib/ringside/work/data.py", false, "data.py"],
])("%s is shortened", (file, library, want) => {
  expect(shortPath({ file, library, line: 1, function: "f" })).toBe(want);
});
