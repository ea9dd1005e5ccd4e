import { forEachConcurrently, range } from '../common/collections.ts';
import { statIfPresent } from '../common/files.ts';
import { Flag } from '../journal/ledger.ts';
import type { GenerationCause } from '../journal/records.ts';
import { coversFloor } from '../journal/shortfalls.ts';
import { type ForeignPath, ForeignPathsError, type Ownership, outermost } from '../products/ownership.ts';
import { globOf, matchesOf } from './globs.ts';
import { isTarget } from './goals.ts';
import type { UnitTask } from './graph.ts';
import type { Outputs } from './outputs.ts';
import type { Stage } from './stages.ts';
import type { Outdated } from './versions.ts';

/** `final`: a final product is among what has gone, so identities have changed. */
export type Finding = 'intact' | 'gone' | 'final';

/** A folder of more files than this is not walked for every reader, but for a fiftieth of the time at most. */
const LARGE_FOLDER = { files: 1000, rest: 50 };

/** Holds the journal's belief in products against the disk, and journals what has gone. */
export class Inspector {
  /** What it has found that is not ours, by path. Each counts as gone, since the attempt that it calls for moves it. */
  readonly foreign = new Map<string, ForeignPath>();
  /** A run that may not move a foreign path records nothing about it, and throws. */
  stopsAtForeign = false;
  private readonly trustedUntil = new Map<string, number>();

  constructor(
    private readonly outputs: Outputs,
    private readonly ownership: Ownership,
  ) {}

  /** Identities must be forgotten before they are asked for again. */
  renew(unitTask: UnitTask, cause: GenerationCause, detail?: string): void {
    const { identities, history } = this.outputs;
    const generation = identities.generationOf(unitTask) + 1;
    history.record({ t: 'generation', ...identities.graph.keyOf(unitTask), at: Date.now(), generation, cause, detail });
  }

  /** Looks at what finished targets left for the user. Gives the number of unit tasks that have lost a final product. */
  async checkTargets(): Promise<number> {
    const { identities } = this.outputs;
    const gone = new Map<UnitTask, string>();
    for (const stage of identities.graph.stages) {
      const products = isTarget(stage) ? stage.checked : [];
      await forEachConcurrently(products.length > 0 ? identities.graph.unitTasksOf(stage) : [], async (unitTask) => {
        for (const replica of this.finishedReplicas(unitTask)) {
          for (const product of products) {
            const loss =
              identities.isInPlace(unitTask, replica, product) && (await this.lossOf(unitTask, replica, product));
            if (loss && stage.products[product]?.life === 'final') gone.set(unitTask, loss);
            else if (loss) this.recordLoss(unitTask, replica, product, loss);
          }
        }
      });
    }
    for (const [unitTask, loss] of gone) this.renew(unitTask, 'final_gone', loss);
    return gone.size;
  }

  /** Gives the number of finished unit tasks that no longer meet their floors. One that is new is counted now. */
  async checkFloors(): Promise<number> {
    const { identities } = this.outputs;
    const { graph } = identities;
    const short = new Map<UnitTask, string>();
    for (const stage of graph.stages) {
      // A split that was cut under a larger count has more replicas than the recipe.
      const width = stage.replicas ? Math.max(stage.ledger.rows.size, stage.replicas.suffixes.length) : 1;
      for (const { name, min, warn } of stage.floors) {
        for (const replica of range(width)) {
          await this.countUncounted(stage, replica, name);
          const counts = stage.rows(replica).found(name);
          for (const unit of graph.active(stage.of)) {
            const found = counts.get(unit) - 1;
            if (found < 0 || found >= (warn ? Math.min(min, 1) : min)) continue;
            const unitTask = graph.unitTask(stage, unit);
            if (
              identities.isInstanceCurrent(unitTask, replica) &&
              !coversFloor(identities.waiverOf(unitTask, replica), name, found)
            )
              short.set(unitTask, `floor ${name} is now ${min}, and ${found} were counted`);
          }
        }
      }
    }
    for (const [unitTask, detail] of short) this.renew(unitTask, 'floor_raised', detail);
    return short.size;
  }

  /** Looks at products that are about to be read: each must be as its verdict stamped it. */
  async checkProducts(unitTask: UnitTask, products: readonly number[]): Promise<Finding> {
    const { identities } = this.outputs;
    const { graph } = identities;
    const stage = graph.stageOf(unitTask);
    let finding: Finding = 'intact';
    for (const replica of this.finishedReplicas(unitTask)) {
      for (const product of products) {
        const detail =
          identities.isInPlace(unitTask, replica, product) && (await this.lossOf(unitTask, replica, product));
        if (!identities.isInPlace(unitTask, replica, product) || detail === null) {
          finding = 'gone';
        } else if (detail && stage.products[product]?.life === 'final') {
          if (identities.isInstanceCurrent(unitTask, replica)) this.renew(unitTask, 'final_gone', detail);
          identities.forget();
          return 'final';
        } else if (detail) {
          this.recordLoss(unitTask, replica, product, detail);
          finding = 'gone';
        }
      }
    }
    return finding;
  }

  /** Notes what is foreign at the paths that an instance is to write: at all of them, or else at its final products. */
  async checkWay(unitTask: UnitTask, replica: number, isAll: boolean): Promise<void> {
    const { outputs } = this;
    const paths = isAll
      ? outputs.toClear(unitTask, replica)
      : outputs.products(unitTask, replica).filter(({ life }) => life === 'final');
    for (const output of this.isOpen(unitTask, replica) ? [] : outermost(paths)) {
      const finding = await this.ownership.examine(output);
      if (finding.is === 'foreign') this.foreign.set(output.path, { path: output.path, detail: finding.detail });
    }
  }

  /** Says whether identities have changed. */
  outdate(all: readonly Outdated[]): boolean {
    const { identities } = this.outputs;
    const { graph } = identities;
    let isRenewed = false;
    for (const { unitTask, source, canBeRestored } of all) {
      if (!identities.isCurrent(unitTask)) continue;
      const detail = `it stands on an earlier version of what ${graph.nameOf(source)} makes`;
      for (const replica of range(canBeRestored ? identities.widthOf(unitTask) : 0))
        for (const product of range(graph.stageOf(unitTask).products.length))
          if (identities.isInPlace(unitTask, replica, product)) this.recordLoss(unitTask, replica, product, detail);
      if (canBeRestored) continue;
      this.renew(unitTask, 'read_other_version', detail);
      identities.forget();
      isRenewed = true;
    }
    return isRenewed;
  }

  /** `null` if this run took it away or made it again while it was looked at. */
  private async lossOf(unitTask: UnitTask, replica: number, product: number): Promise<string | null | undefined> {
    const { graph } = this.outputs.identities;
    const { life, checkpoint } = graph.stageOf(unitTask).products[product] ?? {};
    // Only its own host could tell.
    if (life === 'local') return undefined;
    const output = this.outputs.product(unitTask, replica, product);
    const { rows, unit, name, path } = output;
    if (life === 'persistent' || rows.stampAt(name).get(unit) === 0) {
      const loss = (await statIfPresent(path))
        ? await this.lossByFloors(unitTask, replica, product)
        : `${path} is gone`;
      if (life === 'persistent' || loss) return loss;
    }
    const began = performance.now();
    if (this.trustedUntil.size > 0 && began < (this.trustedUntil.get(path) ?? 0)) return undefined;

    const startAt = rows.startAt.get(unit);
    const finding = await this.ownership.examine(output);
    if (rows.startAt.get(unit) !== startAt || rows.gone(name).get(unit) !== 0) return null;
    if (finding.is === 'intact') {
      if (finding.files > LARGE_FOLDER.files)
        this.trustedUntil.set(path, began + (performance.now() - began) * LARGE_FOLDER.rest);
      return undefined;
    }
    if (finding.is === 'absent' && checkpoint && this.ownership.stampFor(output) === null) return undefined;
    if (finding.is !== 'foreign') return finding.detail;
    const foreign = { path, detail: finding.detail };
    if (this.stopsAtForeign) throw new ForeignPathsError([foreign]);
    this.foreign.set(path, foreign);
    return `${path} ${finding.detail}`;
  }

  /** Without a stamp, only the floors say what a folder held. */
  private async lossByFloors(unitTask: UnitTask, replica: number, product: number): Promise<string | undefined> {
    const { places } = this.outputs;
    const stage = places.graph.stageOf(unitTask);
    for (const floor of places.taskOf(stage).completeness?.floors ?? []) {
      const counted = stage.rows(replica).found(floor.name).get(places.graph.unitOf(unitTask)) - 1;
      const glob = globOf(places, floor.glob, unitTask, replica);
      const found = glob.product === product && counted > 0 ? (await matchesOf(glob)).length : counted;
      if (found < counted) {
        const path = places.productPath(unitTask, replica, product);
        return `${path} holds ${found} of the ${counted} files counted for floor ${floor.name}`;
      }
    }
    return undefined;
  }

  /** A product that is gone cannot be counted. Its restore is held to the floor. */
  private async countUncounted(stage: Stage, replica: number, floor: string): Promise<void> {
    const { places, identities, history } = this.outputs;
    const { graph } = places;
    const [rows, text] = [
      stage.rows(replica),
      places.taskOf(stage).completeness?.floors.find(({ name }) => name === floor)?.glob,
    ];
    const counts = rows.found(floor);
    const unitTasks = graph
      .active(stage.of)
      .filter((unit) => counts.get(unit) === 0 && rows.successAt.get(unit) !== 0)
      .map((unit) => graph.unitTask(stage, unit))
      .filter((unitTask) => identities.isInstanceCurrent(unitTask, replica) && !this.isOpen(unitTask, replica));
    if (!text || unitTasks[0] === undefined) return;
    const { product } = globOf(places, text, unitTasks[0], replica);
    await forEachConcurrently(unitTasks, async (unitTask) => {
      if (product !== undefined && !identities.isInPlace(unitTask, replica, product)) return;
      const loss = product !== undefined && (await this.lossOf(unitTask, replica, product));
      if (loss) return;
      const found = (await matchesOf(globOf(places, text, unitTask, replica))).length;
      history.record({ t: 'counted', ...graph.keyOf(unitTask, replica), found: { [floor]: found } });
    });
  }

  private recordLoss(unitTask: UnitTask, replica: number, product: number, detail: string): void {
    const { key, name } = this.outputs.product(unitTask, replica, product);
    this.outputs.history.record({ t: 'lost', ...key, at: Date.now(), product: name, detail });
  }

  /** An attempt that is still open may have set its finals aside. */
  private finishedReplicas(unitTask: UnitTask): number[] {
    const { identities } = this.outputs;
    return range(identities.widthOf(unitTask)).filter(
      (replica) => identities.isInstanceCurrent(unitTask, replica) && !this.isOpen(unitTask, replica),
    );
  }

  private isOpen(unitTask: UnitTask, replica: number): boolean {
    const { graph } = this.outputs.identities;
    const isCleared = graph.stageOf(unitTask).rows(replica).has(graph.unitOf(unitTask), Flag.cleared);
    return isCleared && graph.state.open.has(graph.nameOf(unitTask, replica));
  }
}
