// What `fit_requests` may lower for a task, and which earlier instances it may learn from.
import { traitsOf } from '../backends/index.ts';
import { wantsOwnStep } from '../backends/needs.ts';
import type { StartRecord } from '../journal/records.ts';
import type { Instance } from '../plan/graph.ts';
import type { Stage } from '../plan/stages.ts';
import type { Workflow } from '../plan/workflow.ts';
import { reachedBy } from '../recipe/reach.ts';
import type { Task } from '../recipe/types.ts';
import { REMEMBERED } from '../schedule/fit.ts';
import type { Needs } from '../schedule/types.ts';

/** Ways in which a script learns its real share. `task.cpus` is not one: it stays what the recipe asks for. */
const LOOKS_AT = { cpus: /\bnproc\b|\bSLURM_(JOB_)?CPUS_/, memory: /\bSLURM_MEM_PER_/ };

/** Nothing that a script can see is lowered, since its products might then differ. */
export function fittableOf({ recipe, findings }: Workflow, task: Task): Needs['fittable'] {
  // Of a task that is an srun step of its own, the runner only sees srun.
  if (!task.fitsRequests || !recipe.settings.elastic || wantsOwnStep(task)) return undefined;
  const texts = [...(findings.get(task)?.reading.texts ?? []), ...task.operator.texts];
  const sources = texts.map(({ source }) => source).join('\n');
  const readsMemory = reachedBy(texts, recipe, task).references.some(
    ({ path: [root, field] }) => root === 'task' && (field ?? 'memory') === 'memory',
  );
  return {
    cpus: !LOOKS_AT.cpus.test(sources),
    memory: !readsMemory && !LOOKS_AT.memory.test(sources),
    // Only a job of its own starts sooner for a shorter limit. After a checkpoint, only the last part was timed.
    timeout: traitsOf(task.backend).batch?.queue !== undefined && !task.products.some(({ checkpoint }) => checkpoint),
  };
}

/** The task's latest measured successes, oldest first. Those of another script or config say nothing of this one. */
export function measuredOf({ graph, history }: Workflow, stage: Stage): Instance[] {
  const all: Instance[] = [];
  for (const unitTask of graph.unitTasksOf(stage)) {
    for (let replica = 0; replica < (stage.replicas?.suffixes.length ?? 1); replica++) {
      if (stage.rows(replica).peakMemory.get(graph.unitOf(unitTask)) > 0) all.push(graph.instance(unitTask, replica));
    }
  }
  return all
    .sort((a, b) => a.cell('successAt') - b.cell('successAt'))
    .slice(-REMEMBERED)
    .filter(
      (instance) =>
        history.recordAt<StartRecord>(instance.cell('successStartAt'))?.basis.definition === stage.definition,
    );
}
