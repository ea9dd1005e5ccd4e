import { type Cleanup, endSubmissions } from '../../backends/cleanup.ts';
import { batchSystem, trackJobs } from '../../backends/index.ts';
import { getOrCreate } from '../../common/collections.ts';
import { ExitCode } from '../../common/errors.ts';
import { liveness } from '../../common/processes.ts';
import { someOf } from '../../common/words.ts';
import { History } from '../../journal/history.ts';
import { Journal } from '../../journal/journal.ts';
import { instanceName, type StartRecord } from '../../journal/records.ts';
import { endLeftoverProcesses, recordReader } from '../../runner/records.ts';
import { GRACE_SECONDS } from '../../runner/runner.ts';
import { readUnsent } from '../attempt/unsent.ts';

/**
 * Ends what a dead driver left running. It needs no recipe, and so leaves the verdicts of open attempts, and their
 * products, to the next run.
 */
export async function settleLeftovers(stateDir: string, { keepsJobs }: { keepsJobs: boolean }): Promise<Cleanup> {
  const { run, open, allocations } = new History(stateDir).state;
  if ((!run || run.finished) && open.size + allocations.size === 0) return { jobs: [], unknown: [] };
  const journal = Journal.open(stateDir);
  try {
    const { state } = journal;
    const doomed = [...state.allocations.values()].filter(({ runner }) => !keepsJobs || runner === undefined);
    const ownJobIds = new Set(doomed.map(({ job }) => job));
    const outcome = await endSubmissions(doomed, ({ token }) => journal.record({ t: 'released', token }));
    const { id, driver, finished } = state.run!;
    const isClearHere = liveness(driver) !== 'elsewhere' && (await endLeftoverProcesses(`${id}-`, GRACE_SECONDS + 2));
    const rest = [...state.open.values()].filter(
      ({ queued, job }) => !queued && (job ? !ownJobIds.has(job) : !isClearHere),
    );
    const unproven = await stillUnproven(stateDir, rest);
    if (unproven.length > 0) {
      const places = new Set(unproven.map(({ job }) => (job ? `${batchSystem().name} job ${job}` : driver.host)));
      outcome.unknown.push(
        `${someOf(unproven.map(instanceName))} may still be running in ${someOf([...places])}. Without a driver, tasks stop within a few minutes.`,
      );
    }
    if (!finished && outcome.unknown.length === 0)
      journal.record({ t: 'finish', at: Date.now(), exitCode: ExitCode.terminated });
    return outcome;
  } finally {
    journal.close();
  }
}

/** Of attempts on another host, or in a job that the driver was started in, which is never spflow's to cancel. */
async function stillUnproven(stateDir: string, starts: readonly StartRecord[]): Promise<StartRecord[]> {
  const recordOf = recordReader(stateDir);
  const hasJobEnded = jobEndings();
  const unproven: StartRecord[] = [];
  for (const start of starts) {
    const { id, job } = start;
    const { saidBye, completions } = recordOf(id);
    const hasEnded = saidBye || completions.has(id) || readUnsent(stateDir, id) !== undefined;
    if (!hasEnded && !(job && (await hasJobEnded(job)))) unproven.push(start);
  }
  return unproven;
}

/** Tells whether a job is proven to have ended, asking once about each that is not among `ended`. */
export function jobEndings(ended: readonly string[] = []): (job: string) => Promise<boolean> {
  const answers = new Map(ended.map((job) => [job, Promise.resolve(true)]));
  const ask = async (job: string): Promise<boolean> =>
    [...(await trackJobs([{ job }])).values()].every(({ is }) => is === 'ended');
  return (job) => getOrCreate(answers, job, () => ask(job));
}
