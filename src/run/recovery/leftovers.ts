import { isJobOver, settleOrphan } from '../../backends/index.ts';
import { cancelJobs } from '../../backends/slurm/cancel.ts';
import { ask, whenUnanswered } from '../../backends/slurm/client.ts';
import { isFinal, type Job, ownJobs } from '../../backends/slurm/queue.ts';
import { forEachConcurrently, getOrCreate } from '../../common/collections.ts';
import { ExitCode } from '../../common/errors.ts';
import { liveness } from '../../common/processes.ts';
import { someOf } from '../../common/words.ts';
import { History } from '../../journal/history.ts';
import { Journal } from '../../journal/journal.ts';
import { type AllocationRecord, instanceName, type StartRecord } from '../../journal/records.ts';
import { readUnsent } from '../attempt/unsent.ts';
import { endLeftoverProcesses, recordReader } from '../../runner/records.ts';
import { GRACE_SECONDS } from '../../runner/runner.ts';
import { forgetShepherd, noteShepherd, rowOf, type Shepherd } from '../../backends/slurm/shepherd/records.ts';

export interface Cleanup {
  /** The jobs that are now known to have ended. */
  readonly jobs: string[];
  /** A sentence for each thing that may still be running. */
  readonly unknown: string[];
}

type Submission = Pick<AllocationRecord, 'token' | 'job' | 'whereabouts'> & {
  readonly type?: AllocationRecord['type'];
};

export function queueIfAnswered(): Promise<Job[] | undefined> {
  return ownJobs().catch(whenUnanswered(() => undefined));
}

/** Marks them all, which holds even when Slurm is away, and then cancels the jobs of the chosen. */
export async function withdrawShepherds(
  stateDir: string,
  shepherds: readonly Shepherd[],
  isChosen: (shepherd: Shepherd) => boolean = () => true,
): Promise<Cleanup> {
  for (const { token } of shepherds) noteShepherd(stateDir, token, 'withdrawn');
  return endAll(shepherds.filter(isChosen), ({ token }) => forgetShepherd(stateDir, token));
}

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
    const outcome = await endAll(doomed, ({ token }) => journal.record({ t: 'released', token }));
    const { id, driver, finished } = state.run!;
    const isClearHere = liveness(driver) !== 'elsewhere' && (await endLeftoverProcesses(`${id}-`, GRACE_SECONDS + 2));
    const rest = [...state.open.values()].filter(
      ({ queued, job }) => !queued && (job ? !ownJobIds.has(job) : !isClearHere),
    );
    const unproven = await stillUnproven(stateDir, rest);
    if (unproven.length > 0) {
      const places = new Set(unproven.map(({ job }) => (job ? `Slurm job ${job}` : driver.host)));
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
  const jobsOver = new Map<string, Promise<boolean>>();
  const unproven: StartRecord[] = [];
  for (const start of starts) {
    const { id, job } = start;
    const { saidBye, completions } = recordOf(id);
    const hasEnded = saidBye || completions.has(id) || readUnsent(stateDir, id) !== undefined;
    if (!hasEnded && !(job && (await getOrCreate(jobsOver, job, () => isJobOver(job))))) unproven.push(start);
  }
  return unproven;
}

/**
 * Slurm jobs whose id, token and owner match in one listing are cancelled together. A submission that has no id, or is
 * another backend's, is settled by itself.
 */
async function endAll<T extends Submission>(all: readonly T[], onGone: (submission: T) => void): Promise<Cleanup> {
  const isSlurm = ({ type = 'slurm' }: T): boolean => type === 'slurm';
  const queue = all.some(isSlurm) ? await queueIfAnswered() : [];
  const live = new Map(queue?.filter((row) => !isFinal(row)).map((row) => [row.comment, row]));
  const known = queue ? all.filter((one) => isSlurm(one) && one.job !== undefined) : [];
  const ours = new Set(known.filter((one) => rowOf(one, [live.get(one.token) ?? []].flat())));
  const foreign = await stillQueued(known.filter((one) => !ours.has(one)).map(({ job }) => job!));
  const cancelled = ours.size === 0 ? Promise.resolve() : cancelJobs([...ours].map(({ token }) => token));
  const areEnded = await cancelled.then(
    () => true,
    whenUnanswered(() => false),
  );

  const jobs: string[] = [];
  const silent: string[] = [];
  await forEachConcurrently(all, async (one) => {
    const { token, job, whereabouts, type = 'slurm' } = one;
    if (job && foreign?.has(job)) return;
    const isGone =
      isSlurm(one) && (!queue || job)
        ? queue && (ours.has(one) ? areEnded : foreign !== undefined)
        : (await settleOrphan(type, { token, jobId: job, whereabouts })) === 'gone';
    if (!isGone) return void silent.push(job ? `job ${job}` : token);
    onGone(one);
    const id = isSlurm(one) ? live.get(token)?.id : job;
    if (id) jobs.push(id);
  });
  const unknown = [
    silent.length > 0 && `Whether ${someOf(silent)} has ended is unknown. Cancel again when the cluster answers.`,
    foreign?.size &&
      `The comment or owner of job ${someOf([...foreign])} is not the one expected, so it was left alone.`,
  ];
  return { jobs, unknown: unknown.flatMap((sentence) => sentence || []) };
}

/** Those of these jobs that have not ended, whoever owns them. Nothing when Slurm does not say. */
async function stillQueued(ids: readonly string[]): Promise<Set<string> | undefined> {
  if (ids.length === 0) return new Set();
  const rows = await ask('squeue', '--noheader', '--all', '--format=%A', `--jobs=${ids.join(',')}`).catch(
    whenUnanswered((why) => (why.includes('Invalid job id specified') ? '' : undefined)),
  );
  return rows === undefined ? undefined : new Set(rows.split('\n').filter((id) => ids.includes(id)));
}
