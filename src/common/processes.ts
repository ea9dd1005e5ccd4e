import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { errorCode } from './errors.ts';
import { orNothing } from './system-errors.ts';

/** Enough to recognise a process later, from any host, even if its pid has been reused. */
export interface ProcessMark {
  readonly host: string;
  /** The boot and the pid namespace in which `pid` has its meaning. */
  readonly boot: string;
  readonly namespace: string;
  readonly pid: number;
  readonly started: string;
}

export function markOfThisProcess(): ProcessMark {
  return {
    host: hostname(),
    boot: fromProc(() => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()),
    namespace: fromProc(() => readlinkSync('/proc/self/ns/pid')),
    pid: process.pid,
    started: statusOf(process.pid).started,
  };
}

export function liveness(mark: ProcessMark): 'alive' | 'dead' | 'elsewhere' {
  const here = markOfThisProcess();
  if (mark.host !== here.host) return 'elsewhere';
  if (mark.boot !== here.boot) return 'dead';
  if (mark.namespace !== here.namespace) return 'elsewhere';
  if (!signal(mark.pid, 0)) return 'dead';
  const { state, started } = statusOf(mark.pid);
  // Another user's process may be hidden from /proc, and is then taken to be the one marked.
  return state === 'Z' || (started !== '' && started !== mark.started) ? 'dead' : 'alive';
}

/** Whether the process, or the group for a negative `pid`, was there to be signalled. */
export function signal(pid: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, name);
  } catch (error) {
    return errorCode(error) !== 'ESRCH';
  }
}

/**
 * The live processes that were started with `entry` (`NAME=prefix`) in their environment, or whose limit on file locks
 * has 19 digits and begins with `tag`, and their groups' members.
 */
export function processesCarrying(entry: string, tag: string): number[] {
  const all = fromProc(() => readdirSync('/proc').join(' '))
    .split(' ')
    .filter((name) => /^\d+$/.test(name))
    .map((name) => ({ pid: Number(name), ...statusOf(Number(name)) }))
    .filter(({ pid, state }) => state !== 'Z' && state !== '' && pid !== process.pid);
  const tagged = RegExp(`^Max file locks +(?=\\d{19} )${tag}`, 'm');
  const carries = (pid: number): boolean =>
    `\0${fromProc(() => readFileSync(`/proc/${pid}/environ`, 'latin1'))}`.includes(`\0${entry}`) ||
    tagged.test(fromProc(() => readFileSync(`/proc/${pid}/limits`, 'latin1')));
  const groups = new Set(all.filter(({ pid }) => carries(pid)).map(({ group }) => group));
  groups.delete(statusOf(process.pid).group);
  return all.filter(({ group }) => groups.has(group)).map(({ pid }) => pid);
}

/** The fields that spflow uses of a process's `stat` file. They are empty if the text is. */
export function parseStat(stat: string): { state: string; group: string; foreground: string; started: string } {
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return { state: fields[0] ?? '', group: fields[2] ?? '', foreground: fields[5] ?? '', started: fields[19] ?? '' };
}

function statusOf(pid: number): ReturnType<typeof parseStat> {
  return parseStat(fromProc(() => readFileSync(`/proc/${pid}/stat`, 'latin1')));
}

/** A process may end at any moment, and only Linux has /proc. */
function fromProc(read: () => string): string {
  return orNothing(read) ?? '';
}

/** Between TERM and KILL, for a task that names no `grace`. */
export const DEFAULT_GRACE_SECONDS = 5;
