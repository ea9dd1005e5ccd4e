import { forEachConcurrently, range } from '../common/collections.ts';
import { statIfPresent } from '../common/files.ts';
import { Flag } from '../journal/ledger.ts';
import type { GenerationCause } from '../journal/records.ts';
import { coversFloor } from '../journal/shortfalls.ts';
import { type ForeignPath, ForeignPathsError, type Ownership, outermost } from '../products/ownership.ts';
import { globOf, matchesOf } from './globs.ts';
import { checkedProductsOf } from './goals.ts';
import type { Node } from './graph.ts';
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

  /** The standing must forget its identities before it is asked again. */
  renew(node: Node, cause: GenerationCause, detail?: string): void {
    const { standing, history } = this.outputs;
    const generation = standing.generationOf(node) + 1;
    history.record({ t: 'generation', ...standing.graph.keyOf(node), at: Date.now(), generation, cause, detail });
  }

  /** Looks at what finished targets left for the user. Gives the number of nodes that have lost a final product. */
  async checkTargets(): Promise<number> {
    const { standing } = this.outputs;
    const gone = new Map<Node, string>();
    for (const stage of standing.graph.stages) {
      const products = checkedProductsOf(stage);
      await forEachConcurrently(products.length > 0 ? standing.graph.nodesOf(stage) : [], async (node) => {
        for (const replica of this.finishedReplicas(node)) {
          for (const product of products) {
            const loss = standing.isInPlace(node, replica, product) && (await this.lossOf(node, replica, product));
            if (loss && stage.products[product]?.life === 'final') gone.set(node, loss);
            else if (loss) this.recordLoss(node, replica, product, loss);
          }
        }
      });
    }
    for (const [node, loss] of gone) this.renew(node, 'final_gone', loss);
    return gone.size;
  }

  /** Gives the number of finished nodes that no longer meet their floors. One that is new is counted now. */
  async checkFloors(): Promise<number> {
    const { standing } = this.outputs;
    const { graph } = standing;
    const short = new Map<Node, string>();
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
            const node = graph.node(stage, unit);
            if (
              standing.isInstanceCurrent(node, replica) &&
              !coversFloor(standing.waiverOf(node, replica), name, found)
            )
              short.set(node, `floor ${name} is now ${min}, and ${found} were counted`);
          }
        }
      }
    }
    for (const [node, detail] of short) this.renew(node, 'floor_raised', detail);
    return short.size;
  }

  /** Looks at products that are about to be read: each must be as its verdict stamped it. */
  async checkProducts(node: Node, products: readonly number[]): Promise<Finding> {
    const { standing } = this.outputs;
    const { graph } = standing;
    const stage = graph.stageOf(node);
    let finding: Finding = 'intact';
    for (const replica of this.finishedReplicas(node)) {
      for (const product of products) {
        const detail = standing.isInPlace(node, replica, product) && (await this.lossOf(node, replica, product));
        if (!standing.isInPlace(node, replica, product) || detail === null) {
          finding = 'gone';
        } else if (detail && stage.products[product]?.life === 'final') {
          if (standing.isInstanceCurrent(node, replica)) this.renew(node, 'final_gone', detail);
          standing.forget();
          return 'final';
        } else if (detail) {
          this.recordLoss(node, replica, product, detail);
          finding = 'gone';
        }
      }
    }
    return finding;
  }

  /** Notes what is foreign at the paths that an instance is to write: at all of them, or else at its final products. */
  async checkWay(node: Node, replica: number, isAll: boolean): Promise<void> {
    const { outputs } = this;
    const paths = isAll
      ? outputs.toClear(node, replica)
      : outputs.products(node, replica).filter(({ life }) => life === 'final');
    for (const output of this.isOpen(node, replica) ? [] : outermost(paths)) {
      const finding = await this.ownership.examine(output);
      if (finding.is === 'foreign') this.foreign.set(output.path, { path: output.path, detail: finding.detail });
    }
  }

  /** Says whether identities have changed. */
  outdate(all: readonly Outdated[]): boolean {
    const { standing } = this.outputs;
    const { graph } = standing;
    let isRenewed = false;
    for (const { node, source, canBeRestored } of all) {
      if (!standing.isCurrent(node)) continue;
      const detail = `it stands on an earlier version of what ${graph.nameOf(source)} makes`;
      for (const replica of range(canBeRestored ? standing.widthOf(node) : 0))
        for (const product of range(graph.stageOf(node).products.length))
          if (standing.isInPlace(node, replica, product)) this.recordLoss(node, replica, product, detail);
      if (canBeRestored) continue;
      this.renew(node, 'read_other_version', detail);
      standing.forget();
      isRenewed = true;
    }
    return isRenewed;
  }

  /** `null` if this run took it away or made it again while it was looked at. */
  private async lossOf(node: Node, replica: number, product: number): Promise<string | null | undefined> {
    const { graph } = this.outputs.standing;
    const { life, checkpoint } = graph.stageOf(node).products[product] ?? {};
    // Only its own host could tell.
    if (life === 'local') return undefined;
    const output = this.outputs.product(node, replica, product);
    const { rows, unit, name, path } = output;
    if (life === 'persistent' || rows.stampAt(name).get(unit) === 0) {
      const loss = (await statIfPresent(path)) ? await this.lossByFloors(node, replica, product) : `${path} is gone`;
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
  private async lossByFloors(node: Node, replica: number, product: number): Promise<string | undefined> {
    const { places } = this.outputs;
    const stage = places.graph.stageOf(node);
    for (const floor of places.taskOf(stage).completeness?.floors ?? []) {
      const counted = stage.rows(replica).found(floor.name).get(places.graph.unitOf(node)) - 1;
      const glob = globOf(places, floor.glob, node, replica);
      const found = glob.product === product && counted > 0 ? (await matchesOf(glob)).length : counted;
      if (found < counted) {
        const path = places.productPath(node, replica, product);
        return `${path} holds ${found} of the ${counted} files counted for floor ${floor.name}`;
      }
    }
    return undefined;
  }

  /** A product that is gone cannot be counted. Its restore is held to the floor. */
  private async countUncounted(stage: Stage, replica: number, floor: string): Promise<void> {
    const { places, standing, history } = this.outputs;
    const { graph } = places;
    const [rows, text] = [
      stage.rows(replica),
      places.taskOf(stage).completeness?.floors.find(({ name }) => name === floor)?.glob,
    ];
    const counts = rows.found(floor);
    const nodes = graph
      .active(stage.of)
      .filter((unit) => counts.get(unit) === 0 && rows.successAt.get(unit) !== 0)
      .map((unit) => graph.node(stage, unit))
      .filter((node) => standing.isInstanceCurrent(node, replica) && !this.isOpen(node, replica));
    if (!text || nodes[0] === undefined) return;
    const { product } = globOf(places, text, nodes[0], replica);
    await forEachConcurrently(nodes, async (node) => {
      if (product !== undefined && !standing.isInPlace(node, replica, product)) return;
      const loss = product !== undefined && (await this.lossOf(node, replica, product));
      if (loss) return;
      const found = (await matchesOf(globOf(places, text, node, replica))).length;
      history.record({ t: 'counted', ...graph.keyOf(node, replica), found: { [floor]: found } });
    });
  }

  private recordLoss(node: Node, replica: number, product: number, detail: string): void {
    const { key, name } = this.outputs.product(node, replica, product);
    this.outputs.history.record({ t: 'lost', ...key, at: Date.now(), product: name, detail });
  }

  /** An attempt that is still open may have set its finals aside. */
  private finishedReplicas(node: Node): number[] {
    const { standing } = this.outputs;
    return range(standing.widthOf(node)).filter(
      (replica) => standing.isInstanceCurrent(node, replica) && !this.isOpen(node, replica),
    );
  }

  private isOpen(node: Node, replica: number): boolean {
    const { graph } = this.outputs.standing;
    const isCleared = graph.stageOf(node).rows(replica).has(graph.unitOf(node), Flag.cleared);
    return isCleared && graph.state.open.has(graph.nameOf(node, replica));
  }
}
