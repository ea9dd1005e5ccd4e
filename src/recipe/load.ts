import { join, resolve } from 'node:path';
import { withoutSecrets } from '../common/secrets.ts';
import { grouped } from '../common/words.ts';
import { IMPLICIT_BACKEND, readBackends } from './backends.ts';
import { readCampaign } from './campaign.ts';
import { checkGraph, checkSharedFiles } from './check-graph.ts';
import { checkTemplates } from './check-templates.ts';
import { unreadSettings } from './command-line.ts';
import { contextOf, withRun } from './contexts.ts';
import { fail, Problems } from './diagnostics.ts';
import { type Declared, Evaluator } from './evaluator.ts';
import { withoutTemplates } from './extends.ts';
import { wordsOf } from './extra-args.ts';
import type * as Format from './generated/format.ts';
import { fitToKubernetes } from './kubernetes/tasks.ts';
import { linkTasks } from './links.ts';
import { mergeWithRemovals } from './merge.ts';
import { readMonitor } from './monitor.ts';
import { Operators } from './operators.ts';
import { MAX_TOTAL_REPLICAS } from './replicas.ts';
import { checkRecipeShape } from './schema.ts';
import { placeholderNodes } from './scopes.ts';
import { checkSecretsStayHidden } from './secret-variables.ts';
import { readStorage, readUploadAll } from './storage.ts';
import { capTimeouts, checkName, type DraftTask, readDriverLines, readTask, type TaskSetting } from './tasks.ts';
import { doubtBareBraces, textOf } from './text.ts';
import { childOf, entriesOf, type Named, positionOf, scalarsIn, specOf } from './tree.ts';
import type { Artifact, Recipe, RecipeRequest } from './types.ts';
import { readVariables } from './variables.ts';

/** Reads, merges and checks the files of a request. Throws one `RecipeError` that holds every problem found. */
export function loadRecipe(request: RecipeRequest, { isDraft = false } = {}): Recipe {
  const problems = new Problems(isDraft);
  const { tree, files, overrides } = mergeWithRemovals(request, problems);
  const file = specOf<Format.RecipeFile>(checkRecipeShape(tree, problems));
  const strict = file.campaign !== undefined;

  // The name and the backends come first, from variables alone: other values may read them.
  const draft = declarationsOf(file, request, problems);
  const early = new Evaluator(draft, strict, problems, (backend) =>
    fail('The settings of a backend, and the name of the workflow, cannot read the nodes of a backend.', backend.at),
  );
  const variables = [...draft.variables.values()].flatMap((variable) => [variable.hides ?? [], variable].flat());
  early.checkNames(variables);
  const name = early.topLevel().string(file.workflow.name) ?? 'workflow';
  checkName(name, 'workflow', file.workflow.name.at, problems);
  const backends = readBackends(file, name, request, early.topLevel());
  const declared: Declared = { ...draft, name, backends: [...backends.byName.values()] };

  const evaluator = new Evaluator(declared, strict, problems, placeholderNodes);
  const read = evaluator.reader(contextOf(declared));
  evaluator.checkValues(variables);
  const artifacts = entriesOf(file.artifacts).map((entry) => evaluator.checkArtifact(artifactOf(entry), entry.spec));
  const campaign = readCampaign(file.campaign, declared, read);
  const operators = new Operators(
    file,
    declared.workspaceDir,
    problems,
    wordsOf(request.extraDockerArgs ?? [], problems),
  );
  const storage = readStorage(file.storage, read);
  const drafts = readTasks({ ...declared, file, kinds: campaign.kinds, backends, operators, storage }, evaluator);
  const maxTimeout = read.duration(file.workflow.max_timeout) || undefined;
  const tasks = linkTasks(entriesOf(file.workflow.tasks), capTimeouts(drafts, maxTimeout), problems);
  const timeout = read.duration(file.workflow.timeout) || undefined;
  const recipe: Recipe = {
    ...declared,
    artifacts,
    files,
    overrides,
    warnings: problems.warnings,
    unreadSettings: campaign.settings.exportsAll ? [] : unreadSettings(tree, request.set ?? []),
    timeout,
    tasks,
    ...campaign,
    preflight: readDriverLines(file.workflow, 'preflight', read),
    onFinish: readDriverLines(file.workflow, 'on_finish', read),
    storage: [...storage.values()],
    uploadAll: readUploadAll(file.workflow.upload_all, storage, evaluator.reader(withRun(contextOf(declared)))),
    monitor: file.workflow.monitor && readMonitor(file.workflow.monitor, read),
  };

  // A task whose kind is unknown would seem to have none, which leads to misleading errors.
  if (tasks.some(({ spec, forEach }) => spec.for_each && !forEach)) problems.throwIfAny();
  warnOfIdleFlags(request, recipe, problems);
  checkSharedFiles(recipe, problems);
  checkSecretsStayHidden(recipe, childOf(tree, 'backends'), problems);
  checkGraph(recipe, file, problems);
  const disabled = new Set(Object.keys(file.workflow.tasks));
  for (const task of tasks) disabled.delete(task.name);
  checkTemplates(recipe, tasks, disabled, (context, task) => evaluator.reader(context, task));
  for (const scalar of scalarsIn(withoutTemplates(tree))) doubtBareBraces(scalar, problems);
  if (strict) problems.refuseDoubts();
  problems.throwIfAny();
  return { ...recipe, tasks: tasks.map(({ spec: _, ...task }) => task) };
}

/** What can be named before anything is evaluated. The backends are only their names so far. */
function declarationsOf(file: Format.RecipeFile, request: RecipeRequest, problems: Problems): Declared {
  const workspaceDir = resolve(request.cwd, request.workspaceDir ?? '');
  const backends = entriesOf(file.backends);
  const topLevel = readVariables(file.variables, 'top', new Map(), problems);
  return {
    name: file.workflow.name.text,
    workspaceDir,
    outputDir: request.outputDir ? resolve(request.cwd, request.outputDir) : join(workspaceDir, 'sflow_output'),
    variables: new Map([...topLevel, ...readVariables(file.workflow.variables, 'workflow', topLevel, problems)]),
    artifacts: entriesOf(file.artifacts).map(artifactOf),
    backends:
      backends.length > 0 ? backends.map(({ name, at }) => ({ ...IMPLICIT_BACKEND, name, at })) : [IMPLICIT_BACKEND],
  };
}

function artifactOf({ name, at, spec }: Named<Format.Artifact>): Artifact {
  const content = spec.content && textOf(spec.content);
  return { name, at, uri: textOf(spec.uri), content, freeze: false, tracked: true };
}

/** The enabled tasks. */
function readTasks(setting: TaskSetting, evaluator: Evaluator): DraftTask[] {
  const { problems, recipe } = evaluator;
  const { workflow } = setting.file;
  const entries = entriesOf(workflow.tasks);
  const drafts: DraftTask[] = [];
  let replicas = 0;
  for (const entry of entries) {
    const task = { variables: readVariables(entry.spec.variables, 'task', recipe.variables, problems) };
    const read = evaluator.reader(contextOf(recipe, task), task);
    if (read.boolean(entry.spec.enabled) === false) continue;
    evaluator.checkNames(task.variables.values(), task);
    evaluator.checkValues(task.variables.values(), task);
    drafts.push(
      fitToKubernetes(readTask(entry, task.variables, setting, read), setting.file.campaign !== undefined, problems),
    );
    replicas += drafts.at(-1)?.replicas?.suffixes.length ?? 0;
    if (replicas > MAX_TOTAL_REPLICAS) {
      problems.error(
        `With this task, the recipe is over the limit of ${grouped(MAX_TOTAL_REPLICAS)} replicas.`,
        entry.at,
      );
      problems.throwIfAny();
    }
  }
  if (drafts.length === 0) {
    problems.error(
      entries.length > 0 ? 'Every task is disabled.' : 'The workflow has no tasks.',
      positionOf(workflow, 'tasks'),
    );
  }
  return drafts;
}

/** `-e` gives its options to every kind of backend, so one that takes them is enough. */
function warnOfIdleFlags(request: RecipeRequest, { backends, tasks }: Recipe, problems: Problems): void {
  const { includeNodes = [], excludeNodes = [], extraSallocArgs = [], extraDockerArgs = [] } = request;
  const has = (type: string): boolean => backends.some((backend) => backend.type === type);
  if (includeNodes.length + excludeNodes.length > 0 && backends.every(({ type }) => type === 'local'))
    problems.warn('Node lists on the command line have no effect on a local backend.');
  const { extraArgs: _, ...kube } = request.kube ?? {};
  if (!has('kubernetes') && Object.values(kube).some((value) => value !== undefined))
    problems.warn('The --kube options have no effect without a kubernetes backend.');
  const taken = [
    ...(has('slurm') ? extraSallocArgs : []),
    ...(tasks.some(({ operator }) => operator.type === 'docker_run') ? extraDockerArgs : []),
    ...(has('kubernetes') ? extraSallocArgs.filter((option) => extraDockerArgs.includes(option)) : []),
  ];
  const idle = new Set([...extraSallocArgs, ...extraDockerArgs].filter((option) => !taken.includes(option)));
  const shown = withoutSecrets([...idle]);
  if (idle.size > 0) problems.warn(`These options have no effect, since no backend takes them: ${shown.join(' ')}`);
}
