import { once } from 'node:events';
import { statIfPresent, unreadable } from '../common/files.ts';
import { type JsonOptions, print, printJson, remark, wantsJson } from '../common/print.ts';
import { printable } from '../common/wording.ts';
import { someOf } from '../common/words.ts';
import { Flag } from '../journal/ledger.ts';
import type { StartRecord } from '../journal/records.ts';
import type { Instance } from '../plan/graph.ts';
import { chunksOf, LineSplitter } from '../probes/log-lines.ts';
import { lastStart, type View } from './view.ts';

export interface TailOptions extends JsonOptions {
  readonly tail?: number;
}

/** Nothing for an instance that has not been started. */
export function logOf(view: View, instance: Instance): string | undefined {
  return (lastStart(view, instance) ?? view.history.recordAt<StartRecord>(instance.cell('successStartAt')))?.log;
}

/** Reads a log onward from where it last stopped. */
export class LogReader {
  /** Whether it has held any line. */
  hasPrinted = false;
  private position = 0;
  private lines: string[] = [];
  private readonly splitter = new LineSplitter((line) => this.lines.push(printable(line)));

  constructor(
    readonly instance: string,
    readonly path: string,
  ) {}

  /** Moves to the start of the last `count` lines, reading backwards so that a long log costs no more. */
  async skipToTail(count: number): Promise<void> {
    const size = (await statIfPresent(this.path))?.size ?? 0;
    for (let window = 1 << 16; ; window *= 4) {
      const chunks: Buffer[] = [];
      const start = Math.max(0, size - window);
      for await (const chunk of this.chunks(() => [start, size])) chunks.push(chunk);
      const bytes = Buffer.concat(chunks);
      let newline = bytes.length - 1;
      for (let seen = 0; seen < count && newline >= 0; seen++)
        newline = newline > 0 ? bytes.lastIndexOf(10, newline - 1) : -1;
      this.position = start + newline + 1;
      if (newline >= 0 || start === 0) return;
    }
  }

  /** Gives what is new, in batches. A last line with no newline waits for it, unless the writer `hasEnded`. */
  async *read(hasEnded: boolean): AsyncGenerator<string[]> {
    for await (const chunk of this.chunks((size) => [this.position, size])) {
      this.position += chunk.length;
      this.splitter.push(chunk);
      yield* this.take();
    }
    if (hasEnded) this.splitter.end();
    yield* this.take();
  }

  private *take(): Generator<string[]> {
    if (this.lines.length === 0) return;
    this.hasPrinted = true;
    const { lines } = this;
    this.lines = [];
    yield lines;
  }

  private async *chunks(span: (size: number) => [number, number]): AsyncGenerator<Buffer> {
    try {
      yield* chunksOf(this.path, span);
    } catch (error) {
      throw unreadable(this.path, error);
    }
  }
}

/** Prints logs as `tail` does: with a heading whenever it turns to another of several. */
export class LogPrinter {
  hasHeadings = false;
  private heading: string | undefined;

  constructor(private readonly options: TailOptions) {}

  async printWhole(view: View, instances: readonly Instance[]): Promise<void> {
    this.hasHeadings = instances.length > 1;
    const readers: LogReader[] = [];
    const logs: { instance: string; log: string | null; lines: string[] }[] = [];
    for (const instance of instances) {
      const reader = await this.open(view, instance);
      const batches: string[][] = [];
      if (reader) {
        readers.push(reader);
        for await (const lines of reader.read(true)) {
          if (wantsJson(this.options)) batches.push(lines);
          else await this.printLines(reader, lines);
        }
      }
      logs.push({ instance: instance.name, log: reader?.path ?? null, lines: batches.flat() });
    }
    if (wantsJson(this.options)) await printJson({ logs }, this.options.query);
    else remarkOnSilence(instances, readers);
  }

  /** At the place to start printing from. */
  async open(view: View, instance: Instance): Promise<LogReader | undefined> {
    const path = logOf(view, instance);
    const reader = path ? new LogReader(instance.name, path) : undefined;
    if (this.options.tail) await reader?.skipToTail(this.options.tail);
    return reader;
  }

  async printLines({ instance, path }: LogReader, lines: string[]): Promise<void> {
    if (wantsJson(this.options)) return printJson({ instance, log: path, lines }, this.options.query);
    if (this.hasHeadings && this.heading !== instance) print(`${this.heading ? '\n' : ''}==> ${instance} <==`);
    this.heading = instance;
    print(lines.join('\n'));
    // A pager that is slow to read must not make us hold the whole log.
    if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain').catch(() => {});
  }
}

/** Says why some of the instances have no log to show. */
export function remarkOnSilence(instances: readonly Instance[], readers: readonly LogReader[]): void {
  const byName = new Map(readers.map((reader) => [reader.instance, reader]));
  const none = (): string[] => [];
  const groups = {
    'Printed nothing': none(),
    'Adopted, so not run by spflow': none(),
    Skipped: none(),
    'Not started': none(),
  };
  for (const instance of instances) {
    const { name } = instance;
    const reader = byName.get(name);
    if (!reader && instance.has(Flag.skipped)) groups.Skipped.push(name);
    else if (!reader) groups[instance.has(Flag.adopted) ? 'Adopted, so not run by spflow' : 'Not started'].push(name);
    else if (reader.hasPrinted) continue;
    else if (instances.length > 1) groups['Printed nothing'].push(name);
    else remark(printable(`${name} printed nothing to ${reader.path} (an empty log is removed).`));
  }
  for (const [what, names] of Object.entries(groups)) if (names.length > 0) remark(`${what}: ${someOf(names)}.`);
}
