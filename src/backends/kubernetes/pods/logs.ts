import type { Readable } from 'node:stream';
import { setTimeout as pause } from 'node:timers/promises';
import { TASK_CONTAINER } from '../../../recipe/kubernetes/operator.ts';
import type { Kubectl } from '../client/kubectl.ts';
import { stateOf } from '../client/objects.ts';
import type { PodWatch } from '../client/pod-watch.ts';

const STAMPED = /^(\d{4}-\S+) (.*)$/s;
/** What entry.sh prints after the script, on the script's last line if that has no newline. */
const END_MARK = '\x1eend of output';
const MOST_LAST_TRIES = 3;

/**
 * Passes on a container's output until it has ended, each line once. A stream may be cut at any time, and is then taken
 * up by the lines' own timestamps. Gives the reason if the end may be missing. `prefix` tells a task's pods apart.
 */
export async function followLog(
  kubectl: Kubectl,
  watch: PodWatch,
  pod: string,
  prefix: string,
  signal: AbortSignal,
  write: (bytes: Buffer) => void,
): Promise<string | undefined> {
  const last = { stamp: '', lines: 0 };
  const ending = (): { exitCode: number } | undefined => stateOf(watch.get(pod), TASK_CONTAINER).terminated;
  const hasEnded = (): boolean => ending() !== undefined;
  for (let lastTries = 0; !signal.aborted && watch.get(pod); ) {
    const isLast = hasEnded();
    const since = last.stamp ? [`--since-time=${last.stamp}`] : [];
    const args = ['logs', pod, '-c', TASK_CONTAINER, '--timestamps', `--follow=${!isLast}`, ...since];
    const { child, failure } = kubectl.start(args, signal);
    let repeats = last.stamp ? last.lines : -1;
    let isWhole = false;
    const pass = (lines: readonly string[]): void => {
      let text = '';
      for (const line of lines) {
        const [, stamp, words = ''] = STAMPED.exec(line) ?? [];
        if (stamp === undefined || isWhole) continue;
        if (repeats >= 0 && (stamp < last.stamp || (stamp === last.stamp && repeats-- > 0))) continue;
        repeats = -1;
        last.lines = stamp === last.stamp ? last.lines + 1 : 1;
        last.stamp = stamp;
        const mark = words.indexOf(END_MARK);
        isWhole = mark >= 0;
        if (mark !== 0) text += `${prefix}${isWhole ? words.slice(0, mark) : words}\n`;
      }
      if (text) write(Buffer.from(text, 'latin1'));
      if (isWhole) child.kill();
    };
    const [rest, why] = await Promise.all([forEachBatch(child.stdout, pass), failure]);
    if (isWhole) return undefined;
    if (isLast && why === undefined) {
      // Only a container that was killed prints no mark. Otherwise the last line is cut, and would read as a wrong result.
      return ending()?.exitCode === 0 ? 'the node has dropped it' : void pass([rest]);
    }
    if (isLast && ++lastTries === MOST_LAST_TRIES) return why?.message;
    // A stream that ends well has most likely met the container's end, which the pod's status is about to show.
    if (why === undefined) await watch.until(() => hasEnded() || signal.aborted, 1);
    else if (!why.isUnfinished || child.signalCode !== 'SIGTERM') await pause(500);
  }
  return undefined;
}

/** Whole lines, byte for byte. Gives what followed the last newline. */
async function forEachBatch(stream: Readable, pass: (lines: readonly string[]) => void): Promise<string> {
  let rest = '';
  for await (const chunk of stream.setEncoding('latin1') as AsyncIterable<string>) {
    const lines = chunk.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop()!;
    pass(lines);
  }
  return rest;
}
