import { traitsOf } from '../backends/index.ts';
import { groupShapesOf, hasCheckpoint, needsOf, providerOf } from '../backends/needs.ts';
import { forEachConcurrently } from '../common/collections.ts';
import { ExitCode, UserError } from '../common/errors.ts';
import { isOnPath, statIfPresent } from '../common/files.ts';
import { formatDuration } from '../common/quantities.ts';
import { programsOf } from '../operators/index.ts';
import { beyondNode } from '../plan/instance-settings.ts';
import { channelClash } from '../plan/placement/channels.ts';
import { type Placement, placeTasks } from '../plan/placement/index.ts';
import { isPerUnit } from '../plan/reading.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { Workload } from '../plan/workload.ts';
import { checkOutputPattern } from '../probes/outputs.ts';
import { RecipeError } from '../recipe/diagnostics.ts';
import { usesOtherFiles } from '../recipe/docker.ts';
import { isOnlyInCluster } from '../recipe/kubernetes/tasks.ts';
import { loadRecipe } from '../recipe/load.ts';
import type { OperatorSettings } from '../recipe/operators.ts';
import { Scopes } from '../recipe/scopes.ts';
import type { Diagnostic, Recipe, RecipeRequest, Task } from '../recipe/types.ts';
import { dryRunFolders } from './folders.ts';
import { gpuShortage } from './launch/context.ts';
import type { RunOptions } from './options.ts';

/** Scopes as a dry-run has them, before any node is known. */
export function dryRunScopes(recipe: Recipe): Scopes {
  return new Scopes(recipe, { runDir: dryRunFolders(recipe).runDir });
}

/** Artifacts that should exist already. sflow insists on those of `fs://`, and only warns of those of `file://`. */
export async function missingArtifacts(
  recipe: Recipe,
  scopes: Scopes,
): Promise<{ required: Diagnostic[]; optional: Diagnostic[] }> {
  const missing = { required: [] as Diagnostic[], optional: [] as Diagnostic[] };
  const isElsewhere = (path: string): boolean =>
    isOnlyInCluster(recipe, path) || recipe.tasks.some(({ backend }) => usesOtherFiles(backend));
  for (const artifact of recipe.artifacts.filter(({ content }) => !content)) {
    const { scheme, path } = scopes.locate(artifact);
    if ((scheme !== 'fs' && scheme !== 'file') || (await statIfPresent(path))) continue;
    const diagnostic = { message: `artifact ${artifact.name} does not exist: ${path}`, at: artifact.uri.at };
    const isRequired = artifact.freeze || (scheme === 'fs' && !isElsewhere(path));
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
        for (const path of resolver.inputPaths(text, graph.instance(unitTask)))
          if (!(await statIfPresent(path))) unmet.push({ message: `the input ${path} does not exist`, at: text.at });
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
    const seconds =
      (isFirst && groups.get(group)?.seconds(({ timeout }) => timeout)) ||
      (hasCheckpoint(task) ? undefined : task.timeout);
    // sflow's recipes give timeouts that they never meant to reach, and inside a job the backend's time plays no part.
    const limit = recipe.settings.elastic && !providerOf(recipe, backend).enclosingJobId ? batch.seconds : undefined;
    const excess = [
      ...beyondNode({ cpus, memory }, backend),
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

/** Nothing for an operator that reads the unit, which cannot be resolved yet. */
export function operatorAhead(task: Task, scopes: Scopes): OperatorSettings | undefined {
  const isLate = task.operator.texts.some(({ references }) =>
    references.some(({ path }) => scopes.of(task).get(path[0] ?? '') === undefined && path[0] !== 'recipe'),
  );
  return isLate ? undefined : task.operator.resolve(scopes.of(task));
}

/** `setup` or `conda` may well be what supplies the program. */
function programsFor(task: Task, scopes: Scopes): string[] {
  const operator = task.setup.length > 0 || task.conda ? undefined : operatorAhead(task, scopes);
  return operator ? programsOf(operator) : [];
}

export interface Checked {
  readonly recipe: Recipe;
  /** Of a plain recipe. */
  readonly placement: Placement | undefined;
  /** A campaign's missing artifacts, which stop a run but not a plan. */
  readonly unmet: readonly Diagnostic[];
}

/** Loads a recipe and makes every check that needs no state. */
export async function checkRecipe(
  request: RecipeRequest,
  options: { readonly skipArtifactCheck?: boolean; readonly dryRun?: boolean } = {},
): Promise<Checked> {
  const recipe = loadRecipe(request);
  if (recipe.unreadSettings.length > 0) throw new RecipeError(recipe.unreadSettings);
  const badPatterns = recipe.tasks
    .flatMap(({ outputs }) => outputs)
    .flatMap(({ pattern, at }) => [checkOutputPattern(pattern) ?? []].flat().map((message) => ({ message, at })));
  if (badPatterns.length > 0) throw new RecipeError(badPatterns);
  const tooLarge = oversized(recipe);
  if (tooLarge.length > 0) throw new UserError(new RecipeError(tooLarge).message, ExitCode.unplaceable);

  const { required, optional } = await missingArtifacts(recipe, dryRunScopes(recipe));
  // A plain recipe is often planned away from its cluster. A campaign's plan lists what is unmet.
  const onlyWarns = options.skipArtifactCheck || (options.dryRun && recipe.settings.placesAhead);
  const unmet = onlyWarns ? [] : required;
  if (recipe.settings.placesAhead && unmet.length > 0) throw new RecipeError(unmet);
  const placement = recipe.settings.placesAhead ? placeTasks(recipe) : undefined;
  const clash = placement && channelClash(recipe.tasks, placement);
  const warnings = [...recipe.warnings, ...optional, ...(onlyWarns ? required : []), ...(clash ? [clash] : [])];
  return { recipe: { ...recipe, warnings }, placement, unmet };
}

export async function checkedFor(request: RecipeRequest, options: RunOptions): Promise<Checked> {
  const checked = await checkRecipe(request, options);
  if (!options.skipDependencies) return checked;
  const tasks = checked.recipe.tasks.map((task) => ({ ...task, dependencies: [] }));
  return { ...checked, recipe: { ...checked.recipe, tasks } };
}
