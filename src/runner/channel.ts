import { spawn } from 'node:child_process';
import { statSync } from 'node:fs';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { ifKnown, messageOf } from '../common/errors.ts';
import { ifPresent, textIfPresent } from '../common/files.ts';
import { frame } from './protocol.ts';

const BEAT_MS = 15_000;

export interface Invocation {
  readonly argv: readonly string[];
  /** The whole environment. */
  readonly env: NodeJS.ProcessEnv;
}

export interface Listener {
  line(text: string): void;
  /** What srun, Slurm or the runner's own shell had to say. */
  complaint(text: string): void;
  /** Nothing more will be heard. */
  exit(): void;
}

/** The way to a runner and back. */
export interface Channel {
  /** The runner is in a job of its own: it samples by itself, and a task that it is sent begins only later. */
  readonly isQueued: boolean;
  /** Its job was submitted by an earlier driver. */
  readonly isAdopted?: boolean;
  /** The batch system would not take its job, or could never have started it. */
  readonly wasRefused?: boolean;
  /** Its runner had left, and the program that started it did not notice. */
  readonly wasStuck?: boolean;
  /** A streamed runner's task's stdout and stderr. */
  readonly output?: readonly [Readable, Readable];
  send(frames: string): void;
  /** `isOrderly`: it has no task. Otherwise its tasks are stopped. */
  end(isOrderly: boolean): void;
  /** For a runner that does not answer. */
  abandon(): void;
}

/** A runner that is our child, here or behind srun, and talks over its pipes. */
export function processChannel(
  { argv, env }: Invocation,
  streamed: boolean,
  recordPath: string,
  listener: Listener,
): Channel {
  // In a session of its own it outlives a signal to our group, and so can stop its tasks and say that it did.
  const child = spawn(argv[0]!, argv.slice(1), {
    env,
    detached: true,
    stdio: new Array(streamed ? 5 : 3).fill('pipe'),
  });
  const send = (frames: string): void => {
    if (child.stdin?.writable) child.stdin.write(frames);
  };
  // srun then ends its step without grace.
  const abandon = (): void => void child.kill('SIGTERM');
  let wasStuck = false;
  const lastWords = lastWordsIn(recordPath);
  const beat = setInterval(() => {
    send(frame('B'));
    // When Slurm's own process for a step is killed, as for memory, srun passes nothing on and waits for ever.
    const lines = lastWords();
    for (const line of lines) listener.line(line);
    wasStuck ||= lines.length > 0;
    if (wasStuck) abandon();
  }, BEAT_MS).unref();
  const exit = (): void => {
    clearInterval(beat);
    for (const stream of child.stdio ?? []) stream?.destroy();
    listener.exit();
  };
  child.stdin?.on('error', () => {});
  child.stderr?.setEncoding('utf8').on('data', listener.complaint);
  if (child.stdout) createInterface(child.stdout).on('line', listener.line);
  child.on('close', exit);
  // Something that it left behind may hold its pipes open. One more turn lets what is already in them be read.
  child.on('exit', () => setTimeout(() => setImmediate(exit), 200).unref());
  child.on('error', (error) => {
    listener.complaint(messageOf(error));
    exit();
  });
  return {
    isQueued: false,
    get wasStuck() {
      return wasStuck;
    },
    output: streamed ? [child.stdio?.[3] as Readable, child.stdio?.[4] as Readable] : undefined,
    send,
    end: (isOrderly) => child.stdin?.end(isOrderly ? frame('Q') : ''),
    abandon,
  };
}

/** Each call gives nothing until the runner has left, and then all that it said. Every beat adds to a live one's record. */
function lastWordsIn(recordPath: string): () => string[] {
  let lastSize: number | undefined;
  return () => {
    const size = ifKnown(() => ifPresent(recordPath, () => statSync(recordPath).size));
    const text = size === lastSize ? ifKnown(() => textIfPresent(recordPath)) : undefined;
    lastSize = size;
    return text && /\n(bye|orphans)\n$/.test(text) ? text.split('\n') : [];
  };
}
