import { getOrCreate } from '../../common/collections.ts';
import { oneLine } from '../../common/wording.ts';
import { inNaturalOrder } from '../../common/words.ts';
import type { Reason, Verdict } from '../../journal/records.ts';
import { valuesReadBy } from '../../journal/shortfalls.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Stage } from '../../plan/stages.ts';
import { generalise } from '../../probes/reasons.ts';
import type { InstanceFields } from '../view.ts';

/** One floor, over the instances that succeeded. A failed one lost everything, which says nothing of the usual loss. */
export interface LossRow {
  readonly task: string;
  readonly floor: string;
  instances: number;
  short: number;
  expected: number;
  lost: number;
  loss_rate: number;
}

export interface PartRow extends Pick<LossRow, 'task' | 'floor' | 'instances' | 'lost' | 'loss_rate'> {
  readonly part: string;
  readonly units: readonly string[];
}

interface ShortfallRow extends InstanceFields {
  readonly state: 'warned' | 'failed';
  readonly floor: string;
  readonly found: number;
  readonly min: number;
  readonly missing: readonly string[];
}

export interface CheckRow extends InstanceFields {
  readonly state: 'warned' | 'failed';
  readonly check: string;
  readonly expression: string;
  /** `NAME = VALUE` for all that it read, and why it could not be evaluated. */
  readonly values: string;
}

/** Lines that differ only in numbers, paths and times, of which `reason` is the first. */
export interface ReasonRow {
  readonly task: string;
  readonly reason: string;
  failed: number;
  warned: number;
  lines: number;
  readonly parts: readonly string[];
  readonly units: readonly string[];
}

interface ReasonTally extends Omit<ReasonRow, 'parts' | 'units'> {
  readonly parts: Set<string>;
  readonly units: Set<string>;
}

/** A failure that no log explains has its verdict for a reason. */
export function reasonsOf({ failure, reasons = [] }: Verdict): Reason[] {
  const all = failure && reasons.length === 0 ? [{ text: failure.message, count: 0, parts: [] }] : reasons;
  return all.map((reason) => ({ ...reason, text: oneLine(reason.text) }));
}

/** The same for the reasons that share a row. */
export function reasonKey(task: string, text: string): string {
  return `${task} ${generalise(text)}`;
}

/** Adds up what the floors counted, which parts were missing, and what the logs gave as reasons. */
export class LossTotals {
  readonly shortfalls: ShortfallRow[] = [];
  readonly checks: CheckRow[] = [];
  private readonly floors = new Map<Stage, Map<string, LossRow>>();
  private readonly missing = new Map<LossRow, Map<string, string[]>>();
  private readonly reasons = new Map<string, ReasonTally>();

  /** Every success is counted, from the state and without reading its verdict. */
  countSuccess(instance: Instance): void {
    for (const floor of instance.stage.floors) {
      const [min, found] = [instance.minOf(floor), instance.found(floor.name)];
      if (found === undefined) continue;
      const row = this.rowOf(instance.stage, floor.name);
      row.instances++;
      row.expected += min;
      row.lost += Math.max(0, min - found);
      if (found < min) row.short++;
      row.loss_rate = row.lost / (row.expected || 1);
    }
  }

  addVerdict(stage: Stage, name: InstanceFields, { failure, floors = {}, checks = {}, reasons }: Verdict): void {
    const state = failure ? 'failed' : 'warned';
    for (const [check, outcome] of Object.entries(checks).filter(([, { met }]) => !met)) {
      const values = oneLine([valuesReadBy(outcome), outcome.error].filter(Boolean).join('; '));
      this.checks.push({ ...name, state, check, expression: oneLine(outcome.check ?? ''), values });
    }
    for (const floor of stage.floors) {
      const count = floors[floor.name];
      // A success is judged by today's floor, and a failure by the one that it failed.
      const min = failure || floor.varies ? (count?.min ?? 0) : floor.min;
      if (!count || count.found >= min) continue;
      const missing = (count.missing ?? []).map(oneLine);
      this.shortfalls.push({ ...name, state, floor: floor.name, found: count.found, min, missing });
      if (failure) continue;
      const parts = getOrCreate(this.missing, this.rowOf(stage, floor.name), () => new Map<string, string[]>());
      for (const part of missing) getOrCreate(parts, part, () => []).push(name.unit);
    }
    for (const { text, count, parts } of reasonsOf({ failure, reasons })) {
      const tally = getOrCreate(this.reasons, reasonKey(stage.name, text), () => ({
        task: stage.name,
        reason: text,
        failed: 0,
        warned: 0,
        lines: 0,
        parts: new Set<string>(),
        units: new Set<string>(),
      }));
      tally[state]++;
      tally.lines += count;
      if (name.unit) tally.units.add(name.unit);
      for (const part of parts) tally.parts.add(oneLine(part));
    }
  }

  lossRows(): LossRow[] {
    return [...this.floors.values()].flatMap((rows) => [...rows.values()]).filter(({ instances }) => instances > 0);
  }

  /** The part that is lost most often comes first. */
  partRows(): PartRow[] {
    const rows = [...this.missing].flatMap(([{ task, floor, instances }, parts]) =>
      [...parts].map(([part, all]) => {
        const [lost, units] = [all.length, [...new Set(all)].filter(Boolean)];
        return { task, floor, part, instances, lost, loss_rate: lost / instances, units };
      }),
    );
    return rows.sort((a, b) => b.lost - a.lost || inNaturalOrder(a.part, b.part));
  }

  reasonRows(): ReasonRow[] {
    return [...this.reasons.values()]
      .sort((a, b) => b.failed - a.failed || b.warned - a.warned)
      .map((tally) => ({ ...tally, parts: [...tally.parts].sort(inNaturalOrder), units: [...tally.units] }));
  }

  private rowOf(stage: Stage, floor: string): LossRow {
    const empty = (name: string): LossRow => ({
      task: stage.name,
      floor: name,
      instances: 0,
      short: 0,
      expected: 0,
      lost: 0,
      loss_rate: 0,
    });
    // All of a task's rows are made at once, so that they stand in the order of its floors.
    const rows = getOrCreate(this.floors, stage, () => new Map(stage.floors.map(({ name }) => [name, empty(name)])));
    return getOrCreate(rows, floor, () => empty(floor));
  }
}
