import { traitsOf } from '../backends/index.ts';
import { allocationsOf, backendNamed, largestOn, needsOf, wantsOwnStep } from '../backends/needs.ts';
import { getOrCreate } from '../common/collections.ts';
import type { StartRecord } from '../journal/records.ts';
import type { Instance } from '../plan/graph.ts';
import type { Placement } from '../plan/placement/index.ts';
import type { Stage } from '../plan/stages.ts';
import type { Workflow } from '../plan/workflow.ts';
import { reachedBy } from '../recipe/reach.ts';
import type { Backend, Recipe, Task } from '../recipe/types.ts';
import { REMEMBERED } from '../schedule/fit.ts';
import type { Needs, Policy, Supply } from '../schedule/types.ts';

export interface PolicyOptions {
  readonly jobs?: number;
  readonly keepGoing?: boolean;
  readonly clean?: boolean;
}

/** A plain recipe has a `placement`; a campaign's tasks are placed as they become ready. */
export function policyOf(workflow: Workflow, placement: Placement | undefined, options: PolicyOptions): Policy {
  const { recipe, resolver } = workflow;
  const needs = new Map<Stage, Needs>();
  const supplies = new Map<string, Supply>();
  const needsOfStage = (task: Task): Needs => ({
    ...needsOf(task, placement, options.jobs),
    names: backendsNamedBy(workflow, task),
    fittable: fittableOf(workflow, task),
    varies: task.request !== undefined,
  });
  const shared = (stage: Stage): Needs =>
    needs.get(stage) ?? getOrCreate(needs, stage, () => needsOfStage(resolver.taskOf(stage)));
  const own = new Map<number, Needs>();
  const needsOn = (stage: Stage, unit: number): Needs => {
    const instance = workflow.graph.instance(workflow.graph.unitTask(stage, unit));
    return getOrCreate(own, workflow.identities.identityOf(instance.unitTask), () => ({
      ...shared(stage),
      ...workflow.settings.knownRequestOf(instance),
    }));
  };
  return {
    needsOf: (stage, unit) =>
      unit === undefined || !resolver.taskOf(stage).request ? shared(stage) : needsOn(stage, unit),
    supplyOf: (name) => getOrCreate(supplies, name, () => supplyOf(recipe, backendNamed(recipe, name))),
    keepGoing: options.keepGoing === true || recipe.settings.keepGoing,
    clean: options.clean !== false && recipe.settings.clean,
    diskBudget: recipe.settings.diskBudget,
    elastic: recipe.settings.elastic,
    fitsRequests: recipe.settings.fitsRequests,
    measuredOf: (stage) => measuredOf(workflow, stage),
  };
}

function supplyOf(recipe: Recipe, backend: Backend): Supply {
  const { batch } = traitsOf(backend);
  if (!batch) return { nodes: backend.nodes, mostAllocations: 1 };
  const isFixed = !recipe.settings.elastic || batch.hasFixedSize;
  const largest = largestOn(recipe, backend);
  const node = {
    cpus: backend.cpus ?? largest.cpus,
    memory: backend.memory ?? (largest.memory || Number.POSITIVE_INFINITY),
  };
  const supply = { nodes: backend.nodes, mostAllocations: batch.mostAllocations };
  if (isFixed) return supply;
  const tasks = recipe.tasks.filter((task) => task.backend.name === backend.name);
  // Memory grows with each retry, up to what a node has.
  const mostTries = 1 + Math.max(0, ...tasks.map(({ retries }) => retries.count));
  const isKnown = largest.gpus === 0 && !tasks.some(({ request }) => request);
  const mayTakePart = recipe.settings.fitsRequests && backend.cpus && backend.memory && isKnown;
  const leastNode = mayTakePart ? { cpus: largest.cpus, memory: largest.memory * mostTries } : undefined;
  const mayShrink = largest.gpus === 0 && !tasks.some((task) => wantsOwnStep(task) || task.resources.nodes);
  return { ...supply, node, leastNode, mayShrink };
}

/** The backends whose nodes a task names, itself or as those of another task. */
function backendsNamedBy({ recipe, findings }: Workflow, task: Task): string[] {
  const { shellNames } = findings.get(task)!.reading;
  const variables = [...recipe.variables.values(), ...task.variables.values()].filter(
    ({ name }) => recipe.settings.exportsAll || shellNames.has(name),
  );
  const artifacts = recipe.artifacts.filter(({ name }) => recipe.settings.exportsAll || shellNames.has(name));
  const texts = [
    ...[task.setup, task.script, [...task.env.values()]].flat(),
    ...[task.operator, ...task.readiness, ...task.failure, ...variables].flatMap((holder) => holder.texts),
    ...artifacts.flatMap(({ content }) => content ?? []),
  ];
  const { references } = reachedBy(texts, recipe, task);
  const isRead = (root: string, matches: (name: string) => boolean): boolean =>
    references.some(({ path }) => path[0] === root && (typeof path[1] !== 'string' || matches(path[1])));
  const isNamed = (backend: Backend): boolean =>
    isRead('backends', (name) => name === backend.name) ||
    (recipe.settings.placesAhead &&
      isRead('task', (name) => recipe.tasks.some((other) => other.backend === backend && name.startsWith(other.name))));
  return recipe.backends.filter(isNamed).map(allocationsOf);
}

// What `fit_requests` may lower for a task, and which earlier instances it may learn from.

/** Ways in which a script learns its real share. `task.cpus` is not one: it stays what the recipe asks for. */
const LOOKS_AT = { cpus: /\bnproc\b|\bSLURM_(JOB_)?CPUS_/, memory: /\bSLURM_MEM_PER_/ };

/** Nothing that a script can see is lowered, since its products might then differ. */
function fittableOf({ recipe, findings }: Workflow, task: Task): Needs['fittable'] {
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
function measuredOf({ graph, history }: Workflow, stage: Stage): Instance[] {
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
