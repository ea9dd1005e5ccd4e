import { constants, type FileHandle } from 'node:fs/promises';
import { StringDecoder } from 'node:string_decoder';
import { isAbsent } from '../common/errors.ts';
import { refresh } from '../common/file-cache.ts';
import { openInTurn } from '../common/shortage.ts';
import { cleanLine } from '../common/wording.ts';
import { localIso, shortened } from '../common/words.ts';

/** One attempt's part of a log. */
export interface LogRange {
  readonly path: string;
  /** The byte at which the attempt's output begins. */
  readonly from: number;
  /** Its lines begin with `sflowPrefix`, and perhaps with srun's rank label after that. */
  readonly prefixed: boolean;
}

/** In characters. A longer line is cut in pieces. */
export const MAX_LINE_LENGTH = 1 << 20;
const CUT_WINDOW = 256;
const CHUNK_BYTES = 1 << 16;
const SFLOW_PREFIX = /^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} - sflow\.task\..*? - INFO -(?: |$)/;
const RANK_LABEL = /^ *\d+:(?: |$)/;

/** Turns bytes into lines in bounded memory. CR, LF and CRLF each end a line. */
export class LineSplitter {
  private readonly decoder = new StringDecoder('utf8');
  private pending = '';
  private afterReturn = false;

  constructor(
    private readonly onLine: (line: string) => void,
    private readonly maxLength: number = MAX_LINE_LENGTH,
  ) {}

  push(chunk: Buffer): void {
    let text = this.decoder.write(chunk);
    if (!text) return;
    if (this.afterReturn && text.startsWith('\n')) text = text.slice(1);
    this.afterReturn = text.endsWith('\r');
    const lines = text.includes('\r') ? text.split(/\r\n?|\n/) : text.split('\n');
    lines[0] = this.pending + lines[0];
    const unfinished = lines.pop()!;
    for (const line of lines) this.onLine(this.shorten(line));
    this.pending = this.shorten(unfinished);
  }

  end(): void {
    const last = this.pending + this.decoder.end();
    this.pending = '';
    if (last) this.onLine(this.shorten(last));
  }

  /** Gives out leading pieces until what is left fits. */
  private shorten(line: string): string {
    let rest = line;
    while (rest.length > this.maxLength) {
      const cut = cutPoint(rest, this.maxLength);
      this.onLine(rest.slice(0, cut));
      rest = rest.slice(cut);
    }
    return rest;
  }
}

/** Just before a blank if one is near, so that no word is split and `cleanLine` finds no trailing blank to drop. */
function cutPoint(line: string, limit: number): number {
  for (let cut = limit; cut > Math.max(0, limit - CUT_WINDOW); cut--) {
    if (line[cut] === ' ' && line[cut - 1] !== ' ') return cut;
  }
  const splitsPair = /^[\ud800-\udbff][\udc00-\udfff]/.test(line.slice(limit - 1, limit + 1));
  return splitsPair ? limit - 1 : limit;
}

/** `YYYY-MM-DD HH:MM:SS,mmm - sflow.task.<name> - INFO - `, in local time. */
export function sflowPrefix(taskName: string, date: Date): string {
  return `${localIso(date).replace('T', ' ').replace('.', ',')} - sflow.task.${taskName} - INFO - `;
}

/** Splits a log's bytes into the lines that the task printed: cleaned, and without sflow's prefix. */
export function logSplitter(prefixed: boolean, onLine: (line: string) => void): LineSplitter {
  // The larger limit keeps a piece that was logged behind a prefix from being cut again.
  return new LineSplitter(
    (line) => onLine(cleanLine(prefixed ? line.replace(SFLOW_PREFIX, '') : line)),
    MAX_LINE_LENGTH + 1024,
  );
}

/**
 * The line without srun's `0: `, if it may have one. A task can print such text itself, so a pattern is tried on the
 * whole line first and on this only after a miss.
 */
export function withoutRank(line: string, log: Pick<LogRange, 'prefixed'>): string | undefined {
  const label = log.prefixed ? RANK_LABEL.exec(line) : null;
  return label ? line.slice(label[0].length) : undefined;
}

/** Gives every line of the range, empty and unfinished ones too. A missing file is an empty log. */
export async function readLogLines(log: LogRange, onLine: (line: string) => void): Promise<void> {
  const splitter = logSplitter(log.prefixed, onLine);
  for await (const chunk of chunksOf(log.path, (size) => [log.from, size])) splitter.push(chunk);
  splitter.end();
}

/** The bytes that `span` picks, given the file's size when opened, so that a growing log is not chased. */
export async function* chunksOf(path: string, span: (size: number) => [number, number]): AsyncGenerator<Buffer> {
  let file: FileHandle;
  await refresh(path);
  try {
    // Without O_NONBLOCK, opening a named pipe would wait for its writer.
    file = await openInTurn(path, constants.O_RDONLY | constants.O_NONBLOCK);
  } catch (error) {
    if (isAbsent(error)) return;
    throw error;
  }
  try {
    const [start, end] = span((await file.stat()).size);
    for (let position = start; position < end; ) {
      const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, end - position));
      const { bytesRead } = await file.read(buffer, 0, buffer.length, position);
      if (bytesRead === 0) return;
      position += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
}

/** A copy to keep: V8 holds on to a whole chunk of the log for as long as a slice of it lives. */
export function detached(text: string): string {
  return text.length < 13 ? text : Buffer.from(text).toString();
}

/** As much of a line as suits a message or a record. */
export function excerpt(line: string): string {
  return detached(shortened(line, 500));
}

/** The same pattern, made to find every match. */
export function everyMatch(pattern: RegExp): RegExp {
  return new RegExp(pattern, pattern.global ? pattern.flags : `${pattern.flags}g`);
}

/** `pattern` comes from `everyMatch`. */
export function matchesIn(line: string, pattern: RegExp, log: Pick<LogRange, 'prefixed'>): RegExpExecArray[] {
  // Most lines match nothing, and `search` is much cheaper than `matchAll`.
  const text = line.search(pattern) >= 0 ? line : withoutRank(line, log);
  return text === undefined || text.search(pattern) < 0 ? [] : [...text.matchAll(pattern)];
}
