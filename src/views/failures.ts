import { oneLine, printable } from '../common/wording.ts';
import { shortened, someOf } from '../common/words.ts';
import type { Cause, EndRecord, FailedLine, StartRecord, Verdict } from '../journal/records.ts';
import { describeCheck, type Findings } from '../journal/shortfalls.ts';
import type { Instance } from '../plan/graph.ts';
import type { Overview } from '../plan/overview.ts';
import { lastWordsOf } from '../probes/reasons.ts';
import { recordedSettings } from '../recipe/settings.ts';
import { instancesIn, lastStart, type View, verdictOf } from './view.ts';

const LOST_RECORD = 'its record was lost in a repair';

export interface FailureFields {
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
  const unitTasks = graph.stages.flatMap((stage) =>
    graph.unitTasksOf(stage).filter((unitTask) => stage.service || overview.causeOf(unitTask) === unitTask),
  );
  return instancesIn(overview, 'failed', unitTasks);
}

export function failureOf(view: View, instance: Instance, end = verdictOf(view, instance, 'endAt')): FailureFields {
  const { attempt, host, log } = lastStart(view, instance) ?? {};
  const { cause = 'unknown', message = LOST_RECORD, line } = end?.failure ?? {};
  return { cause, message: oneLine(message), line, exit_code: end?.exitCode, attempt, host, log };
}

/** `sflow.yaml:12: fit --all` */
export function describeLine(at: FailedLine | undefined): string | undefined {
  return at && oneLine(`${at.file}:${at.line}: ${at.command}`);
}

/** The end of what the latest attempt printed. */
export async function lastLines(view: View, instance: Instance, lines: number): Promise<string[]> {
  const start = lastStart(view, instance);
  const prefixed = recordedSettings(view.overview.graph.outline).prefixesLogs;
  return start ? (await lastWordsOf({ path: start.log, from: start.logFrom, prefixed }, lines)).map(printable) : [];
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

/** A failure in one line. An exit code says little, so its first reason or else the log's last line follows it. */
export async function summariseFailure(
  end: EndRecord | undefined,
  start: StartRecord | undefined,
  prefixed: boolean,
): Promise<string> {
  const { failure, reasons } = end ?? {};
  const log = start && failure?.cause === 'exit' && { path: start.log, from: start.logFrom, prefixed };
  const words = reasons?.[0]?.text ?? (log ? (await lastWordsOf(log, 1))[0] : undefined);
  const message = failure?.message ?? LOST_RECORD;
  return oneLine(shortened(words ? `${message}: ${words}` : message, 300));
}
