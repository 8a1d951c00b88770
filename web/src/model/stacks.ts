// A stack as the page lists it.
import type { StackFrame } from "../api/types";

/** Neighbouring frames that are all the user's own, or all of libraries. */
export interface Stretch {
  /** The place of its first frame in the stack. */
  start: number;
  isLibrary: boolean;
  frames: StackFrame[];
}

export function stretchesOf(frames: StackFrame[]): Stretch[] {
  const stretches: Stretch[] = [];
  frames.forEach((frame, start) => {
    const isLibrary = Boolean(frame.library);
    const last = stretches.at(-1);
    if (last?.isLibrary === isLibrary) last.frames.push(frame);
    else stretches.push({ start, isLibrary, frames: [frame] });
  });
  return stretches;
}

/** The end of a path, which is enough to know the file by. */
export function shortPath({ file, library }: StackFrame): string {
  const inPackage = /\/(?:site|dist)-packages\/(.+)/.exec(file)?.[1];
  return (
    inPackage ??
    file
      .split("/")
      .slice(library ? -2 : -1)
      .join("/")
  );
}
