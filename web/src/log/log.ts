// The end of a run's log, as lines, in bounded memory.
import type { LogChunk } from "../api/types";
import { bytes } from "../format";
import { type Screen, type Span, Terminal } from "./terminal";

export const maxLines = 20_000;
/** Roughly bytes. It binds before maxLines when lines are long or colourful. */
export const maxWeight = 8 << 20;

export interface Line {
  /** Counts from the first line that this log ever held. */
  readonly id: number;
  readonly rank: number;
  /** Replaced, never changed, while the line is open. */
  spans: Span[];
}

const weigh = (spans: Span[]) => spans.reduce((sum, { text }) => sum + 64 + text.length, 0);

export class Log {
  /** Each stands where it began, so ranks that write at once never share a line. */
  readonly lines: Line[] = [];
  /** How many lines were dropped from the front, which is also the id of the first. */
  dropped = 0;
  /** Grows with every change. */
  version = 0;
  private weight = 0;
  private readonly ranks = new Map<number, { terminal: Terminal; screen: Screen; end: number }>();

  constructor(
    /** The only rank that is kept, if any. */
    readonly rank: number | undefined,
    private readonly startsLate: boolean,
  ) {}

  /** Whether the server has output from before the first line. */
  get isTail(): boolean {
    return this.startsLate || this.dropped > 0;
  }

  add(chunk: LogChunk) {
    if (this.rank !== undefined && chunk.rank !== this.rank) return;
    const source = this.ranks.get(chunk.rank) ?? this.open(chunk);
    if (chunk.offset > source.end) {
      source.screen.endLine();
      const reason = chunk.gap ? `, ${chunk.gap}` : "";
      const text = `… ${bytes(chunk.offset - source.end)} of output left out${reason} …`;
      source.screen.show([{ text, style: { dim: true } }]);
      source.screen.endLine();
      source.terminal = new Terminal(source.screen);
    }
    source.end = chunk.offset + chunk.size;
    source.terminal.write(chunk.text);
    this.trim();
    this.version++;
  }

  private open({ rank, offset }: LogChunk) {
    let line: Line | undefined;
    const screen: Screen = {
      show: (spans) => {
        // A progress bar whose line was dropped carries on at the end.
        if (!line || line.id < this.dropped) {
          line = { id: this.dropped + this.lines.length, rank, spans: [] };
          this.lines.push(line);
        }
        this.weight += weigh(spans) - weigh(line.spans);
        line.spans = spans;
      },
      endLine: () => {
        line = undefined;
      },
    };
    const source = { terminal: new Terminal(screen), screen, end: offset };
    this.ranks.set(rank, source);
    return source;
  }

  private trim() {
    let count = 0;
    while (this.lines.length - count > maxLines || this.weight > maxWeight) {
      this.weight -= weigh(this.lines[count]?.spans ?? []);
      count++;
    }
    this.lines.splice(0, count);
    this.dropped += count;
  }
}
