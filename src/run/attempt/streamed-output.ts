import { closeSync, openSync, writeSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { batchSystem } from '../../backends/index.ts';
import { cleanLine } from '../../common/wording.ts';
import { stripCompletion } from '../../operators/index.ts';
import { LineSplitter, sflowPrefix } from '../../probes/log-lines.ts';

/** Ends the following of a stream, which its runner's next task takes over. */
const followers = new WeakMap<Readable, () => void>();

export interface StreamOptions {
  /** The line with which the runner marks the end of the script's output. */
  readonly endMark: string;
  readonly log: string;
  /** The task name for sflow's prefix, if lines are to have it. */
  readonly prefixedAs: string | undefined;
  readonly completionToken: string | undefined;
  onLines(lines: readonly string[]): void;
  onError(error: unknown): void;
}

/** Writes a task's output to its log line by line, and picks out the completion records of a step's ranks. */
export class StreamedOutput {
  /** Once the script's own output is in the log. What it left running may still add to it. */
  readonly drained: Promise<unknown>;
  /** The last that srun itself said. */
  complaints = '';
  /** Slurm's id of the step, once it has begun. */
  step: string | undefined;
  onStep: ((step: string) => void) | undefined;
  /** We have told the step to stop, so what srun says of that is no news. */
  isStopping = false;
  /** We have warned it of the end of its time. */
  wasWarned = false;
  private readonly statuses = new Map<number, number>();
  private ranks: number | undefined;

  constructor(
    streams: readonly [Readable, Readable],
    private readonly options: StreamOptions,
  ) {
    const fd = openSync(options.log, 'a');
    let open = streams.length;
    const follow = (stream: Readable, isSrun: boolean): Promise<void> =>
      new Promise((resolve) => {
        let lines: string[] = [];
        const splitter = new LineSplitter((raw) => {
          const line = cleanLine(isSrun ? this.withoutCompletion(raw) : raw);
          if (line === options.endMark) resolve();
          else if (line !== '') lines.push(line);
        });
        const write = (): void => {
          if (isSrun) this.complaints = [this.complaints, ...lines].join('\n').slice(-4000);
          if (lines.length > 0) this.write(fd, lines);
          lines = [];
        };
        const take = (chunk: Buffer): void => {
          splitter.push(chunk);
          write();
        };
        const end = (): void => {
          stream.off('data', take).off('close', end);
          followers.set(stream, () => {});
          splitter.end();
          write();
          if (--open === 0) closeSync(fd);
          resolve();
        };
        if (!followers.has(stream)) stream.on('error', () => {});
        followers.get(stream)?.();
        followers.set(stream, end);
        stream.on('data', take).on('close', end);
      });
    this.drained = Promise.all(streams.map((stream, index) => follow(stream, index === 1)));
  }

  /** The worst status of a step's ranks, or nothing unless that is known: srun exits 0 when its node dies. */
  get stepStatus(): number | undefined {
    const failed = [...this.statuses.values()].find((status) => status !== 0);
    return failed ?? (this.hasHeardAllRanks ? 0 : undefined);
  }

  get hasHeardAllRanks(): boolean {
    return this.statuses.size === this.ranks;
  }

  private withoutCompletion(line: string): string {
    const { completionToken } = this.options;
    if (completionToken === undefined) return line;
    const { text, completion, step } = stripCompletion(line, completionToken);
    if (step !== undefined && this.step === undefined) this.onStep?.(step);
    this.step ??= step;
    if (completion) {
      this.statuses.set(completion.rank, completion.status);
      this.ranks = completion.ranks;
    }
    return this.isStopping && batchSystem().isOwnLine(text) ? '' : text;
  }

  private write(fd: number, lines: readonly string[]): void {
    const { prefixedAs, onLines, onError } = this.options;
    const prefix = prefixedAs === undefined ? '' : sflowPrefix(prefixedAs, new Date());
    try {
      writeSync(fd, `${prefix}${lines.join(`\n${prefix}`)}\n`);
    } catch (error) {
      onError(error);
    }
    onLines(lines);
  }
}
