// A terminal one line high: enough for colours and progress bars.
import { plain, restyle, type Style } from "./style";

/** A longer line continues on the next, so that no line is costly to draw or to overwrite. */
export const maxColumns = 2000;

export interface Span {
  text: string;
  style: Style;
}

/** Where a terminal's lines go. */
export interface Screen {
  /** Sets the text of the open line, opening one if there is none. */
  show(spans: Span[]): void;
  endLine(): void;
}

// Written as strings, because a linter takes control characters in a literal for slips.
const esc = "\\x1b";
const control = `${esc}\\[([0-?]{0,64})[ -/]{0,4}([@-~])`;
const title = `${esc}\\][^\\x07\\n${esc}]{0,2000}`;
const token = new RegExp(
  `${control}|${title}(?:\\x07|${esc}\\\\)|${esc}[ -/]{0,4}[0-~]|[\\x00-\\x08\\x0a-\\x1f\\x7f]`,
  "g",
);
const unfinished = new RegExp(`(?:${title}${esc}?|${esc}(?:\\[[0-?]{0,64})?[ -/]{0,4})$`);

const blank = (columns: number): Span => ({ text: " ".repeat(Math.max(columns, 0)), style: plain });

/** The spans between two columns. */
function slice(spans: Span[], from: number, to: number): Span[] {
  let column = 0;
  return spans.flatMap(({ text, style }) => {
    const part = text.slice(Math.max(from - column, 0), Math.max(to - column, 0));
    column += text.length;
    return part ? [{ text: part, style }] : [];
  });
}

/** One rank's output, which may be cut anywhere: within a line, or within an escape sequence. */
export class Terminal {
  private spans: Span[] = [];
  private width = 0;
  private column = 0;
  private style = plain;
  private held = "";

  constructor(private readonly screen: Screen) {}

  write(output: string) {
    let text = this.held + output;
    this.held = unfinished.exec(text)?.[0] ?? "";
    text = text.slice(0, text.length - this.held.length);
    let from = 0;
    for (const match of text.matchAll(token)) {
      this.print(text.slice(from, match.index));
      from = match.index + match[0].length;
      const [whole, parameters = "", command] = match;
      if (command) this.command(command, parameters);
      else if (whole === "\n") this.newLine();
      else if (whole === "\r") this.column = 0;
      else if (whole === "\b") this.column = Math.max(this.column - 1, 0);
    }
    this.print(text.slice(from));
  }

  private command(name: string, parameters: string) {
    const number = Number(parameters) || 0;
    if (name === "m") {
      this.style = restyle(this.style, parameters);
    } else if (name === "G") {
      this.column = Math.min(Math.max(number - 1, 0), maxColumns - 1);
    } else if (name === "K" && this.width > 0) {
      if (number === 0) this.set(slice(this.spans, 0, this.column));
      else this.set(number === 1 ? [blank(this.column), ...slice(this.spans, this.column, this.width)] : []);
    }
  }

  private print(text: string) {
    for (let rest = text; rest; ) {
      if (this.column >= maxColumns) this.newLine();
      const part = rest.slice(0, maxColumns - this.column);
      rest = rest.slice(part.length);
      const end = this.column + part.length;
      const { style } = this;
      const spans = [...this.spans, blank(this.column - this.width)];
      this.set([...slice(spans, 0, this.column), { text: part, style }, ...slice(spans, end, this.width)]);
      this.column = end;
    }
  }

  private set(spans: Span[]) {
    this.spans = [];
    this.width = 0;
    for (const { text, style } of spans) {
      const last = this.spans.at(-1);
      if (last?.style === style) last.text += text;
      else if (text) this.spans.push({ text, style });
      this.width += text.length;
    }
    this.screen.show(this.spans);
  }

  private newLine() {
    if (this.width === 0) this.screen.show([]);
    this.screen.endLine();
    this.spans = [];
    this.width = 0;
    this.column = 0;
  }
}
