import { didYouMean } from '../common/nearest.ts';
import type { Problems } from './diagnostics.ts';
import type * as Format from './generated/format.ts';
import { compileLogPattern } from './python-regex.ts';
import type { Reader } from './reader.ts';
import { readResources } from './resources.ts';
import { textOf } from './text.ts';
import { positionOf, type Scalar } from './tree.ts';
import type { Monitor, MonitorScope, Recipe } from './types.ts';

const SCOPES: readonly MonitorScope[] = ['cpu', 'gpu', 'memory', 'disk', 'network'];
const LEAST_INTERVAL_MS = 100;
const DEFAULT_INTERVAL_MS = 5000;

export function readMonitor(spec: Format.Monitor, read: Reader): Monitor {
  const { scopes, resources = {}, report, window } = spec;
  const usual = read.integer(spec.interval, LEAST_INTERVAL_MS) ?? DEFAULT_INTERVAL_MS;
  const secondsOf = (scope?: Format.MonitorScope): number =>
    (read.integer(scope?.interval, LEAST_INTERVAL_MS) ?? usual) / 1000;
  const isOn = (scope?: Format.MonitorScope): boolean => scope !== undefined && read.boolean(scope.enabled) !== false;
  const script = isOn(scopes?.custom) ? scopes?.custom?.script.map(textOf) : undefined;
  for (const line of script ?? []) read.evaluate(line);
  const gpuFields = namesIn(scopes?.gpu?.fields, read, (field) =>
    read.parse(field, 'a field of nvidia-smi, such as memory.used', (text) => /^[\w.]+$/.exec(text)?.[0]),
  );
  const formats = namesIn(report?.format, read, (format) => read.choice(format, ['csv', 'svg', 'png'] as const));
  const { nodes, gpus } = readResources(resources, read);
  return {
    at: positionOf(spec),
    scopes: new Map(
      SCOPES.filter((name) => !scopes || isOn(scopes[name])).map((name) => [name, secondsOf(scopes?.[name])]),
    ),
    gpuFields: gpuFields.length > 0 ? gpuFields : undefined,
    custom: script && { script, interval: secondsOf(scopes?.custom) },
    resources: { nodes, gpus },
    usedByTasks: read.strings(resources.used_by_tasks),
    formats: read.boolean(report?.enabled) === false ? [] : report?.format ? formats : ['csv', 'svg'],
    window: window && {
      start: read.regex(window.start, compileLogPattern),
      end: read.regex(window.end, compileLogPattern),
    },
  };
}

/** A list of names, or one text with commas between them. */
function namesIn<T>(spec: Scalar | Scalar[] | undefined, read: Reader, convert: (name: Scalar) => T | undefined): T[] {
  const names = [spec ?? []]
    .flat()
    .flatMap((scalar) =>
      read.strings(scalar).flatMap((item) => item.split(',').map((text) => convert({ ...scalar, text }))),
    );
  return [...new Set(names.filter((name) => name !== undefined))];
}

export function checkWatchedTasks(recipe: Recipe, exists: (task: string) => boolean, problems: Problems): void {
  if (recipe.monitor?.window)
    problems.error('"window" reads the log of a task, so it belongs in a task\'s monitor.', recipe.monitor.at);
  for (const { monitor } of recipe.settings.prefixesLogs ? [] : recipe.tasks) {
    if (monitor?.window)
      problems.error('"window" needs the times of log lines, which a campaign does not record.', monitor.at);
  }
  for (const { monitor } of [recipe, ...recipe.tasks]) {
    for (const name of monitor?.usedByTasks.filter((task) => !exists(task)) ?? []) {
      const hint = didYouMean(
        name,
        recipe.tasks.map((task) => task.name),
      );
      problems.error(`"used_by_tasks" names "${name}", which is not an enabled task.${hint}`, monitor?.at);
    }
  }
}
