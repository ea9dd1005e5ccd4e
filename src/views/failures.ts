import { getOrCreate } from '../common/collections.ts';
import { counted, shortened, someOf } from '../common/words.ts';
import type { Cause, FailedLine, Verdict } from '../journal/records.ts';
import { describeCheck, type Findings } from '../journal/shortfalls.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Overview } from '../plan/overview.ts';
import { tailOf } from '../probes/reasons.ts';
import { recordedSettings } from '../recipe/settings.ts';
import { type Instance, lastStart, type View, verdictOf } from './view.ts';
import { oneLine, printable } from '../common/wording.ts';

/** What cannot run until a failed node succeeds. */
export interface Blocked {
  readonly instances: number;
  /** The ids of root units other than the node's own, by kind. */
  readonly units: Readonly<Record<string, readonly string[]>>;
  /** Tasks without `for_each`. */
  readonly tasks: readonly string[];
}

export interface Failure {
  readonly cause: Cause | 'unknown';
  readonly message: string;
  readonly line?: FailedLine;
  readonly exit_code?: number;
  readonly attempt?: number;
  readonly host?: string;
  readonly log?: string;
}

/** Upstream ones come first. */
export function failedInstances(overview: Overview): Instance[] {
  const { graph } = overview;
  return graph.stages
    .flatMap((stage) =>
      graph.unitTasksOf(stage).filter((unitTask) => stage.service || overview.causeOf(unitTask) === unitTask),
    )
    .flatMap((unitTask) =>
      overview.statesOf(unitTask).flatMap((state, replica) => (state === 'failed' ? [{ unitTask, replica }] : [])),
    );
}

export function failureOf(view: View, instance: Instance, end = verdictOf(view, instance, 'endAt')): Failure {
  const { attempt, host, log } = lastStart(view, instance) ?? {};
  const message = oneLine(end?.failure?.message ?? 'its record was lost in a repair');
  return {
    cause: end?.failure?.cause ?? 'unknown',
    message,
    line: end?.failure?.line,
    exit_code: end?.exitCode,
    attempt,
    host,
    log,
  };
}

/** `sflow.yaml:12: fit --all` */
export function describeLine(at: FailedLine | undefined): string | undefined {
  return at && oneLine(`${at.file}:${at.line}: ${at.command}`);
}

/** The end of what the latest attempt printed. */
export async function lastLines(view: View, instance: Instance, lines: number): Promise<string[]> {
  const start = lastStart(view, instance);
  const prefixed = recordedSettings(view.overview.graph.outline).prefixesLogs;
  return start ? (await tailOf({ path: start.log, from: start.logFrom, prefixed }, lines)).map(printable) : [];
}

export function blockedBy(overview: Overview, failed: UnitTask): Blocked {
  const { graph } = overview;
  const reached = new Set([failed]);
  const units = new Map<string, Set<string>>();
  const tasks: string[] = [];
  let instances = 0;
  for (const unitTask of reached) {
    const { of, name } = graph.stageOf(unitTask);
    if (unitTask !== failed) {
      instances += overview.statesOf(unitTask).filter((state) => state === 'blocked').length;
      if (of === graph.whole) {
        // Going on through it would cost the whole campaign for each failure.
        tasks.push(name);
        continue;
      }
      const isOwn = of === graph.stageOf(failed).of && graph.unitOf(unitTask) === graph.unitOf(failed);
      if (of.parent === graph.whole && !isOwn)
        getOrCreate(units, of.name, () => new Set()).add(graph.keyOf(unitTask).unit);
    }
    graph.findDependent(unitTask, (dependent, { from }) => {
      if (!from.allowFailed && overview.causeOf(dependent) !== undefined) reached.add(dependent);
      return false;
    });
  }
  return { instances, units: Object.fromEntries([...units].map(([kind, ids]) => [kind, [...ids].sort()])), tasks };
}

/** `12 instances, and with them tile 210.290, 210.291; task merge`, or nothing. */
export function describeBlocked({ instances, units, tasks }: Blocked): string {
  const names = [...Object.entries(units), ['task', tasks] as const]
    .filter(([, ids]) => ids.length > 0)
    .map(([kind, ids]) => `${kind} ${someOf(ids)}`);
  return instances > 0
    ? counted(instances, 'instance') + (names.length > 0 ? `, and with them ${names.join('; ')}` : '')
    : '';
}

/** One line for each floor that fell short, and each check that was not met. */
export function describeShortfalls({ floors = {}, checks = {} }: Findings): string[] {
  return [
    ...Object.entries(floors)
      .filter(([, { found, min }]) => found < min)
      .map(
        ([name, { found, min, missing = [] }]) =>
          `${name} ${found} of ${min}${missing.length > 0 ? ` (missing ${someOf(missing, 10)})` : ''}`,
      ),
    ...Object.entries(checks).flatMap(([name, outcome]) => (outcome.met ? [] : describeCheck(name, outcome))),
  ].map(oneLine);
}

export function describeReasons({ reasons = [] }: Pick<Verdict, 'reasons'>, most: number): string[] {
  return reasons.slice(0, most).map(({ text, count, parts }) => {
    const where = parts.length > 0 ? `${parts.length > 1 ? 'parts' : 'part'} ${someOf(parts)}` : `${count} times`;
    return oneLine(shortened(text, 160) + (parts.length > 0 || count > 1 ? ` (${where})` : ''));
  });
}
