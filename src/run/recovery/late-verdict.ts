import { rmSync, statSync } from 'node:fs';
import type { ExitCheck } from '../../backends/batch-system.ts';
import { batchSystem } from '../../backends/index.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import type { Journal } from '../../journal/journal.ts';
import type { TaskOutline } from '../../journal/outline.ts';
import { instanceName, type StartRecord } from '../../journal/records.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Workflow } from '../../plan/workflow.ts';
import type { Trash } from '../../products/reclaiming.ts';
import type { Completion } from '../../runner/protocol.ts';
import type { RunnerRecord } from '../../runner/records.ts';
import { recordPathOf, runnerOf } from '../../runner/runner.ts';
import { checksOf } from '../attempt/checks.ts';
import { explainFailure } from '../attempt/explain.ts';
import type { Judge, Judgement } from '../attempt/judge.ts';
import type { Ended } from '../attempt/stamping.ts';
import { UNDELIVERED_ADVICE, Undelivered } from '../attempt/unsent.ts';
import type { VerdictRecorder } from '../attempt/verdict-recorder.ts';
import type { LateHook } from '../hooks.ts';

/** A runner that lives writes to its record more often than this. */
const SILENCE_MS = 60_000;
const INTERRUPTED: Judgement = { verdict: { failure: { cause: 'interrupted', message: 'its driver died' } } };

export interface Recovery {
  readonly journal: Journal;
  readonly trash: Trash;
  readonly workflow: Workflow;
  readonly judge: Judge;
  readonly onLateSuccess: LateHook;
  readonly verdicts: VerdictRecorder;
  notice(message: string): void;
}

/** Gives a dead driver's attempt its verdict, and says whether it had succeeded. */
export async function concludeLate(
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
export function endOf(journal: Journal, start: StartRecord, isSeen: boolean): Ended | undefined {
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
  const checks = checksOf(workflow.resolver, instance);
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

export interface LateExit {
  readonly start: StartRecord;
  readonly completion: Completion;
  readonly record: RunnerRecord;
}

/** By attempt, the exits 0 in a job that cannot be counted: `void` if a signal may have caused it, else `unknown`. */
export async function doubtfulExits(exits: readonly LateExit[]): Promise<Map<string, 'void' | 'unknown'>> {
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
