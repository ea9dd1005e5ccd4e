import { getOrCreate, sum } from '../../common/collections.ts';
import { isoTime, oneLine } from '../../common/wording.ts';
import { counted } from '../../common/words.ts';
import { type AllocationRecord, phaseOf } from '../../journal/records.ts';
import type { State } from '../../journal/state.ts';
import type { Instance, UnitTask } from '../../plan/graph.ts';
import { isAtOrBelow, type Kind } from '../../plan/kinds.ts';
import type { Counts, Overview } from '../../plan/overview.ts';
import type { Stage } from '../../plan/stages.ts';
import { recordedSettings } from '../../recipe/settings.ts';
import { type CountsByTask, totalOf } from '../counts.ts';
import { failedInstances, summariseFailure } from '../failures.ts';
import { lastStart, type View, verdictOf } from '../view.ts';
import { Pace } from './pace.ts';

const LATEST_FAILURES = 3;

/** All that the live views show of a run. It is counted when the run changes; only `pace` depends on the clock. */
export interface Tally {
  readonly counts: CountsByTask;
  readonly total: Counts;
  /** The tasks that will gain instances as units are listed. */
  readonly growing: ReadonlySet<string>;
  /** `began` and `pace` are there while a driver is at work. */
  readonly began?: number;
  readonly pace?: Pace;
  readonly temporaryBytes: number;
  readonly diskBudget?: number;
  readonly waits: readonly string[];
  /** The newest first. */
  readonly failures: readonly LatestFailure[];
}

interface LatestFailure {
  readonly instance: string;
  readonly at: string | undefined;
  readonly message: string;
}

/** Only the driver `inside` a run knows which instances `--only` and `--until` have chosen. `none`: no run is live. */
export async function tallyOf(
  view: View,
  seenFrom: 'inside' | 'outside' | 'none',
  temporaryBytes: number,
  before: Tally | undefined,
): Promise<Tally> {
  const { overview } = view;
  const { graph } = overview;
  const { run } = graph.state;
  const counts = overview.counts();
  const total = totalOf(counts);
  const listing = kindsBeingListed(overview);
  const growing = new Set(
    graph.stages.flatMap(({ name, of }) => (listing.some((kind) => isAtOrBelow(of, kind)) ? name : [])),
  );
  const isLive = seenFrom !== 'none' && run !== undefined;
  const toStart = (stage: Stage): number => (run?.partial ? chosenOf(overview, stage) : counts[stage.name]!.pending);
  const isKnown = seenFrom === 'inside' || !run?.partial;
  const failed = total.failed > 0 ? latestFailed(overview).slice(0, LATEST_FAILURES) : [];
  return {
    counts,
    total,
    growing,
    temporaryBytes,
    diskBudget: graph.outline.diskBudget,
    waits: isLive ? waitsOf(graph.state) : [],
    ...(isLive && { began: run.at, pace: new Pace(view, isKnown ? toStart : undefined, growing.size > 0) }),
    // Last, since a run goes on while logs are read.
    failures: await Promise.all(failed.map((instance) => latestFailureOf(view, instance, before))),
  };
}

async function latestFailureOf(view: View, failed: Instance, before: Tally | undefined): Promise<LatestFailure> {
  const { prefixesLogs } = recordedSettings(view.overview.graph.outline);
  const instance = failed.name;
  const end = verdictOf(view, failed, 'endAt');
  const at = end && isoTime(end.at);
  const known = before?.failures.find((failure) => failure.instance === instance && failure.at === at);
  return known ?? { instance, at, message: await summariseFailure(end, lastStart(view, failed), prefixesLogs) };
}

export function latestFailed(overview: Overview): Instance[] {
  return failedInstances(overview).sort((a, b) => b.cell('endAt') - a.cell('endAt'));
}

/** What keeps allocations and batch jobs from starting: a line for each reason. */
export function waitsOf({ allocations }: State): string[] {
  const waiting = new Map<string, AllocationRecord[]>();
  for (const record of allocations.values()) {
    const note = record.note ?? (record.job ? 'pending' : 'being submitted');
    if (phaseOf(record) !== 'running') getOrCreate(waiting, note, () => []).push(record);
  }
  return [...waiting].map(([note, [first, ...others]]) => {
    // An allocation's note is a whole sentence, which names its subject.
    if (first?.note && !first.runner) return oneLine(note);
    const who = first?.job && others.length === 0 ? `job ${first.job}` : counted(others.length + 1, 'job');
    return oneLine(`${who}: ${note}`);
  });
}

function chosenOf(overview: Overview, stage: Stage): number {
  const wanted = overview.graph.unitTasksOf(stage).filter((unitTask) => overview.demand.isWanted(unitTask));
  return sum(wanted.map((unitTask) => overview.statesOf(unitTask).filter((state) => state === 'pending').length));
}

/** Those whose lists this run has yet to complete. */
export function kindsBeingListed(overview: Overview): Kind[] {
  const { graph, demand } = overview;
  const isDue = (unitTask: UnitTask): boolean => demand.isWanted(unitTask) && !overview.causeOf(unitTask);
  return graph.kinds.filter(({ lister }) => lister && graph.unitTasksOf(lister).some(isDue));
}
