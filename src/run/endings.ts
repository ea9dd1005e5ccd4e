import { batchSystem } from '../backends/index.ts';
import { needsOf } from '../backends/needs.ts';
import { getOrCreate, sum } from '../common/collections.ts';
import { ExitCode } from '../common/errors.ts';
import { formatSize } from '../common/quantities.ts';
import { indented } from '../common/wording.ts';
import { counted, someOf } from '../common/words.ts';
import { diskFullError } from '../journal/journal.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Stage } from '../plan/stages.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { Ending } from '../schedule/types.ts';
import { UNDELIVERED_ADVICE } from './attempt/unsent.ts';
import type { Driver } from './driver.ts';
import { describeForeign } from './questions.ts';

export const EXIT_CODES: Readonly<Record<Ending, ExitCode>> = {
  done: ExitCode.done,
  failed: ExitCode.taskFailed,
  stopped: ExitCode.interrupted,
  disk_full: ExitCode.needsUser,
  undelivered: ExitCode.taskFailed,
  edited: ExitCode.needsUser,
  foreign: ExitCode.needsUser,
  no_room: ExitCode.unplaceable,
  unplaceable: ExitCode.unplaceable,
  barren: ExitCode.unplaceable,
  expired: ExitCode.unplaceable,
};

/** Why a run stopped short, where no task's failure says it. */
export function explainEnding(ending: Ending, workflow: Workflow, { scheduler, foreign, lastLoss }: Driver): string[] {
  const { stuck, store } = scheduler;
  const { graph, resolver, recipe } = workflow;
  if (ending === 'disk_full') return [diskFullError("the run's files").message];
  if (ending === 'undelivered') return [`An upload failed, so nothing more was started. ${UNDELIVERED_ADVICE}`];
  if (ending === 'foreign')
    return [
      ...describeForeign([...foreign.values()], 'spflow adopt'),
      'Nothing more was started. To go ahead, run again with --yes.',
    ];
  if (ending === 'edited')
    return [
      'Work that stands on the earlier content is out of date. Run again to redo it or, if the edit cannot change a product, first run: spflow accept',
      'If a task writes to that file, keep it out of "inputs", and name it through a variable or an artifact with "tracked: false".',
    ];
  if (ending === 'barren')
    return [
      `An allocation finished nothing${lastLoss ? ` (${lastLoss})` : ''}, so no other was asked for. If the tasks need longer, raise the backend's time.`,
    ];
  if (ending === 'expired')
    return [
      `The ${batchSystem().name} job that spflow runs in ${lastLoss ? `has ended (${lastLoss})` : 'has too little time or too few steps left'}. Run the same command again to carry on.`,
    ];
  const [unitTask] = stuck;
  if (unitTask === undefined) return [];
  const stage = graph.stageOf(unitTask);
  if (ending === 'unplaceable') {
    const { cpus, memory, gpus, hostCount, backend } = needsOf(resolver.taskOf(stage), undefined);
    const each = [
      cpus > 0 && counted(cpus, 'CPU'),
      memory > 0 && formatSize(memory),
      gpus > 0 && counted(gpus, 'GPU'),
    ].filter(Boolean);
    return [
      `${graph.nameOf(unitTask)} needs ${each.join(', ')} on ${counted(hostCount, 'node')}, which backend "${backend}" cannot give it.`,
      'Ask for less in its resources, or for more in the backend.',
    ];
  }
  const budget = recipe.settings.diskBudget!;
  if (store.estimate(stage) > budget)
    return [
      `${graph.nameOf(unitTask)} needs an estimated ${formatSize(store.estimate(stage))}, more than the whole disk budget of ${formatSize(budget)}. Raise disk_budget, or correct the sizes of its products.`,
    ];
  const held = new Map<Stage, UnitTask[]>();
  for (const holder of store.unitTasks) getOrCreate(held, graph.stageOf(holder), () => []).push(holder);
  const holders = [...held].map(([{ name }, unitTasks]) => {
    const items = unitTasks.flatMap((holder) => store.itemsOf(holder));
    const readers = new Set(items.flatMap((item) => store.holderOf(item) ?? []));
    const why =
      readers.size > 0
        ? `, held for ${someOf(
            [...readers].map((reader) => graph.nameOf(reader)),
            3,
          )}`
        : '';
    const how = items.every((item) => store.isMeasured(item)) ? '' : 'an estimated ';
    return `${name}: ${how}${formatSize(sum(items.map(({ bytes }) => bytes)))} in ${counted(unitTasks.length, 'unit')}${why}`;
  });
  return [
    `${graph.nameOf(unitTask)} needs an estimated ${formatSize(store.estimate(stage))}, and ${formatSize(store.bytes)} of the disk budget of ${formatSize(budget)} is taken by products that must stay:`,
    ...indented(holders),
    'Raise disk_budget, or correct the sizes of the products.',
  ];
}
