import { traitsOf } from '../backends/index.ts';
import { groupShapesOf, needsOf, providerOf } from '../backends/needs.ts';
import { forEachConcurrently } from '../common/collections.ts';
import { isOnPath, statIfPresent } from '../common/files.ts';
import { formatDuration, formatSize } from '../common/quantities.ts';
import { programsOf } from '../operators/index.ts';
import { isPerUnit } from '../plan/reading.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { Workload } from '../plan/workload.ts';
import { isOnlyInCluster } from '../recipe/kubernetes/tasks.ts';
import type { Diagnostic, Recipe, Scopes, Task } from '../recipe/types.ts';
import { gpuShortage } from './launch/devices.ts';

/** Artifacts that should exist already. sflow insists on those of `fs://`, and only warns of those of `file://`. */
export async function missingArtifacts(
  recipe: Recipe,
  scopes: Scopes,
): Promise<{ required: Diagnostic[]; optional: Diagnostic[] }> {
  const missing = { required: [] as Diagnostic[], optional: [] as Diagnostic[] };
  for (const artifact of recipe.artifacts.filter(({ content }) => !content)) {
    const { scheme, path } = scopes.locate(artifact);
    if ((scheme !== 'fs' && scheme !== 'file') || (await statIfPresent(path))) continue;
    const diagnostic = { message: `artifact ${artifact.name} does not exist: ${path}`, at: artifact.uri.at };
    const isRequired = artifact.freeze || (scheme === 'fs' && !isOnlyInCluster(recipe, path));
    missing[isRequired ? 'required' : 'optional'].push(diagnostic);
  }
  return missing;
}

/** What the work that is left would lack on this machine, apart from artifacts. */
export async function unmetPreconditions(workflow: Workflow, workload: Workload): Promise<Diagnostic[]> {
  const { graph, resolver, recipe } = workflow;
  const mayGrow = workload.unlisted().length > 0;
  const tasks = graph.declared
    .filter((stage) => mayGrow || workload.stages.get(stage)?.toRun)
    .map((stage) => resolver.taskOf(stage));
  const unmet = [...workflow.lists.missing, ...tasks.flatMap((task) => workflow.findings.get(task)!.missing)];
  await forEachConcurrently(
    workload.unitTasks.filter((unitTask) => graph.stageOf(unitTask).unitInputs),
    async (unitTask) => {
      for (const text of resolver.taskOf(graph.stageOf(unitTask)).inputs.filter(isPerUnit)) {
        const path = resolver.inputPath(text, graph.instance(unitTask));
        if (path && !(await statIfPresent(path)))
          unmet.push({ message: `the input ${path} does not exist`, at: text.at });
      }
    },
  );
  for (const task of recipe.settings.placesAhead ? [] : tasks) {
    const shortage = gpuShortage(task.backend, needsOf(task, undefined).gpus);
    if (shortage) unmet.push({ message: `task "${task.name}" ${shortage}`, at: task.resources.at ?? task.at });
  }
  const providers = [...new Set(tasks.map(({ backend }) => backend))].map((backend) => providerOf(recipe, backend));
  const programs = new Set([
    ...providers.flatMap((provider) => provider.programs),
    ...tasks.flatMap((task) => programsFor(task, resolver.scopes)),
  ]);
  for (const program of programs)
    if (!isOnPath(program)) unmet.push({ message: `the program ${program} is not on the PATH` });
  return [...new Map(unmet.map((diagnostic) => [diagnostic.message, diagnostic])).values()];
}

/** Requests that no node or time limit of a batch system's backend, as the recipe gives them, could ever hold. */
export function oversized(recipe: Recipe): Diagnostic[] {
  const groups = groupShapesOf(recipe.tasks);
  return recipe.tasks.flatMap((task) => {
    const { name, backend, group } = task;
    const { batch } = traitsOf(backend);
    if (!batch) return [];
    const { cpus, memory, hostCount } = needsOf(task, undefined);
    const isFirst = group !== undefined && recipe.tasks.find((other) => other.group === group) === task;
    const seconds = (isFirst && groups.get(group)?.seconds(({ timeout }) => timeout)) || task.timeout;
    // sflow's recipes give timeouts that they never meant to reach, and inside a job the backend's time plays no part.
    const limit = recipe.settings.elastic && !providerOf(recipe, backend).enclosingJobId ? batch.seconds : undefined;
    const excess = [
      backend.cpus && cpus > backend.cpus && `${cpus} CPUs, where a node has ${backend.cpus}`,
      backend.memory &&
        memory > backend.memory &&
        `${formatSize(memory)}, where a node has ${formatSize(backend.memory)}`,
      !recipe.settings.placesAhead && hostCount > backend.nodes && `${hostCount} nodes, where it has ${backend.nodes}`,
      limit &&
        seconds &&
        seconds > limit &&
        `${formatDuration(seconds)}${isFirst ? ` with its group "${group}"` : ''}, where its time is ${formatDuration(limit)}`,
    ].filter(Boolean);
    const message = `Task "${name}" could never run on backend "${backend.name}": it asks for ${excess.join('; ')}.`;
    return excess.length > 0 ? [{ message, at: task.resources.at ?? task.at }] : [];
  });
}

/** `setup` may well be what supplies the program, and an operator that reads the unit cannot be resolved yet. */
function programsFor(task: Task, scopes: Scopes): string[] {
  const isLate = task.operator.texts.some(({ references }) =>
    references.some(({ path }) => scopes.of(task).get(path[0] ?? '') === undefined && path[0] !== 'recipe'),
  );
  return task.setup.length > 0 || isLate ? [] : programsOf(task.operator.resolve(scopes.of(task)));
}
