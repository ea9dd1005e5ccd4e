import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { refresh, removeAfresh } from '../../../common/file-cache.ts';
import { textIfPresent } from '../../../common/files.ts';
import { quote } from '../../../common/shell.ts';
import { orNothing } from '../../../common/system-errors.ts';
import type { Channel, Listener } from '../../../runner/channel.ts';
import { frame } from '../../../runner/protocol.ts';
import { parseRunnerRecord } from '../../../runner/records.ts';
import { queuedMark, runnerEnvironment } from '../../../runner/runner.ts';
import feeder from './job.sh';

/** How long a group's job waits for its next task, which covers a driver being started again. */
const PATIENCE_SECONDS = 600;

interface JobHooks {
  /** Submit the job with this script. */
  submit(script: string): void;
  cancel(): void;
}

/**
 * The channel to a runner in a batch job. It hears the runner through its record file. A single task travels in the
 * job's script; a stop, and a group's tasks, which are only known one after another, go through a folder that the job empties.
 */
export class QueuedJob implements Channel {
  readonly isQueued = true;
  readonly isAdopted: boolean;
  /** Slurm's id, once known. */
  id: string | undefined;
  /** When Slurm's answer to the submission came, or failed to. A listing begun earlier proves nothing. */
  answeredAt: number | undefined;
  /** It is to be cancelled. */
  isUnwanted = false;
  /** Why it can never start, although Slurm took it. */
  impossibility: string | undefined;
  wasRefused = false;
  hasExited = false;
  saidBye = false;
  hasStarted = false;
  private hasFailure = false;
  private heard = 0;
  private reading: Promise<void> = Promise.resolve();
  private sent = 0;
  private lastStop = { frames: '', at: 0 };

  constructor(
    readonly token: string,
    /** That of its runner. */
    readonly name: string,
    readonly recordPath: string,
    private readonly isGroup: boolean,
    /** When an earlier driver has submitted it. */
    adopted: { readonly job?: string } | undefined,
    private readonly listener: Listener,
    private readonly hooks: JobHooks,
  ) {
    this.isAdopted = adopted !== undefined;
    this.id = adopted?.job;
    this.answeredAt = adopted && 0;
  }

  get outputPath(): string {
    return `${this.recordPath}.out`;
  }

  /** Slurm says why it killed a task only as the job ends, which is after the runner has. */
  get awaitsLastWords(): boolean {
    return this.saidBye && this.hasFailure && !this.hasExited;
  }

  private get inbox(): string {
    return `${this.recordPath}.${this.isGroup ? 'in' : 'stop'}`;
  }

  /** Makes the files that the job will look for, and submits it. */
  launch(first: string): void {
    writeFileSync(this.recordPath, '');
    mkdirSync(this.inbox, { mode: 0o700 });
    const settings = {
      _sp_record: this.recordPath,
      _sp_inbox: this.inbox,
      _sp_first: first,
      _sp_asked: first === '' ? '0' : '1',
      _sp_patience: String(this.isGroup ? PATIENCE_SECONDS : 0),
    };
    const assign = (values: Record<string, string>): string[] =>
      Object.entries(values).map(([name, value]) => `${name}=${quote(value)}`);
    this.hooks.submit(
      [
        '#!/usr/bin/env bash',
        ...assign(settings),
        `export ${assign(runnerEnvironment(queuedMark(this.name))).join(' ')}`,
        feeder,
      ].join('\n'),
    );
  }

  send(frames: string): void {
    if (this.hasExited) return;
    const isStop = /^[TK]/.test(frames);
    if (isStop && !this.hasStarted) return void this.listen().then(() => this.hasStarted || this.abandon());
    if (!this.isGroup) {
      if (frames.startsWith('R')) this.launch(frames);
      // Not before, since after scancel the task has only as long as the site allows.
      else if (frames.startsWith('K')) this.abandon();
      if (!isStop || this.isUnwanted) return;
    }
    if (isStop && this.lastStop.frames === frames && Date.now() - this.lastStop.at < 1000) return;
    if (isStop) this.lastStop = { frames, at: Date.now() };
    const draft = join(this.inbox, 'draft');
    try {
      writeFileSync(draft, frames, { mode: 0o600 });
      renameSync(draft, join(this.inbox, `${Date.now()}-${String(++this.sent).padStart(8, '0')}${frames[0]}`));
    } catch (error) {
      // A full disk is the very time at which jobs are told to end, and Slurm can still do that.
      if (isStop || frames.startsWith('Q')) this.abandon();
      else throw error;
    }
  }

  end(isOrderly: boolean): void {
    if (!isOrderly || !this.hasStarted) this.abandon();
    else if (this.isGroup) this.send(frame('Q'));
  }

  abandon(): void {
    if (this.isUnwanted || this.saidBye) return;
    this.isUnwanted = true;
    this.hooks.cancel();
  }

  /** Passes on what the runner has added to its record. */
  listen(): Promise<void> {
    const read = async (): Promise<void> => {
      await refresh(this.recordPath);
      const file = await open(this.recordPath, 'r');
      try {
        const { size } = await file.stat();
        if (size <= this.heard) return;
        const { buffer, bytesRead } = await file.read({
          buffer: Buffer.alloc(size - this.heard),
          position: this.heard,
        });
        const whole = buffer.subarray(0, buffer.subarray(0, bytesRead).lastIndexOf(10) + 1);
        this.heard += whole.length;
        this.hasStarted = true;
        const lines = whole.toString().split('\n').slice(0, -1);
        for (const line of lines) this.listener.line(line);
        const { completions, job, saidBye } = parseRunnerRecord(lines);
        this.hasFailure ||= [...completions.values()].some(({ status, stopped }) => status !== 0 || stopped);
        this.id ??= job;
        this.saidBye ||= saidBye;
      } finally {
        await file.close();
      }
    };
    // A failed read tells nothing, and the next one makes up for it.
    this.reading = this.reading.then(read).catch(() => {});
    return this.reading;
  }

  exitRefused(why: string): void {
    this.wasRefused ||= !this.hasExited;
    this.exit(`Slurm refused it: ${why}`);
  }

  exit(words: string): void {
    if (this.hasExited) return;
    this.hasExited = true;
    const output = orNothing(() => textIfPresent(this.outputPath)) ?? '';
    this.listener.complaint([output.trim(), words].filter(Boolean).join('\n'));
    this.listener.exit();
  }

  /** Without its record, a job that turns up late does nothing. */
  removeFiles(): void {
    for (const path of [this.recordPath, this.outputPath, this.inbox]) removeAfresh(path);
  }
}
