import { constants } from 'node:os';
import { getOrCreate } from '../common/collections.ts';
import { backgroundSettings, sharedFileSettings } from '../operators/background.ts';
import type { Background, Command, SharedFiles } from '../operators/types.ts';
import { aroundSecrets } from '../recipe/concealed.ts';
import type { TimeWarning } from '../recipe/time-warning.ts';

/** One task for a runner, and what to look at where it ran. */
export interface TaskRequest {
  readonly id: string;
  readonly command: Command;
  readonly dir: string;
  /** Without one, output comes back through the runner's own pipes. */
  readonly log?: string;
  /** Keep stderr apart from stdout. */
  readonly apart?: boolean;
  /** Leave what the script started in the background running until the runner ends. Its processes get this tag. */
  readonly linger?: string;
  /** Wait for what the script started, which is known by `tag`. */
  readonly background?: Background & { readonly tag: string };
  /** Products in a group's folder, which only the runner can clear. */
  readonly clear: readonly string[];
  readonly checks: Checks;
  /** Seconds between TERM and KILL. */
  readonly grace: number;
  readonly sharedFiles?: SharedFiles;
  readonly warning?: AttemptWarning;
}

export interface AttemptWarning extends TimeWarning {
  /** The attempt's own. If that comes first, there is nothing to warn of. */
  readonly timeout?: number;
}

export interface Checks {
  readonly paths: readonly string[];
  readonly weigh: readonly string[];
  readonly floors: readonly { readonly min: number; readonly base: string; readonly patterns: readonly string[] }[];
}

/** The runner's own record of how a task ended. Nothing else proves that it succeeded. */
export interface Completion {
  readonly status: number;
  /** It was told to stop, by us or by Slurm. */
  readonly stopped: boolean;
  /** It was warned of the end of its time, and so counts as stopped: its exit may only mean that it has saved its state. */
  readonly wasWarned?: boolean;
  readonly seconds: number;
  /** Milliseconds since the epoch, by its host's clock. */
  readonly endedAt?: number;
  /** Slurm could not be asked whether a signal had caused its exit 0. */
  readonly isUnconfirmed?: boolean;
  readonly cpuSeconds: number;
  readonly emptyLog: boolean;
  readonly strays: boolean;
  /** It was allowed to leave processes running, and is known to have left none. */
  readonly leftNothing?: boolean;
  /** Indices into the `paths` checked. */
  readonly missing: readonly number[];
  readonly counts: readonly number[];
  readonly bytes: readonly number[];
  /** The names that each floor matched, when any fell short. */
  readonly names: readonly (readonly string[] | undefined)[];
}

/** See cgroup.sh. `peakMemory` is 0 if it cannot be told. */
export interface Counted {
  readonly peakMemory: number;
  readonly cpuSeconds: number;
  /** Processes that the kernel killed for want of memory. */
  readonly kills: number;
}

/** Where a runner has come up. */
export interface Place {
  readonly host: string;
  readonly job?: string;
  readonly step?: string;
  /** The host's own disk. */
  readonly scratch: string;
}

/** What a runner says. Times are milliseconds since the epoch, by its host's clock. */
export type RunnerReply =
  | { readonly is: 'hello'; readonly place: Place }
  /** A queued runner has taken a task up. */
  | { readonly is: 'begin'; readonly id: string; readonly at: number }
  | ({ readonly is: 'counted'; readonly id: string } & Counted)
  | { readonly is: 'peak'; readonly id: string; readonly bytes: number }
  /** It is being killed for holding more memory than its limit. */
  | { readonly is: 'over'; readonly id: string }
  | { readonly is: 'end'; readonly id: string; readonly completion: Completion }
  | { readonly is: 'erased'; readonly dir: string }
  | { readonly is: 'term'; readonly at: number }
  /** All its tasks are dead. */
  | { readonly is: 'bye' };

const TICKS_PER_SECOND = 100;

/** Run, TERM, KILL, sample Memory, Warn, set a Parting command, make a Directory, Erase it, Quit, Beat. */
export function frame(
  operation: 'R' | 'T' | 'K' | 'M' | 'W' | 'P' | 'D' | 'E' | 'Q' | 'B',
  slot = 0,
  body = '',
): string {
  // srun holds back whatever has no newline after it.
  const text = `${body}\n`;
  return `${operation}${String(slot).padStart(4, '0')}${String(text.length).padStart(8, '0')}${text}`;
}

export function requestText(
  { id, command, dir, log, apart, linger, background, clear, checks, warning, grace, sharedFiles }: TaskRequest,
  isStored = false,
): string {
  const words = (texts: readonly string[]): string => texts.map(isStored ? wordWithoutSecrets : word).join(' ');
  const [program = '', ...args] = command.argv;
  const env = Object.entries(command.env).map(([name, value]) => `${name}=${value}`);
  const floors = checks.floors.map(
    ({ min, base, patterns }) => `$1 ${min} ${words([base === '/' ? '' : base, ...patterns])};`,
  );
  return (
    `_sp_id=${id} _sp_dir=${word(dir)} _sp_logged=${word(log ?? '')} _sp_apart=${apart ? 1 : ''} _sp_linger=${linger ?? ''} ` +
    `_sp_tag=${background?.tag ?? ''} ${background ? backgroundSettings(background, word) : ''} ` +
    `_sp_warned_status=${warning ? 128 + constants.signals[warning.signal] : 0} ` +
    `_sp_grace=${grace} ${sharedFileSettings(sharedFiles, word)} ` +
    // The task's own PATH need not lead to a bash.
    `_sp_env=(${words(env)}) _sp_argv=(${program === 'bash' ? '"$BASH"' : word(program)} ${words(args)}) ` +
    `_sp_clear=(${words(clear)}) _sp_paths=(${words(checks.paths)}) _sp_weigh=(${words(checks.weigh)}); _sp_floors(){ ${floors.join('') || ':;'} }`
  );
}

/** Parses a runner's lines, heard live or read from its record. */
export class ReplyReader {
  /** By task and floor, the names that come ahead of its completion. */
  private readonly names = new Map<string, string[][]>();
  private readonly warned = new Set<string>();

  read(line: string): RunnerReply | undefined {
    const [is, ...words] = line.split(' ');
    const [id = '', ...fields] = words;
    if (is === 'end') return fields.length === 9 ? { is, id, completion: this.completionOf(id, fields) } : undefined;
    if (is === 'begin') return { is, id, at: Number(fields[0]) * 1000 };
    if (is === 'counted') {
      const [peakMemory = 0, microseconds = 0, kills = 0] = fields.map(Number);
      return { is, id, peakMemory, cpuSeconds: microseconds / 1e6, kills };
    }
    if (is === 'peak') return { is, id, bytes: Number(fields[0]) * 1024 };
    if (is === 'over') return { is, id };
    if (is === 'warned') this.warned.add(id);
    if (is === 'erased') return { is, dir: words.join(' ') };
    if (is === 'term') return { is, at: Number(words[0]) * 1000 };
    if (is === 'bye') return { is };
    if (is === 'hello') {
      const [host = '', job, step] = words.map((text) => (text === '-' ? undefined : text));
      return { is, place: { host, job, step, scratch: words.slice(3).join(' ') } };
    }
    if (is === 'file') {
      const [floors, floor] = [getOrCreate(this.names, id, () => []), Number(fields[0])];
      floors[floor] ??= [];
      floors[floor].push(fields.slice(1).join(' '));
    }
    return undefined;
  }

  private completionOf(id: string, fields: readonly string[]): Completion {
    const [status, stopped, ticks, empty, strays, missing = '', counts = '', kilobytes = '', times = ''] = fields;
    const numbers = (list: string): number[] => list.split(',').slice(1).map(Number);
    // The runner's locale may write a decimal comma.
    const [began, ended] = times.replaceAll(',', '.').split('/');
    const names = this.names.get(id) ?? [];
    this.names.delete(id);
    const wasWarned = this.warned.delete(id) || undefined;
    return {
      status: Number(status),
      stopped: Number(stopped) > 0 || wasWarned === true,
      wasWarned,
      seconds: Math.round((Number(ended) - Number(began)) * 1000) / 1000,
      endedAt: Number(ended ?? 0) * 1000,
      cpuSeconds: Number(ticks) / TICKS_PER_SECOND,
      emptyLog: Number(empty) > 0,
      strays: Number(strays) > 0,
      leftNothing: Number(strays) < 0 || undefined,
      missing: numbers(missing),
      counts: numbers(counts),
      bytes: numbers(kilobytes).map((size) => size * 1024),
      names,
    };
  }
}

/** A batch job's requests lie in files, so there a secret is taken from the job's environment. */
function wordWithoutSecrets(text: string): string {
  return aroundSecrets(text)
    .map((part) => (typeof part === 'string' ? word(part) : `"\${${part.variable}?did not reach the job}"`))
    .join('');
}

/** A bash word in printable ASCII, so that its length is the same in every locale. */
export function word(text: string): string {
  const inHex = (part: string): string => Buffer.from(part).toString('hex').replace(/../g, '\\x$&');
  return `$'${text.replace(/[^ -&(-[\]-~]+/g, inHex)}'`;
}
