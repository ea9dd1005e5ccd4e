import { readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { ExitCheck, JobRef } from '../../backends/batch-system.ts';
import type { AdoptedJob } from '../../backends/executor.ts';
import { batchSystem, kindOf, settleOrphan, trackJobs } from '../../backends/index.ts';
import { pollIntervalOf } from '../../backends/needs.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { removeAfresh } from '../../common/file-cache.ts';
import { ifPresent } from '../../common/files.ts';
import { liveness } from '../../common/processes.ts';
import { counted, someOf } from '../../common/words.ts';
import type { Journal } from '../../journal/journal.ts';
import type { TaskOutline } from '../../journal/outline.ts';
import { instanceName, type StartRecord } from '../../journal/records.ts';
import type { State } from '../../journal/state.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { Trash } from '../../products/reclaiming.ts';
import { endTrial } from '../../products/trial.ts';
import { ifEvaluable } from '../../recipe/diagnostics.ts';
import type { Completion } from '../../runner/protocol.ts';
import { endLeftoverProcesses, type RunnerRecord, readRunnerRecord, recordReader } from '../../runner/records.ts';
import { recordPathOf, runnerOf, runnersDir } from '../../runner/runner.ts';
import { checksOf } from '../attempt/checks.ts';
import { explainFailure } from '../attempt/explain.ts';
import { Judge, type Judgement } from '../attempt/judge.ts';
import type { Ended } from '../attempt/stamping.ts';
import { forgetUnsent, readUnsent, UNDELIVERED_ADVICE, Undelivered } from '../attempt/unsent.ts';
import { VerdictRecorder } from '../attempt/verdict-recorder.ts';
import type { Hooks, LateHook } from '../hooks.ts';
import { InputWatch } from '../reading/watch.ts';
import { type EarlierJobs, readEarlierJob } from './earlier-jobs.ts';
import { jobEndings, longestGrace } from './stopping.ts';

export function recoveryOf(workflow: Workflow, journal: Journal, notice: Recovery['notice'], hooks: Hooks): Recovery {
  const mover = { journal, ownership: workflow.ownership, notice };
  const trash = new Trash(mover);
  const judge = new Judge(workflow, new InputWatch(workflow, notice), trash);
  const verdicts = new VerdictRecorder(workflow, mover, judge, trash);
  return { workflow, journal, notice, judge, trash, verdicts, onLateSuccess: hooks.forRecovery(workflow, notice) };
}

/**
 * Settles what a dead driver left: its allocations, its open attempts, and half-done deletions. An attempt's products
 * are touched only once its completion record has been read or it is proven dead, unless `assumeDead`. Its batch jobs
 * that are still in the queue are left running, and given back. With `keepsAllocations`, so are the allocations that
 * can be taken over, once they are empty.
 */
export async function recover(
  recovery: Recovery,
  assumeDead: boolean,
  { leavesUnsent = false, keepsAllocations = false } = {},
): Promise<EarlierJobs> {
  const { journal, trash } = recovery;
  const { state, stateDir } = journal;
  const { run } = state;
  const isUnfinished = run !== undefined && (!run.finished || state.open.size > 0);
  const isClearHere =
    isUnfinished &&
    liveness(run.driver) !== 'elsewhere' &&
    (await endLeftoverProcesses(`${run.id}-`, longestGrace(state)));
  const ended = await endAllocations(journal, assumeDead, keepsAllocations);
  const live = await findLiveJobs(journal, assumeDead, pollIntervalOf(recovery.workflow.recipe));
  if (state.trial) await endLeftTrial(recovery, state.trial.id, assumeDead);

  const hasJobEnded = jobEndings(ended);
  const isDead = async ({ id, job, queued }: StartRecord): Promise<boolean> => {
    if (queued) return !live.has(runnerOf(id));
    if (assumeDead) return true;
    return job === undefined ? isClearHere : hasJobEnded(job);
  };
  await concludeOpenAttempts(recovery, isDead, { leavesUnsent, assumeDead });

  const folder = runnersDir(stateDir);
  for (const name of ifPresent(folder, () => readdirSync(folder)) ?? []) {
    if (!state.allocations.has(name) && !live.has(name.replace(/\.(in|stop|out|\d+\.(note|script))$/, '')))
      removeAfresh(join(folder, name));
  }
  if (!leavesUnsent) forgetUnsent(stateDir);
  await trash.catchUp();
  journal.flush();
  return new Map(batchJobsOf(state).map((record) => [record.holds, readEarlierJob(journal, record)]));
}

/** `shell --rerun` or `audit` was killed while it had products set aside. */
async function endLeftTrial({ journal, workflow, notice }: Recovery, id: string, assumeDead: boolean): Promise<void> {
  if (!(await endLeftoverProcesses(`${id}-`, 0)) && !assumeDead) throw unknown('A script run by hand would not end');
  const kept = await endTrial({ journal, ownership: workflow.ownership, notice }, 'keep');
  notice('Put back the products that an interrupted "spflow shell" or "spflow audit" had set aside.');
  for (const path of kept) notice(`What was in their place is now ${path}.`);
}

/** Ends or empties all that was acquired but batch jobs, and gives the ids of the jobs among it. */
async function endAllocations(journal: Journal, assumeDead: boolean, keeps: boolean): Promise<string[]> {
  const held = [...journal.state.allocations.values()].filter(({ runner }) => runner === undefined);
  for (const { token, job, type, whereabouts, handover } of held) {
    if (keeps && handover && (await kindOf(type).empty?.({ token, job }))) continue;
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
async function findLiveJobs(journal: Journal, assumeDead: boolean, pollSeconds: number): Promise<Set<string>> {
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
  const leaving: JobRef[] = [];
  for (const [{ record }, { is, job }] of tracked) {
    const isDone = hasSaidBye(record.runner);
    if (is === 'live' && !isDone) {
      if (record.job !== job.id) journal.record({ ...record, job: job.id, note: undefined, phase: undefined });
      live.add(record.runner);
    } else if (isDone || assumeDead || is === 'ended') {
      if (is === 'live') leaving.push({ token: record.token, job: job.id, ifUnlisted: 'ended' });
      journal.record({ t: 'released', token: record.token });
    } else {
      throw unknown(`${name} job ${record.job} of an earlier run is in the queue without its comment, ${record.token}`);
    }
  }
  // A job outlasts its runner by a moment, and a run that has ended is to leave nothing running.
  await batchSystem().awaitEnd(leaving, pollSeconds);
  return live;
}

function unknown(what: string): UserError {
  return new UserError(
    `${what}, so nothing was started.\nTry again in a few minutes or, if you know that it is over, add --assume-dead.`,
    ExitCode.unknown,
  );
}

/** A runner that lives writes to its record more often than this. */
const SILENCE_MS = 60_000;
const INTERRUPTED: Judgement = { verdict: { failure: { cause: 'interrupted', message: 'its driver died' } } };

interface Recovery {
  readonly journal: Journal;
  readonly trash: Trash;
  readonly workflow: Workflow;
  readonly judge: Judge;
  readonly onLateSuccess: LateHook;
  readonly verdicts: VerdictRecorder;
  notice(message: string): void;
}

/** Gives a dead driver's attempt its verdict, and says whether it had succeeded. */
async function concludeLate(
  recovery: Recovery,
  start: StartRecord,
  completion: Completion | undefined,
  ended: Ended | undefined,
): Promise<boolean> {
  const { workflow, verdicts } = recovery;
  const instance = workflow.graph.findInstance(start, workflow.resolver);
  const isJudged = instance && completion && !isEdited(workflow, instance, start);
  const judgement = isJudged ? await judgeLate(recovery, instance, start, completion) : INTERRUPTED;
  return !(await verdicts.conclude(start, judgement, instance, ended)).record.failure;
}

/** By its runner's record, whose time is from the same clock as the products'. `isSeen`: the runner saw it end. */
function endOf(journal: Journal, start: StartRecord, isSeen: boolean): Ended | undefined {
  // A runner of format 1, whose attempts have no `read`, could be silent for the whole of a task.
  if (!isSeen && !start.read) return undefined;
  const record = statSync(recordPathOf(journal.stateDir, runnerOf(start.id)), { throwIfNoEntry: false });
  const isFromCopy = record !== undefined && record.ctimeMs > record.mtimeMs;
  // A copy that keeps no times at all says nothing.
  if (!record || (journal.move?.isCopy && !isFromCopy)) return undefined;
  return { at: record.mtimeMs + (isSeen ? 0 : SILENCE_MS), isFromCopy };
}

/** If so, today's recipe cannot say what the attempt should have made. */
function isEdited({ graph }: Workflow, { stage }: Instance, start: StartRecord): boolean {
  const shape = (task: TaskOutline | undefined): string =>
    JSON.stringify([
      task?.products.map(({ name }) => name),
      task?.floors.map(({ name, min, warn }) => [name, min, warn]),
    ]);
  const before = graph.state.outline?.tasks.find(({ name }) => name === start.task);
  const isGlobEdited = before?.floors.some(({ glob }, at) => glob !== undefined && glob !== stage.floors[at]?.glob);
  return stage.definition !== start.basis.definition || shape(stage) !== shape(before) || isGlobEdited === true;
}

async function judgeLate(
  { workflow, judge, onLateSuccess }: Recovery,
  instance: Instance,
  start: StartRecord,
  completion: Completion,
): Promise<Judgement> {
  if (completion.stopped || start.streamed) return INTERRUPTED;
  const checks = ifEvaluable(() => checksOf(workflow, instance));
  if (!checks) return INTERRUPTED;
  // With its finals now elsewhere, the old ones would be deleted for new ones that nothing will look at.
  if (start.finals?.some(({ path }) => !checks.paths.includes(path))) return INTERRUPTED;
  if (completion.emptyLog) rmSync(start.log, { force: true });
  const bare = await judge.judge(instance, start, checks, completion);
  const judgement = await explainFailure(workflow, instance, start, bare);
  if (judgement.verdict.failure) return judgement;
  const failure = await onLateSuccess(instance, start);
  if (failure instanceof Undelivered && workflow.recipe.settings.survivesOutages) {
    const news = `${instanceName(start)} has finished and its products are kept, but ${failure.message}.`;
    throw new UserError(`${news}\n${UNDELIVERED_ADVICE}`, ExitCode.taskFailed);
  }
  return failure ? { verdict: { ...judgement.verdict, failure } } : judgement;
}

interface LateExit {
  readonly start: StartRecord;
  readonly completion: Completion;
  readonly record: RunnerRecord;
}

/** By attempt, the exits 0 in a job that cannot be counted: `void` if a signal may have caused it, else `unknown`. */
async function doubtfulExits(exits: readonly LateExit[]): Promise<Map<string, 'void' | 'unknown'>> {
  const doubts = new Map<string, 'void' | 'unknown'>();
  let check: ExitCheck | undefined;
  const confirm = async ({ start, completion, record }: LateExit): Promise<void> => {
    const isBatch = start.queued === true;
    const job = start.job ?? (isBatch ? record.job : undefined);
    if (job === undefined || completion.status !== 0 || completion.stopped || start.streamed) return;
    // A dead driver's allocation is always cancelled. A runner that left before it heard of that was not being signalled.
    if (!isBatch && record.saidBye && record.terminatedAt === undefined) return;
    check ??= batchSystem().exitCheck();
    const { is } = await check({ job, at: completion.endedAt ?? 0, isBatch, runner: record }, () => true);
    if (is === 'signalled') doubts.set(start.id, 'void');
    else if (is === 'unknown') doubts.set(start.id, 'unknown');
  };
  await Promise.all(exits.map(confirm));
  return doubts;
}
