import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { AdoptedJob } from '../../backends/executor.ts';
import { batchSystem, settleOrphan, trackJobs } from '../../backends/index.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { ifPresent } from '../../common/files.ts';
import { liveness } from '../../common/processes.ts';
import { counted, someOf } from '../../common/words.ts';
import type { Journal } from '../../journal/journal.ts';
import { instanceName, type StartRecord } from '../../journal/records.ts';
import type { State } from '../../journal/state.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { Trash } from '../../products/reclaiming.ts';
import { endLeftoverProcesses, readRunnerRecord, recordReader } from '../../runner/records.ts';
import { GRACE_SECONDS, recordPathOf, runnerOf, runnersDir } from '../../runner/runner.ts';
import { Judge } from '../attempt/judge.ts';
import { forgetUnsent, readUnsent } from '../attempt/unsent.ts';
import { VerdictRecorder } from '../attempt/verdict-recorder.ts';
import type { Hooks } from '../hooks.ts';
import { InputWatch } from '../reading/watch.ts';
import { type EarlierJobs, readEarlierJob } from './earlier-jobs.ts';
import { concludeLate, doubtfulExits, endOf, type Recovery } from './late-verdict.ts';
import { jobEndings } from './stopping.ts';

export function recoveryOf(workflow: Workflow, journal: Journal, notice: Recovery['notice'], hooks: Hooks): Recovery {
  const mover = { journal, ownership: workflow.ownership, notice };
  const [judge, trash] = [new Judge(workflow, new InputWatch(workflow, notice)), new Trash(mover)];
  const verdicts = new VerdictRecorder(workflow, mover, judge, trash);
  return { workflow, journal, notice, judge, trash, verdicts, onLateSuccess: hooks.forRecovery(workflow, notice) };
}

/**
 * Settles what a dead driver left: its allocations, its open attempts, and half-done deletions. An attempt's products
 * are touched only once its completion record has been read or it is proven dead, unless `assumeDead`. Its batch jobs
 * that are still in the queue are left running, and given back.
 */
export async function recover(
  recovery: Recovery,
  assumeDead: boolean,
  { leavesUnsent = false } = {},
): Promise<EarlierJobs> {
  const { journal, trash } = recovery;
  const { state, stateDir } = journal;
  const { run } = state;
  const isUnfinished = run !== undefined && (!run.finished || state.open.size > 0);
  const isClearHere =
    isUnfinished &&
    liveness(run.driver) !== 'elsewhere' &&
    (await endLeftoverProcesses(`${run.id}-`, GRACE_SECONDS + 2));
  const ended = await endAllocations(journal, assumeDead);
  const live = await findLiveJobs(journal, assumeDead);

  const hasJobEnded = jobEndings(ended);
  const isDead = async ({ id, job, queued }: StartRecord): Promise<boolean> => {
    if (queued) return !live.has(runnerOf(id));
    if (assumeDead) return true;
    return job === undefined ? isClearHere : hasJobEnded(job);
  };
  await concludeOpenAttempts(recovery, isDead, { leavesUnsent, assumeDead });

  const folder = runnersDir(stateDir);
  for (const name of ifPresent(folder, () => readdirSync(folder)) ?? []) {
    if (!live.has(name.replace(/\.(in|out|\d+\.(note|script))$/, '')))
      rmSync(join(folder, name), { recursive: true, force: true });
  }
  if (!leavesUnsent) forgetUnsent(stateDir);
  await trash.catchUp();
  journal.flush();
  return new Map(batchJobsOf(state).map((record) => [record.holds, readEarlierJob(journal, record)]));
}

/** Ends all that was acquired but batch jobs, and gives the ids of the jobs among it. */
async function endAllocations(journal: Journal, assumeDead: boolean): Promise<string[]> {
  const held = [...journal.state.allocations.values()].filter(({ runner }) => runner === undefined);
  for (const { token, job, type, whereabouts } of held) {
    if ((await settleOrphan(type, { token, job, whereabouts })) === 'unknown' && !assumeDead) {
      const what = job ? `${batchSystem().name} job ${job}` : `the allocation ${token}`;
      throw unknown(`It could not be learnt whether ${what} of an earlier run has ended`);
    }
    journal.record({ t: 'released', token });
  }
  return held.flatMap(({ job }) => job ?? []);
}

/** An attempt in a live batch job stays open. Any other that may still be running stops the run. */
async function concludeOpenAttempts(
  recovery: Recovery,
  isDead: (start: StartRecord) => Promise<boolean>,
  { leavesUnsent, assumeDead }: { leavesUnsent: boolean; assumeDead: boolean },
): Promise<void> {
  const { journal, notice } = recovery;
  const { state, stateDir } = journal;
  const recordOf = recordReader(stateDir);
  const unproven: StartRecord[] = [];
  const concluded: boolean[] = [];
  const open = [...state.open.values()].flatMap((start) => {
    const record = recordOf(start.id);
    const unsent = readUnsent(stateDir, start.id);
    const isConfirmed = unsent !== undefined && !unsent.isUnconfirmed;
    const completion = unsent ?? record.completions.get(start.id);
    return unsent && leavesUnsent ? [] : { start, record, completion, isConfirmed };
  });
  const doubts = await doubtfulExits(
    open.flatMap(({ completion, isConfirmed, ...rest }) => (completion && !isConfirmed ? { ...rest, completion } : [])),
  );
  const unanswered = [...doubts.values()].filter((doubt) => doubt === 'unknown').length;
  if (unanswered > 0 && !assumeDead)
    throw unknown(
      `${batchSystem().name} does not say whether a signal ended ${counted(unanswered, 'attempt')} of an earlier run`,
    );
  for (const { start, record, completion } of open) {
    if (completion || record.saidBye || (await isDead(start))) {
      const ended = endOf(journal, start, completion !== undefined || record.saidBye);
      concluded.push(await concludeLate(recovery, start, doubts.has(start.id) ? undefined : completion, ended));
    } else if (!start.queued) {
      unproven.push(start);
    }
  }
  if (concluded.length > 0) await journal.sync();
  if (unproven.length > 0) {
    const placeOf = ({ host, job }: StartRecord): string =>
      job ? `${host} in ${batchSystem().name} job ${job}` : (state.run?.driver.host ?? host);
    const hosts = [...new Set(unproven.map(placeOf))];
    throw unknown(`${someOf(unproven.map(instanceName))} of an earlier run may still be running on ${someOf(hosts)}`);
  }
  if (concluded.length > 0) {
    const kept = concluded.filter(Boolean).length;
    notice(`The last run left ${counted(concluded.length, 'attempt')} without a verdict: ${kept} had succeeded.`);
  }
}

function batchJobsOf({ allocations }: State): AdoptedJob['record'][] {
  return [...allocations.values()].flatMap(({ runner, holds, ...rest }) =>
    runner === undefined || holds === undefined ? [] : { ...rest, runner, holds },
  );
}

/** The names of the runners whose batch jobs are still in the queue. The other jobs are recorded as released. */
async function findLiveJobs(journal: Journal, assumeDead: boolean): Promise<Set<string>> {
  const hasSaidBye = (runner: string): boolean => readRunnerRecord(recordPathOf(journal.stateDir, runner)).saidBye;
  const refs = batchJobsOf(journal.state).map((record) => {
    const ifUnlisted = hasSaidBye(record.runner) ? ('ended' as const) : undefined;
    return { token: record.token, job: record.job, ifUnlisted, record };
  });
  if (refs.length === 0) return new Set();
  const tracked = await trackJobs(refs);
  const { name } = batchSystem();
  if (!assumeDead && [...tracked.values()].some((found) => found.is === 'unknown' && found.because === 'silent'))
    throw unknown(`${name} does not say what has become of ${counted(refs.length, 'job')} of an earlier run`);

  const live = new Set<string>();
  for (const [{ record }, { is, job }] of tracked) {
    const isDone = hasSaidBye(record.runner);
    if (is === 'live' && !isDone) {
      if (record.job !== job.id) journal.record({ ...record, job: job.id, note: undefined, phase: undefined });
      live.add(record.runner);
    } else if (isDone || assumeDead || is === 'ended') {
      journal.record({ t: 'released', token: record.token });
    } else {
      throw unknown(`${name} job ${record.job} of an earlier run is in the queue without its comment, ${record.token}`);
    }
  }
  return live;
}

function unknown(what: string): UserError {
  return new UserError(
    `${what}, so nothing was started.\nTry again in a few minutes or, if you know that it is over, add --assume-dead.`,
    ExitCode.unknown,
  );
}
