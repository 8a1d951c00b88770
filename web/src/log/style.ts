// ANSI text styles, reduced to what stays legible in both themes.

/** In ANSI's order, in which the bits of the index are red, green and blue. */
const hues = ["grey", "red", "green", "yellow", "blue", "magenta", "cyan", undefined] as const;

export interface Style {
  hue?: (typeof hues)[number];
  bold?: boolean;
  dim?: boolean;
  italic?: boolean;
  underline?: boolean;
}

export const plain: Style = {};

const switches: Record<number, Style> = {
  1: { bold: true },
  2: { dim: true },
  3: { italic: true },
  4: { underline: true },
  22: { bold: false, dim: false },
  23: { italic: false },
  24: { underline: false },
  39: { hue: undefined },
};

function nearestHue(channels: number[]): Style["hue"] {
  const brightest = Math.max(...channels);
  return hues[channels.reduce((index, channel, bit) => (channel > brightest * 0.6 ? index | (1 << bit) : index), 0)];
}

function paletteHue(index: number): Style["hue"] {
  if (index < 16) return hues[index % 8];
  if (index >= 232) return "grey";
  const cube = index - 16;
  return nearestHue([Math.floor(cube / 36), Math.floor(cube / 6) % 6, cube % 6]);
}

/** Applies the parameters of an ESC [ ... m sequence. Backgrounds are ignored. */
export function restyle(before: Style, parameters: string): Style {
  let style = before;
  const codes = parameters.split(/[;:]+/).map(Number);
  for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
    if (code === 0) {
      style = plain;
    } else if (code === 38 || code === 48) {
      const hue = codes.shift() === 5 ? paletteHue(codes.shift() ?? 0) : nearestHue(codes.splice(0, 3));
      if (code === 38) style = { ...style, hue };
    } else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) {
      style = { ...style, hue: hues[code % 10] };
    } else if (switches[code]) {
      style = { ...style, ...switches[code] };
    }
  }
  return style;
}

export function classNames({ hue, ...flags }: Style): string | undefined {
  const names = [hue, ...Object.entries(flags).map(([name, on]) => on && name)].filter(Boolean);
  return names.map((name) => `ansi-${name}`).join(" ") || undefined;
}
