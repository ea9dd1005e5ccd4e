import { type ChildProcess, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { messageOf } from '../common/errors.ts';
import type { Invocation } from '../runner/channel.ts';
import script from './collector.sh';

const BEAT_MS = 15_000;
const SILENCE_SECONDS = 120;
const PATIENCE_MS = 3000;

/** Makes a command run on the node. */
export type OnNode = (argv: readonly string[]) => Invocation;

interface CollectorListener {
  ready(): void;
  line(channel: string, text: string): void;
  /** `uptime` is the node's own clock, in seconds. */
  finished(channel: string, uptime: number): void;
  exited(lastError: string): void;
}

/** The driver's end of one collector.sh. */
export class Collector {
  private readonly child: ChildProcess;
  private readonly exit: Promise<void>;

  constructor(onNode: OnNode, listener: CollectorListener) {
    const shell = ['bash', '--norc', '-c', 'eval "$SPFLOW_MONITOR_SCRIPT"', 'spflow-monitor'];
    const { argv, env } = onNode([...shell, String(SILENCE_SECONDS)]);
    // In a session of its own it outlives Ctrl-C, and so can end what it has started.
    const child = spawn(argv[0]!, argv.slice(1), { env: { ...env, SPFLOW_MONITOR_SCRIPT: script }, detached: true });
    this.child = child;
    const beat = setInterval(() => this.send('beat', ''), BEAT_MS).unref();
    let lastError = '';
    child.stdin?.on('error', () => {});
    child.stderr?.setEncoding('utf8').on('data', (text: string) => {
      lastError = text.trim().replace(/^.*\n/s, '');
    });
    child.on('error', (error) => {
      lastError = messageOf(error);
    });
    createInterface(child.stdout ?? Readable.from([])).on('line', (line) => {
      const [, channel = '', mark, text = ''] = /^(\w+) ([+.]) (.*)/s.exec(line) ?? [];
      if (mark === '+') listener.line(channel, text);
      else if (mark === '.') listener.finished(channel, Number(text));
      else if (line === 'ready') listener.ready();
    });
    // What a killed collector leaves behind may hold its pipes open.
    child.on('exit', () => setTimeout(() => this.hangUp(), 200).unref());
    this.exit = new Promise((resolve) => {
      child.on('close', () => {
        clearInterval(beat);
        listener.exited(lastError);
        resolve();
      });
    });
  }

  send(what: 'sample' | 'gpu' | 'custom' | 'stop' | 'beat', channel: string, text = ''): void {
    // srun holds back whatever has no newline after it.
    if (this.child.stdin?.writable) this.child.stdin.write(`${what}\0${channel}\0${text.replaceAll('\0', '')}\0\n`);
  }

  async close(): Promise<void> {
    this.child.stdin?.end();
    const impatience = [
      setTimeout(() => this.child.kill('SIGTERM'), PATIENCE_MS),
      setTimeout(() => this.child.kill('SIGKILL'), 2 * PATIENCE_MS),
    ];
    await this.exit;
    for (const timer of impatience) clearTimeout(timer);
  }

  private hangUp(): void {
    for (const stream of this.child.stdio ?? []) stream?.destroy();
  }
}
