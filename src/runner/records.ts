import { setTimeout as pause } from 'node:timers/promises';
import { getOrCreate } from '../common/collections.ts';
import { textIfPresent } from '../common/files.ts';
import { processesCarrying, signal } from '../common/processes.ts';
import { backoff } from '../common/retry.ts';
import { type Completion, ReplyReader } from './protocol.ts';
import { RUNNER_VARIABLE, recordPathOf, runnerOf, tagPrefix } from './runner.ts';

export interface RunnerRecord {
  readonly completions: ReadonlyMap<string, Completion>;
  /** The tasks that a queued runner has taken up. */
  readonly begun: readonly string[];
  /** It has written that all its tasks are dead. */
  readonly saidBye: boolean;
  /** The job that it ran in. */
  readonly job: string | undefined;
  /** When it was sent TERM, by its host's clock. */
  readonly terminatedAt: number | undefined;
}

export function readRunnerRecord(path: string): RunnerRecord {
  return parseRunnerRecord((textIfPresent(path) ?? '').split('\n').slice(0, -1));
}

export function parseRunnerRecord(lines: readonly string[]): RunnerRecord {
  const reader = new ReplyReader();
  const replies = lines.flatMap((line) => reader.read(line) ?? []);
  return {
    job: replies.find((reply) => reply.is === 'hello')?.place.job,
    terminatedAt: replies.find((reply) => reply.is === 'term')?.at,
    completions: new Map(replies.filter((reply) => reply.is === 'end').map(({ id, completion }) => [id, completion])),
    begun: replies.filter((reply) => reply.is === 'begin').map(({ id }) => id),
    saidBye: replies.some(({ is }) => is === 'bye'),
  };
}

/** Gives the record of an attempt's runner, reading each only once. */
export function recordReader(stateDir: string): (attemptId: string) => RunnerRecord {
  const records = new Map<string, RunnerRecord>();
  return (attemptId) => {
    const path = recordPathOf(stateDir, runnerOf(attemptId));
    return getOrCreate(records, path, () => readRunnerRecord(path));
  };
}

/**
 * Ends whatever is left on this machine of the runners whose names begin with `prefix`, after giving them `seconds`
 * to end by themselves. False if something would not die.
 */
export async function endLeftoverProcesses(prefix: string, seconds: number): Promise<boolean> {
  const killAt = Date.now() + seconds * 1000;
  const delay = backoff(5, 200);
  for (;;) {
    const pids = processesCarrying(`${RUNNER_VARIABLE}=${prefix}`, tagPrefix(prefix.replace('\0', '')));
    if (pids.length === 0) return true;
    if (Date.now() > killAt + 30_000) return false;
    if (Date.now() >= killAt) for (const pid of pids) signal(pid, 'SIGKILL');
    await pause(delay());
  }
}
