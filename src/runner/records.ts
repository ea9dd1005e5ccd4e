import { readFileSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { getOrCreate } from '../common/collections.ts';
import { ifPresent } from '../common/files.ts';
import { processesCarrying, signal } from '../common/processes.ts';
import { type Completion, CompletionReader } from './protocol.ts';
import { RUNNER_VARIABLE, recordPathOf, runnerOf, tagPrefix } from './runner.ts';

export interface RunnerRecord {
  readonly completions: ReadonlyMap<string, Completion>;
  /** The tasks that a queued runner has taken up. */
  readonly begun: readonly string[];
  /** It has written that all its tasks are dead. */
  readonly saidBye: boolean;
  /** The Slurm job that it ran in. */
  readonly job: string | undefined;
  /** When it was sent TERM, by its host's clock. */
  readonly terminatedAt: number | undefined;
}

export function readRunnerRecord(path: string): RunnerRecord {
  const lines = (ifPresent(path, () => readFileSync(path, 'utf8')) ?? '').split('\n').slice(0, -1);
  const reader = new CompletionReader();
  const ended = lines.flatMap((line) => reader.read(line) ?? []);
  const term = lines.find((line) => line.startsWith('term '));
  return {
    job: /^hello \S+ (\d+) /.exec(lines[0] ?? '')?.[1],
    terminatedAt: term ? Number(term.slice(5)) * 1000 : undefined,
    completions: new Map(ended.map(({ id, completion }) => [id, completion])),
    begun: lines.flatMap((line) => /^begin (\S+)/.exec(line)?.[1] ?? []),
    saidBye: lines.includes('bye'),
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
  for (let delay = 5; ; delay = Math.min(delay * 2, 200)) {
    const pids = processesCarrying(`${RUNNER_VARIABLE}=${prefix}`, tagPrefix(prefix.replace('\0', '')));
    if (pids.length === 0) return true;
    if (Date.now() > killAt + 30_000) return false;
    if (Date.now() >= killAt) for (const pid of pids) signal(pid, 'SIGKILL');
    await pause(delay);
  }
}
