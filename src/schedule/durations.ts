import { getOrCreate } from '../common/collections.ts';
import type { Rows } from '../journal/ledger.ts';
import type { Instance } from '../plan/graph.ts';
import type { Stage } from '../plan/stages.ts';
import { MANY } from './fit.ts';

/** Over the slowest so far, for the next. */
const HEADROOM = { few: 1.25, many: 1.1 };

/** Seconds for each unit of weight. An instance that is no weighted chunk weighs 1. */
class Pace {
  slowest = 0;
  private seconds = 0;
  private weight = 0;
  private count = 0;

  get bound(): number {
    return this.slowest * HEADROOM[this.count < MANY ? 'few' : 'many'];
  }

  get mean(): number {
    return this.weight && this.seconds / this.weight;
  }

  add(seconds: number, weight: number): void {
    if (seconds <= 0 || weight <= 0) return;
    this.slowest = Math.max(this.slowest, seconds / weight);
    this.seconds += seconds;
    this.weight += weight;
    this.count++;
  }
}

/** How long instances take, going by the successes of this run and of earlier ones. Nothing if there has been none. */
export class Durations {
  private readonly paces = new Map<Stage, { readonly each: Pace; readonly byWeight: Pace }>();

  /** Its success is in the ledger. */
  succeeded(instance: Instance): void {
    const paces = this.paces.get(instance.stage);
    paces?.each.add(instance.cell('seconds'), 1);
    paces?.byWeight.add(instance.cell('seconds'), weightOf(instance));
  }

  meanOf(stage: Stage): number | undefined {
    return this.of(stage).each.mean || undefined;
  }

  longestOf(stage: Stage): number | undefined {
    return this.of(stage).each.slowest || undefined;
  }

  /** By its weight, or else its own last time, or else the task's mean. */
  expectedFor(instance: Instance): number | undefined {
    const { stage } = instance;
    const own = stage.replicas?.split ? weightOf(instance) * this.of(stage).byWeight.mean : instance.cell('seconds');
    return own || this.meanOf(stage);
  }

  /** What an instance is unlikely to exceed. */
  boundOf(stage: Stage): number | undefined {
    return this.of(stage).each.bound || undefined;
  }

  boundFor(instance: Instance): number | undefined {
    return weightOf(instance) * this.of(instance.stage).byWeight.bound || this.boundOf(instance.stage);
  }

  private of(stage: Stage): { each: Pace; byWeight: Pace } {
    return getOrCreate(this.paces, stage, () => {
      const [each, byWeight] = [new Pace(), new Pace()];
      for (const { seconds } of stage.ledger.rows.values()) for (const value of seconds.used) each.add(value, 1);
      for (const [unit, { weights = [] }] of stage.ledger.cuts) {
        // A chunk of an earlier cut has lost its identity.
        const secondsOf = ({ identity, seconds }: Rows): number => (identity.get(unit) ? seconds.get(unit) : 0);
        for (const [replica, weight] of weights.entries()) byWeight.add(secondsOf(stage.rows(replica)), weight);
      }
      return { each, byWeight };
    });
  }
}

/** 0 unless it is a chunk of a cut by weights. */
export function weightOf({ stage, unit, replica }: Instance): number {
  return (stage.replicas?.split && stage.ledger.cuts.get(unit)?.weights?.[replica]) || 0;
}
