import type { WriteStream } from 'node:tty';
import { styleText } from 'node:util';
import truncate from 'cli-truncate';
import stringWidth from 'string-width';

// Text on a terminal: colour where it is allowed, and widths in columns, of which a character may take two.

const STYLES = {
  done: 'green',
  warned: 'yellow',
  failed: 'red',
  blocked: 'magenta',
  running: 'cyan',
  pending: 'dim',
  faint: 'dim',
  strong: 'bold',
  chosen: 'inverse',
} as const;

export type Styler = (tone: keyof typeof STYLES, text: string) => string;

export interface ScreenSize {
  readonly columns: number;
  readonly rows: number;
}

export function sizeOf(stream: WriteStream): ScreenSize {
  return { columns: stream.columns || 80, rows: stream.rows || 24 };
}

/** Node heeds NO_COLOR, FORCE_COLOR and TERM. */
export function stylerFor(stream: WriteStream): Styler {
  if (!stream.hasColors()) return (_, text) => text;
  return (tone, text) => text && styleText(STYLES[tone], text, { validateStream: false });
}

export function widthOf(texts: readonly string[]): number {
  return texts.reduce((widest, text) => Math.max(widest, stringWidth(text)), 0);
}

export function padded(text: string, width: number): string {
  const cut = truncate(text, width);
  return cut + ' '.repeat(Math.max(0, width - stringWidth(cut)));
}

/** A reason keeps its end. */
export function fitted(reason: string, width: number): string {
  return truncate(reason, Math.max(1, width), { position: 'middle' });
}

/** As many parts to a line as fit. */
export function packed(parts: readonly string[], columns: number, between: string): string[] {
  const lines: string[] = [];
  for (const part of parts) {
    const joined = `${lines.at(-1)}${between}${part}`;
    if (lines.length > 0 && stringWidth(joined) <= columns) lines[lines.length - 1] = joined;
    else lines.push(part);
  }
  return lines;
}

/** Cells in columns. All but the last column are kept to a share of the width. */
export function aligned(rows: readonly (readonly string[])[], columns: number): string[] {
  const most = Math.max(12, Math.floor(columns * 0.45));
  const widths = (rows[0] ?? []).map((_, column) => Math.min(most, widthOf(rows.flatMap((row) => row[column] ?? []))));
  const rest = widths.slice(0, -1).reduce((left, width) => left - (width && width + 2), columns);
  return rows.map((row) =>
    row
      .flatMap((cell, column) => {
        const width = widths[column];
        if (!width) return [];
        return column === row.length - 1 ? fitted(cell, rest) : padded(cell, width);
      })
      .join('  ')
      .trimEnd(),
  );
}
