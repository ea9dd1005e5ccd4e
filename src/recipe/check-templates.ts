import { normalize } from 'node:path';
import { didYouMean } from '../common/nearest.ts';
import { toText } from '../expression/index.ts';
import { warnOfBareLists } from './bare-lists.ts';
import { parseCoordinate } from './campaign.ts';
import { type Context, contextOf } from './contexts.ts';
import type { Problems } from './diagnostics.ts';
import { LaunchContexts } from './launch-contexts.ts';
import type { LinkedTask } from './links.ts';
import { isOneExpression } from './products.ts';
import { reachedBy } from './reach.ts';
import { parseBoolean, type Reader } from './reader.ts';
import { exposedData, spell } from './references.ts';
import type { Product, Recipe, Task, Text, UnitKind } from './types.ts';
import { upstreamReadsIn } from './upstream-reads.ts';

type ReaderFor = (context: Context, task?: Task) => Reader;

/** Checks every template that is evaluated at launch, and evaluates those that read nothing from a launch. */
export function checkTemplates(
  recipe: Recipe,
  tasks: readonly LinkedTask[],
  disabled: ReadonlySet<string>,
  readerFor: ReaderFor,
): void {
  const { kinds } = recipe;
  const names = recipe.tasks.map(({ name }) => name);
  const tables = new Set(
    kinds.filter((kind) => mayBeTable(kind, readerFor(contextOf(recipe, undefined, { parent: {} })))),
  );
  const contexts = new LaunchContexts(recipe, disabled, (kind) => tables.has(kind));

  for (const kind of kinds) {
    const read = readerFor(contexts.ofFile(kind));
    readPath(kind.dir, readerFor(contexts.ofDir(kind)));
    for (const text of kind.position ?? []) checkCoordinate(text, readerFor(contexts.ofPosition(kind)));
    if ('glob' in kind.source) readPath(kind.source.glob, read);
    if (!('file' in kind.source)) continue;
    readPath(kind.source.file, read);
    if ((kind.idColumns.length > 0 || kind.refs) && !tables.has(kind))
      read.problems.error(`"${kind.refs ? 'refs' : 'id_column'}" needs a .csv or .tsv file.`, kind.source.file.at);
  }

  checkWatchedTasks(recipe, (name) => contexts.isTaskOrReplica(name), readerFor(contextOf(recipe)).problems);

  for (const task of tasks) {
    const { launch, uploads, split, weights, settings, floors: mins, paths, checks, requirements } = contexts.of(task);
    const read = readerFor(launch, task);
    for (const line of [...task.setup, ...task.script]) {
      checkShellLine(line, launch, read);
      warnOfBareLists(recipe, task, line, read.problems);
    }
    for (const line of task.onAdopt) checkShellLine(line, checks, readerFor(checks, task));
    for (const value of task.env.values()) read.evaluate(value);
    task.operator.read(read);
    for (const { check } of [...task.readiness, ...task.failure].map((probe) => probe.read(read))) {
      if (check.type !== 'log_watch' || !check.logger || contexts.isTaskOrReplica(check.logger)) continue;
      const hint = didYouMean(check.logger, names);
      read.problems.error(
        `There is no task "${check.logger}" whose log could be watched.${hint}`,
        loggerAt(task, check.logger),
      );
    }
    for (const { from, to } of task.uploads)
      for (const text of [from, to]) if (text) readerFor(uploads, task).check(text);
    readerFor(split, task).integer(task.spec.replicas?.split, task.replicas?.allowEmpty ? 0 : 1);
    if (task.replicas?.weights) readPath(task.replicas.weights, readerFor(weights, task));
    checkSettings(task, recipe, readerFor(settings, task));
    for (const { ownMin } of task.completeness?.floors ?? []) ownMin?.read(readerFor(mins, task));

    const readPaths = readerFor(paths, task);
    for (const input of task.inputs) readPath(input, readPaths);
    for (const product of task.products) checkProduct(product, task, recipe, readPaths);
    const { floors = [], reasons, manifest } = task.completeness ?? {};
    for (const { check } of task.completeness?.require ?? []) {
      const readsResult = check.references.some(({ path }) => path[0] === 'result');
      readerFor(requirements, task)[readsResult ? 'check' : 'evaluate'](check);
    }
    const resultFile = task.result && 'file' in task.result ? task.result.file : undefined;
    for (const path of [...floors.map(({ glob }) => glob), ...(reasons?.logs ?? []), manifest, resultFile]) {
      if (path) readPath(path, readerFor(checks, task));
    }
  }
}

function checkSettings(task: Task, recipe: Recipe, read: Reader): void {
  const { when, request, replicas, group } = task;
  if (when && !isOneExpression(when.source) && parseBoolean(when.source) === undefined)
    read.problems.error('"when" is one whole expression, as in when: ${{ unit.sex == \'m\' }}.', when.at);
  else if (when) read.evaluate(when);
  request?.read(read);
  for (const text of [...(when ? [when] : []), ...(request?.texts ?? [])]) {
    const swept = [...reachedBy([text], recipe, task).variables].find(({ name }) => replicas?.sweep(0).has(name));
    if (swept)
      read.problems.error(
        `This is the same for all replicas, so it cannot read the swept ${swept.name}. Use a kind with "grid".`,
        text.at,
      );
  }
  const isMember = (name: string): boolean =>
    recipe.tasks.some((other) => other.name === name && other.group === group);
  for (const text of (group && request?.texts) || []) {
    for (const { task: member, reference } of upstreamReadsIn(text.references, task, isMember))
      read.problems.error(
        `Group "${group}" gets its node before "${member}" has run, so a request cannot read that task.`,
        text.locate(reference.offset),
      );
  }
}

function checkShellLine(line: Text, { shape }: Context, read: Reader): void {
  read.evaluate(line);
  for (const { path, offset } of exposedData(line, shape)) {
    const message = `${spell(path)} holds text from a list or a log, which the script would run as code. Pass it through "env", or add "| quote", or "| args" for a list.`;
    read.problems.error(message, line.locate(offset));
  }
}

function loggerAt({ spec, at }: LinkedTask, logger: string): Task['at'] {
  const probes = [spec.probes?.readiness ?? [], spec.probes?.failure ?? []].flat();
  return probes.map(({ log_watch }) => log_watch?.logger).find((scalar) => scalar?.text === logger)?.at ?? at;
}

function mayBeTable({ source }: UnitKind, read: Reader): boolean {
  if (!('file' in source)) return 'glob' in source;
  return /\.[ct]sv$|\}\}$/i.test(toText(read.evaluate(source.file) ?? source.file.source).trim());
}

/** The path, if it is the same for every instance. */
function readPath(text: Text, read: Reader): string | undefined {
  const value = read.evaluate(text);
  const path = value === undefined ? undefined : toText(value);
  return path?.trim() === '' ? read.problems.error('This path is empty.', text.at) : path;
}

function checkCoordinate(text: Text, read: Reader): void {
  const value = read.evaluate(text);
  if (value === undefined || parseCoordinate(toText(value)) !== undefined) return;
  const hint = text.constant ? ' An expression goes inside ${{ }}.' : '';
  read.problems.error(`A position is two numbers, and this is "${toText(value)}".${hint}`, text.at);
}

function checkProduct(product: Product, task: Task, recipe: Recipe, read: Reader): void {
  const path = readPath(product.path, read);
  if (product.life === 'persistent') return;
  if (path !== undefined && /^(\/|\.\/?|(\.\.\/?)+)$/.test(normalize(path))) {
    read.problems.error(
      `A product is cleared before each attempt, so it cannot be "${path}", which holds the folder its task runs in.`,
      product.path.at,
    );
  }
  if (!task.replicas || task.replicas.suffixes.length < 2) return;
  const { variables, references } = reachedBy([product.path], recipe, task);
  const sweep = task.replicas.sweep(0);
  const varies =
    references.some(({ path: [root] }) => root === 'replica') || [...variables].some(({ name }) => sweep.has(name));
  if (!varies) {
    const message = `Every replica would clear and write this one path. Put \${{ replica.number }} in it, or make the product persistent.`;
    read.problems.error(message, product.path.at);
  }
}

function checkWatchedTasks(recipe: Recipe, exists: (task: string) => boolean, problems: Problems): void {
  const names = recipe.tasks.map(({ name }) => name);
  if (recipe.monitor?.window)
    problems.error('"window" reads the log of a task, so it belongs in a task\'s monitor.', recipe.monitor.at);
  for (const { monitor } of recipe.settings.prefixesLogs ? [] : recipe.tasks) {
    if (monitor?.window)
      problems.error('"window" needs the times of log lines, which a campaign does not record.', monitor.at);
  }
  for (const { monitor } of [recipe, ...recipe.tasks]) {
    for (const name of monitor?.usedByTasks.filter((task) => !exists(task)) ?? []) {
      const hint = didYouMean(name, names);
      problems.error(`"used_by_tasks" names "${name}", which is not an enabled task.${hint}`, monitor?.at);
    }
  }
}
