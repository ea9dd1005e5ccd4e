import { commandLine } from '../common/shell.ts';
import { firstLines, isoTime, oneLine } from '../common/wording.ts';
import type { EndRecord } from '../journal/records.ts';
import { faultsOf, isWaivable, underFloors } from '../journal/shortfalls.ts';
import type { Instance } from '../plan/graph.ts';
import { type InstanceFields, named, type View, verdictOf } from './view.ts';

const MOST_LINES = 5;

export interface WaiverRow extends InstanceFields {
  readonly at: string;
  readonly reason: string;
  /** The floors and checks that its last verdict falls short of. */
  readonly shortfall: string;
}

/** The instance's waiver, while it is in force and its last verdict has need of it. */
export function waiverRowOf(view: View, instance: Instance): WaiverRow | undefined {
  const { identities } = view.overview.demand;
  const { unitTask, replica, stage } = instance;
  const waiver = identities.waiverOf(unitTask, replica);
  if (!waiver) return undefined;
  const verdict = verdictOf(view, instance, identities.isInstanceCurrent(unitTask, replica) ? 'successAt' : 'endAt');
  const faults = faultsOf({ ...verdict, ...underFloors(verdict ?? {}, stage.floors) });
  if (faults.length === 0 && !verdict?.failure) return undefined;
  const [reason, shortfall] = [oneLine(waiver.reason), oneLine(faults.join('; '))];
  return { ...named(instance), at: isoTime(waiver.at), reason, shortfall };
}

export function waiverRowsOf(view: View): WaiverRow[] {
  const { graph, demand } = view.overview;
  return graph.declared.flatMap((stage) =>
    [...stage.ledger.waivers.keys()]
      .filter((unit) => graph.isActive(stage.of, unit))
      .map((unit) => graph.unitTask(stage, unit))
      .flatMap((unitTask) => graph.instancesOf(unitTask, demand.identities))
      .flatMap((instance) => waiverRowOf(view, instance) ?? []),
  );
}

/** `psf[a]: floor models has 39 of 40 files; reason: one CCD has no stars` */
export function waiverLines(rows: readonly WaiverRow[], all = false): readonly string[] {
  const lines = rows.map(
    ({ instance, shortfall, reason }) => `${instance}: ${shortfall && `${shortfall}; `}reason: ${reason}`,
  );
  return all ? lines : firstLines(lines, MOST_LINES, '; see "spflow report --table waivers"');
}

/** The command that would let this failure stand, if there is one. */
export function waiveCommandFor(view: View, instance: Instance, failed: EndRecord | undefined): string | undefined {
  const waiver = view.overview.demand.identities.waiverOf(instance.unitTask, instance.replica);
  if (!failed || !isWaivable(failed) || faultsOf(failed, waiver).length === 0) return undefined;
  return commandLine(['spflow', 'waive', instance.name, '--reason', 'TEXT']);
}
