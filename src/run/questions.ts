import { forEachConcurrently, sum } from '../common/collections.ts';
import { commandLine } from '../common/shell.ts';
import { indented } from '../common/wording.ts';
import { counted, grouped, someOf } from '../common/words.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Plan } from '../plan/plan.ts';
import { changesOf, describeChange } from '../plan/reasons.ts';
import { describeRename, renamesIn } from '../plan/renames.ts';
import type { Workload } from '../plan/workload.ts';
import { LIFE } from '../products/lives.ts';
import type { ForeignPath } from '../products/ownership.ts';
import { recordedSettings } from '../recipe/settings.ts';

const MOST_INSTANCES = 1000;
const MOST_CORE_SECONDS = 3600;
const MOST_LISTED = 5;
/** Of each task, so many instances have all their paths looked at. Every final product is. */
const SAMPLE = 64;

export interface Question {
  /** Only a yes to `foreign` is leave to move what the campaign did not make. */
  readonly about: 'workflow' | 'discard' | 'foreign' | 'reclaim' | 'jobs' | 'policy' | 'adopt' | 'launch';
  readonly text: string;
}

/** What must be agreed to before this plan is carried out. */
export async function questionsOf(plan: Plan, workload: Workload, args: readonly string[]): Promise<Question[]> {
  const command = (name: string): string => commandLine(['spflow', name, ...args]);
  const { formerName, workflow } = plan;
  const renamed =
    formerName && workload.total > 0
      ? [
          `${workflow.history.stateDir} is the state of the workflow "${formerName}", and this is "${workflow.recipe.name}".`,
        ]
      : [];
  return [
    ...asked('workflow', renamed),
    ...asked('discard', discardQuestion(plan, workload, command('accept'))),
    ...asked('discard', renameQuestion(plan, command('accept'))),
    ...reclaimQuestion(plan.noLongerKept),
    ...asked('foreign', describeForeign(await foreignPathsOf(plan, workload), command('adopt'))),
  ];
}

export function asksToMove(questions: readonly Question[]): boolean {
  return questions.some(({ about }) => about === 'foreign');
}

export function reclaimQuestion(products: readonly string[]): Question[] {
  const text = `An edit has made ${someOf(products)} temporary. What was kept until now would be deleted once it has been read.`;
  return asked('reclaim', products.length > 0 ? [text] : []);
}

export function uncheckedQuestion(paths: readonly string[]): Question[] {
  const lines = [
    `No floor or result can tell whether ${counted(paths.length, 'product')} made elsewhere ${paths.length > 1 ? 'are' : 'is'} whole:`,
    ...listed(paths.toSorted()),
    'Remove any that is half-written, since the others would count as finished.',
  ];
  return asked('adopt', paths.length > 0 ? lines : []);
}

export function touchedQuestion(paths: readonly string[]): Question[] {
  const lines = [
    `Nothing can tell whether ${counted(paths.length, 'product')} ${paths.length > 1 ? 'were' : 'was'} changed or only touched:`,
    ...listed(paths.toSorted()),
    'Going ahead leaves the readers finished. If you changed the content, then redo them with: spflow run --force READER',
  ];
  return asked('adopt', paths.length > 0 ? lines : []);
}

export function describeForeign(paths: readonly ForeignPath[], adopt: string): string[] {
  if (paths.length === 0) return [];
  return [
    `${counted(paths.length, 'path')} that this run needs ${paths.length > 1 ? 'hold' : 'holds'} something other than what this campaign made:`,
    ...listed(paths.map(({ path, detail }) => `${path} ${detail}`).sort()),
    ...(paths.some(({ stays }) => !stays)
      ? ['Going ahead moves each aside, to NAME.spflow-kept-TIME, and makes it anew.']
      : []),
    ...(paths.some(({ stays }) => stays)
      ? ['A persistent product is not moved: going ahead runs its task over it again.']
      : []),
    `To use them as they are, take them over with: ${adopt}`,
  ];
}

function asked(about: Question['about'], lines: readonly string[]): Question[] {
  return lines.length > 0 ? [{ about, text: lines.join('\n') }] : [];
}

function listed(lines: readonly string[]): string[] {
  const more = lines.length > MOST_LISTED ? [`and ${grouped(lines.length - MOST_LISTED)} more`] : [];
  return indented([...lines.slice(0, MOST_LISTED), ...more]);
}

function renameQuestion({ workflow }: Plan, accept: string): string[] {
  const renames = renamesIn(workflow);
  const isMuch =
    sum(renames.map(({ instances }) => instances)) > MOST_INSTANCES ||
    sum(renames.map(({ coreSeconds }) => coreSeconds)) > MOST_CORE_SECONDS;
  return isMuch ? [...renames.map(describeRename), `To keep that work, first run: ${accept}`] : [];
}

function discardQuestion(
  { workflow, demand, edited, fallShort, finalsGone }: Plan,
  workload: Workload,
  accept: string,
): string[] {
  if (!edited && !fallShort && finalsGone <= MOST_INSTANCES) return [];
  // A longer list is meant to redo the tasks that gather over it.
  const stages = [...workload.stages].filter(
    ([stage, { discarded }]) => discarded > 0 && (stage.of.parent || edited === 'recipe' || fallShort),
  );
  const instances = sum(stages.map(([, { discarded }]) => discarded));
  const seconds = sum(stages.map(([, { discardedSeconds }]) => discardedSeconds));
  if (instances <= MOST_INSTANCES && seconds <= MOST_CORE_SECONDS) return [];
  const reasons = stages.map(([stage, { discarded }]) => {
    const changes = changesOf({ demand, history: workflow.history }, stage).slice(0, 3);
    return `${stage.name} (${grouped(discarded)}): ${changes.map(describeChange).join('; ')}`;
  });
  return [
    `This run would redo ${counted(instances, 'finished instance')}, which took ${(seconds / 3600).toFixed(1)} core-hours:`,
    ...indented(reasons),
    ...(edited ? [`If the edit cannot change their products, keep them with: ${accept}`] : []),
    ...(fallShort
      ? ['To let work stand that falls short of a floor or a check, use: spflow waive SELECTOR --reason TEXT']
      : []),
  ];
}

async function foreignPathsOf({ workflow: { graph, inspector } }: Plan, workload: Workload): Promise<ForeignPath[]> {
  const left = new Map(graph.stages.map((stage) => [stage, SAMPLE]));
  const makers = new Set(graph.stages.filter(({ products }) => products.some(({ life }) => LIFE[life].isSetAside)));
  const looks: { unitTask: UnitTask; replica: number; isAll: boolean }[] = [];
  for (const unitTask of recordedSettings(graph.outline).usesUnitDirs ? workload.unitTasks : []) {
    const stage = graph.stageOf(unitTask);
    const sample = left.get(stage) ?? 0;
    if (sample <= 0 && !makers.has(stage)) continue;
    const replicas = workload.replicasOf(unitTask);
    left.set(stage, sample - replicas.length);
    for (const [at, replica] of replicas.entries())
      if (at < sample || makers.has(stage)) looks.push({ unitTask, replica, isAll: at < sample });
  }
  await forEachConcurrently(looks, ({ unitTask, replica, isAll }) =>
    inspector.checkWay(graph.instance(unitTask, replica), isAll),
  );
  return [...inspector.foreign.values()];
}
