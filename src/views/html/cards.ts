import { forEachConcurrently } from '../../common/collections.ts';
import { quote } from '../../common/shell.ts';
import { printable } from '../../common/wording.ts';
import type { Instance, UnitTask } from '../../plan/graph.ts';
import type { Overview } from '../../plan/overview.ts';
import { MAX_REASONS } from '../../probes/reasons.ts';
import { blockedBy } from '../blocked.ts';
import { describeReasons, describeShortfalls, failedInstances, failureOf, lastLines } from '../failures.ts';
import { type ReasonRow, reasonKey, reasonsOf } from '../report/losses.ts';
import { factorsOf, lastStart, named, type View, verdictOf } from '../view.ts';
import { waiveCommandFor, waiverRowOf } from '../waivers.ts';
import type { Redact } from './redaction.ts';
import type { CardData, PageData } from './types.ts';

const LINES = 12;

interface CardsRequest {
  readonly selection: readonly Instance[] | undefined;
  readonly warned: readonly Instance[];
  /** The rows that the page lists. */
  readonly reasons: readonly ReasonRow[];
  most(what: 'failures' | 'warnings'): number;
  readonly redact: Redact;
}

/** The failed instances, upstream ones first, and the warned ones. A selection brings the failures that block it. */
export async function cardsOf(
  view: View,
  { selection, warned, reasons, most, redact }: CardsRequest,
): Promise<Pick<PageData, 'failures' | 'blockers' | 'warnings' | 'scripts'>> {
  const { overview } = view;
  const chosen = selection && new Set(selection.map(({ name }) => name));
  const blocking = failuresAbove(overview, selection ?? []);
  const isChosen = ({ name }: Instance): boolean => chosen?.has(name) ?? true;
  const failed = failedInstances(overview).filter((one) => isChosen(one) || blocking.has(one.unitTask));
  const rows = new Map(reasons.map(({ task, reason }, at) => [reasonKey(task, reason), at]));
  const read = async (instances: readonly Instance[], state: CardData['state']): Promise<CardData[]> => {
    const cards: CardData[] = new Array(instances.length);
    await forEachConcurrently([...instances.entries()], async ([at, instance]) => {
      cards[at] = await cardOf(view, instance, state, rows, redact);
    });
    return cards;
  };
  const stages = new Set([...failed, ...warned].map(({ stage }) => stage));
  return {
    failures: await read(fairShare(failed, most('failures')), 'failed'),
    blockers: failed.filter((one) => !isChosen(one)).length,
    warnings: await read(fairShare(warned, most('warnings')), 'warned'),
    scripts: [...stages].map(({ name, facts: { script = '' } }) => [
      name,
      script
        .split('\n')
        .map((line) => redact(printable(line)))
        .join('\n'),
    ]),
  };
}

async function cardOf(
  view: View,
  instance: Instance,
  state: CardData['state'],
  rows: ReadonlyMap<string, number>,
  redact: Redact,
): Promise<CardData> {
  const { overview } = view;
  const verdict = verdictOf(view, instance, state === 'failed' ? 'endAt' : 'successAt');
  const card = {
    ...named(instance),
    state,
    unitTask: overview.graph.nameOf(instance.unitTask),
    factors: factorsOf(overview.graph, instance).map(({ kind, unit }) => `${kind.name}=${kind.units.keyOf(unit)}`),
    at: verdict?.at,
    shortfalls: describeShortfalls(verdict ?? {}).map(redact),
    reasons: describeReasons(verdict ?? {}, MAX_REASONS).map(redact),
    reasonRows: reasonsOf(verdict ?? {}).flatMap(({ text }) => rows.get(reasonKey(instance.stage.name, text)) ?? []),
    lines: (await lastLines(view, instance, LINES)).map(redact),
  };
  if (state === 'warned') {
    const { attempt, host, log } = lastStart(view, instance) ?? {};
    const waiver = waiverRowOf(view, instance);
    const message = waiver ? `waived: ${redact(waiver.reason)}` : 'succeeded with a warning';
    return { ...card, attempt, host, log, message };
  }
  const failure = failureOf(view, instance, verdict);
  return {
    ...card,
    ...failure,
    message: redact(failure.message),
    line: failure.line && { ...failure.line, command: redact(failure.line.command) },
    rerunWith: failure.log && `spflow shell ${quote(instance.name)} --rerun`,
    waiveWith: waiveCommandFor(view, instance, verdict),
    blocks: blockedBy(overview, instance.unitTask),
  };
}

/** Every failure that these wait for, however far upstream. */
function failuresAbove(overview: Overview, instances: readonly Instance[]): Set<UnitTask> {
  const isBlocked = (unitTask: UnitTask): boolean => (overview.causeOf(unitTask) ?? unitTask) !== unitTask;
  const blocked = new Set(instances.map(({ unitTask }) => unitTask).filter(isBlocked));
  const failed = new Set<UnitTask>();
  for (const unitTask of blocked) {
    overview.graph.forEachDependency(unitTask, (dependency) => {
      if (overview.causeOf(dependency) !== undefined) (isBlocked(dependency) ? blocked : failed).add(dependency);
    });
  }
  return failed;
}

/** The tasks take turns, so that one which failed everywhere does not crowd out the others. */
function fairShare(all: readonly Instance[], most: number): readonly Instance[] {
  if (all.length <= most) return all;
  const counts = new Map<Instance['stage'], number>();
  const turns = all.map((instance) => {
    const turn = counts.get(instance.stage) ?? 0;
    counts.set(instance.stage, turn + 1);
    return { instance, turn };
  });
  const kept = new Set(turns.toSorted((a, b) => a.turn - b.turn).slice(0, most));
  return turns.filter((entry) => kept.has(entry)).map(({ instance }) => instance);
}
