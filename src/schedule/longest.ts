import { getOrCreate } from '../common/collections.ts';
import type { Graph } from '../plan/graph.ts';
import type { Stage } from '../plan/stages.ts';
import type { Attempt } from './types.ts';

/** The longest that an instance of each stage has been seen to take. */
export class Longest {
  private readonly seconds = new Map<Stage, number>();

  constructor(private readonly graph: Graph) {}

  of(stage: Stage): number | undefined {
    const scan = (): number =>
      [...stage.ledger.rows.values()].reduce(
        (most, { seconds }) =>
          this.graph.known(stage.of).reduce((longest, unit) => Math.max(longest, seconds.get(unit)), most),
        0,
      );
    return getOrCreate(this.seconds, stage, scan) || undefined;
  }

  succeeded({ unitTask, replica }: Attempt): void {
    const stage = this.graph.stageOf(unitTask);
    const known = this.seconds.get(stage);
    if (known !== undefined)
      this.seconds.set(stage, Math.max(known, stage.rows(replica).seconds.get(this.graph.unitOf(unitTask))));
  }
}
