import { rmSync } from 'node:fs';
import { ExitCode, UserError } from '../../common/errors.ts';
import type { TaskOutline } from '../../journal/outline.ts';
import { instanceName, type StartRecord } from '../../journal/records.ts';
import { suffixOf } from '../../plan/stages.ts';
import { checksOf } from '../attempt/checks.ts';
import { explainFailure } from '../attempt/explain.ts';
import type { Instance, Judgement } from '../attempt/judge.ts';
import { UNDELIVERED_ADVICE, Undelivered } from '../attempt/unsent.ts';
import type { Office } from '../office.ts';
import type { Completion } from '../runner/protocol.ts';

const INTERRUPTED: Judgement = { verdict: { failure: { cause: 'interrupted', message: 'its driver died' } } };

/** Gives a dead driver's attempt its verdict, and says whether it had succeeded. */
export async function concludeLate(
  office: Office,
  start: StartRecord,
  completion: Completion | undefined,
): Promise<boolean> {
  const instance = instanceOf(office, start);
  const judgement = instance && completion ? await judgeLate(office, instance, start, completion) : INTERRUPTED;
  return !(await office.clerk.conclude(start, judgement, instance)).record.failure;
}

/** Nothing when the task has been edited since, for then today's recipe cannot say what the attempt should have made. */
function instanceOf({ layout: { graph, places } }: Office, start: StartRecord): Instance | undefined {
  const node = graph.find(start);
  if (node === undefined) return undefined;
  const stage = graph.stageOf(node);
  const shape = (task: TaskOutline | undefined): string =>
    JSON.stringify([task?.products.map(({ name }) => name), task?.floors]);
  const before = graph.state.outline?.tasks.find(({ name }) => name === start.task);
  if (stage.definition !== start.basis.definition || shape(stage) !== shape(before)) return undefined;
  for (let replica = 0; replica < places.widthOf(node); replica++) {
    if (suffixOf(stage, replica) === start.replica) return { node, replica };
  }
  return undefined;
}

async function judgeLate(
  office: Office,
  instance: Instance,
  start: StartRecord,
  completion: Completion,
): Promise<Judgement> {
  const { layout, judge } = office;
  if (completion.stopped || start.streamed) return INTERRUPTED;
  const checks = checksOf(layout.places, instance.node, instance.replica);
  // With its finals now elsewhere, the old ones would be deleted for new ones that nothing will look at.
  if (start.finals?.some(({ path }) => !checks.paths.includes(path))) return INTERRUPTED;
  if (completion.emptyLog) rmSync(start.log, { force: true });
  const judgement = await explainFailure(
    office,
    instance,
    start,
    await judge.judge(instance, start, checks, completion),
  );
  const { uploads } = layout.places.taskOf(layout.graph.stageOf(instance.node));
  if (judgement.verdict.failure || uploads.length === 0) return judgement;
  const { uploadLate } = await import('../additions/uploads.ts');
  const failure = await uploadLate(office, instance, start);
  if (failure instanceof Undelivered && layout.recipe.campaign) {
    const news = `${instanceName(start)} has finished and its products are kept, but ${failure.message}.`;
    throw new UserError(`${news}\n${UNDELIVERED_ADVICE}`, ExitCode.taskFailed);
  }
  return failure ? { verdict: { ...judgement.verdict, failure } } : judgement;
}
