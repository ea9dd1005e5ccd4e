import { forEachConcurrently } from '../../common/collections.ts';
import type { Instance } from '../../plan/graph.ts';
import { blockedBy } from '../blocked.ts';
import { describeReasons, describeShortfalls, failedInstances, failureOf, lastLines } from '../failures.ts';
import { named, type View, verdictOf } from '../view.ts';
import { waiveCommandFor } from '../waivers.ts';
import type { Redact } from './redaction.ts';
import type { FailureData } from './types.ts';

const LINES = 12;
const REASONS = 5;

/** Upstream ones come first. `chosen` holds the names of a selection. */
export async function failuresOf(
  view: View,
  chosen: ReadonlySet<string> | undefined,
  most: number,
  redact: Redact,
): Promise<FailureData[]> {
  const { overview } = view;
  const failed = failedInstances(overview).filter(({ name }) => chosen?.has(name) ?? true);
  const shown = fairShare(failed, most);
  const failures: FailureData[] = new Array(shown.length);
  await forEachConcurrently([...shown.entries()], async ([index, instance]) => {
    const verdict = verdictOf(view, instance, 'endAt');
    const failure = failureOf(view, instance, verdict);
    failures[index] = {
      ...named(instance),
      ...failure,
      message: redact(failure.message),
      line: failure.line && { ...failure.line, command: redact(failure.line.command) },
      at: verdict?.at,
      shortfalls: describeShortfalls(verdict ?? {}).map(redact),
      waiveWith: waiveCommandFor(view, instance, verdict),
      reasons: describeReasons(verdict ?? {}, REASONS).map(redact),
      lines: (await lastLines(view, instance, LINES)).map(redact),
      blocks: blockedBy(overview, instance.unitTask),
    };
  });
  return failures;
}

/** The tasks take turns, so that one which failed everywhere does not crowd out the others. */
function fairShare(failed: readonly Instance[], most: number): readonly Instance[] {
  if (failed.length <= most) return failed;
  let turn = 0;
  const turns = failed.map((instance, at) => {
    turn = instance.stage === failed[at - 1]?.stage ? turn + 1 : 0;
    return { instance, turn };
  });
  const kept = new Set(turns.toSorted((a, b) => a.turn - b.turn).slice(0, most));
  return turns.filter((entry) => kept.has(entry)).map(({ instance }) => instance);
}
