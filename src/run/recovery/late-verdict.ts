import { rmSync, statSync } from 'node:fs';
import { range } from '../../common/collections.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import type { TaskOutline } from '../../journal/outline.ts';
import { instanceName, type StartRecord } from '../../journal/records.ts';
import { suffixOf } from '../../plan/stages.ts';
import { checksOf } from '../attempt/checks.ts';
import { explainFailure } from '../attempt/explain.ts';
import type { Instance, Judgement } from '../attempt/judge.ts';
import type { Ended } from '../attempt/made.ts';
import { UNDELIVERED_ADVICE, Undelivered } from '../attempt/unsent.ts';
import type { Office } from '../office.ts';
import type { Completion } from '../runner/protocol.ts';
import { recordPathOf, runnerOf } from '../runner/runner.ts';

/** A runner that lives writes to its record more often than this. */
const SILENCE_MS = 60_000;
const INTERRUPTED: Judgement = { verdict: { failure: { cause: 'interrupted', message: 'its driver died' } } };

/** Gives a dead driver's attempt its verdict, and says whether it had succeeded. */
export async function concludeLate(
  office: Office,
  start: StartRecord,
  completion: Completion | undefined,
  ended: Ended | undefined,
): Promise<boolean> {
  const instance = instanceOf(office, start);
  const isJudged = instance && completion && !isEdited(office, instance, start);
  const judgement = isJudged ? await judgeLate(office, instance, start, completion) : INTERRUPTED;
  return !(await office.verdicts.conclude(start, judgement, instance, ended)).record.failure;
}

/** By its runner's record, whose time is from the same clock as the products'. `isSeen`: the runner saw it end. */
export function endOf({ journal }: Office, start: StartRecord, isSeen: boolean): Ended | undefined {
  // A runner of format 1, whose attempts have no `read`, could be silent for the whole of a task.
  if (!isSeen && !start.read) return undefined;
  const record = statSync(recordPathOf(journal.stateDir, runnerOf(start.id)), { throwIfNoEntry: false });
  const isFromCopy = record !== undefined && record.ctimeMs > record.mtimeMs;
  // A copy that keeps no times at all says nothing.
  if (!record || (journal.move?.isCopy && !isFromCopy)) return undefined;
  return { at: record.mtimeMs + (isSeen ? 0 : SILENCE_MS), isFromCopy };
}

function instanceOf({ layout: { graph, places } }: Office, start: StartRecord): Instance | undefined {
  const unitTask = graph.find(start);
  if (unitTask === undefined) return undefined;
  const replica = range(places.widthOf(unitTask)).find(
    (index) => suffixOf(graph.stageOf(unitTask), index) === start.replica,
  );
  return replica === undefined ? undefined : { unitTask, replica };
}

/** If so, today's recipe cannot say what the attempt should have made. */
function isEdited({ layout: { graph } }: Office, { unitTask }: Instance, start: StartRecord): boolean {
  const stage = graph.stageOf(unitTask);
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
  office: Office,
  instance: Instance,
  start: StartRecord,
  completion: Completion,
): Promise<Judgement> {
  const { layout, judge } = office;
  if (completion.stopped || start.streamed) return INTERRUPTED;
  const checks = checksOf(layout.places, instance.unitTask, instance.replica);
  // With its finals now elsewhere, the old ones would be deleted for new ones that nothing will look at.
  if (start.finals?.some(({ path }) => !checks.paths.includes(path))) return INTERRUPTED;
  if (completion.emptyLog) rmSync(start.log, { force: true });
  const judgement = await explainFailure(
    office,
    instance,
    start,
    await judge.judge(instance, start, checks, completion),
  );
  const { uploads } = layout.places.taskOf(layout.graph.stageOf(instance.unitTask));
  if (judgement.verdict.failure || uploads.length === 0) return judgement;
  const { uploadLate } = await import('../additions/uploads.ts');
  const failure = await uploadLate(office, instance, start);
  if (failure instanceof Undelivered && layout.recipe.campaign) {
    const news = `${instanceName(start)} has finished and its products are kept, but ${failure.message}.`;
    throw new UserError(`${news}\n${UNDELIVERED_ADVICE}`, ExitCode.taskFailed);
  }
  return failure ? { verdict: { ...judgement.verdict, failure } } : judgement;
}
