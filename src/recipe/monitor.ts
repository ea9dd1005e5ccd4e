import type * as Format from './generated/format.ts';
import { compileLogPattern } from './python-regex.ts';
import type { Reader } from './reader.ts';
import { readResources } from './resources.ts';
import { textOf } from './text.ts';
import { positionOf, type Scalar } from './tree.ts';

const SCOPES = ['cpu', 'gpu', 'memory', 'disk', 'network'] as const;
export type MonitorScope = (typeof SCOPES)[number];
const FORMATS = ['csv', 'svg', 'png'] as const;
const LEAST_INTERVAL_MS = 100;
const DEFAULT_INTERVAL_MS = 5000;

export type Monitor = ReturnType<typeof readMonitor>;

export function readMonitor(spec: Format.Monitor, read: Reader) {
  const { scopes, resources = {}, report, window } = spec;
  const usual = read.integer(spec.interval, LEAST_INTERVAL_MS) ?? DEFAULT_INTERVAL_MS;
  const secondsOf = (scope?: Format.MonitorScope): number =>
    (read.integer(scope?.interval, LEAST_INTERVAL_MS) ?? usual) / 1000;
  const isOn = (scope?: Format.MonitorScope): boolean => scope !== undefined && read.boolean(scope.enabled) !== false;
  const script = isOn(scopes?.custom) ? scopes?.custom?.script.map(textOf) : undefined;
  for (const line of script ?? []) read.evaluate(line);
  const gpuFields = namesIn(scopes?.gpu?.fields, read, (field) =>
    read.matching(field, 'a field of nvidia-smi, such as memory.used', /^[\w.]+$/),
  );
  const formats: (typeof FORMATS)[number][] = report?.format
    ? namesIn(report.format, read, (format) => read.choice(format, FORMATS))
    : ['csv', 'svg'];
  const { nodes, gpus } = readResources(resources, read);
  return {
    at: positionOf(spec),
    /** The built-in scopes that are on, each with the seconds between its samples. */
    scopes: new Map(
      SCOPES.filter((name) => !scopes || isOn(scopes[name])).map((name) => [name, secondsOf(scopes?.[name])]),
    ),
    /** What to ask nvidia-smi for, in place of the usual fields. */
    gpuFields: gpuFields.length > 0 ? gpuFields : undefined,
    /** Its lines read the recipe's own contexts, and nothing of a launch. */
    custom: script && { script, interval: secondsOf(scopes?.custom) },
    resources: { nodes, gpus },
    /** Enabled tasks, or replicas of them, whose nodes and GPUs are watched in place of the monitor's own. */
    usedByTasks: read.strings(resources.used_by_tasks),
    /** Empty when the detailed report is off. */
    formats: read.boolean(report?.enabled) === false ? [] : formats,
    /** Lines of the task's log between which to report. */
    window: window && {
      start: readMarker(window.start, 'first', read),
      end: readMarker(window.end, 'last', read),
    },
  };
}

function readMarker(spec: Format.LogMarker | undefined, usual: 'first' | 'last', read: Reader) {
  if (!spec) return undefined;
  const patterns = [spec.pattern].flat().flatMap((pattern) => read.regex(pattern, compileLogPattern) ?? []);
  return { patterns, select: spec.select?.text ?? usual };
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
