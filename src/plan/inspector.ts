import type { Stats } from 'node:fs';
import { forEachConcurrently, range } from '../common/collections.ts';
import { fold } from '../common/digest.ts';
import { statIfPresent } from '../common/files.ts';
import { Flag } from '../journal/ledger.ts';
import type { GenerationCause, Recorder, Sites } from '../journal/records.ts';
import { coversFloor } from '../journal/shortfalls.ts';
import { globOf, matchesOf } from './globs.ts';
import type { Node } from './graph.ts';
import type { Places } from './places.ts';
import type { Standing } from './standing.ts';

/** `final`: a final product is among what has gone, so identities have changed. */
export type Finding = 'intact' | 'gone' | 'final';

/** Holds the journal's belief in products against the disk, and journals what has gone. */
export class Inspector {
  constructor(
    private readonly places: Places,
    private readonly standing: Standing,
    private readonly recorder: Recorder,
  ) {}

  /** The standing must forget its identities before it is asked again. */
  renew(node: Node, cause: GenerationCause, detail?: string): void {
    const generation = this.standing.generationOf(node) + 1;
    this.recorder.record({
      t: 'generation',
      ...this.places.graph.keyOf(node),
      at: Date.now(),
      generation,
      cause,
      detail,
    });
  }

  /** Gives the number of finished nodes that have lost a final product. */
  async checkFinals(): Promise<number> {
    const { graph } = this.places;
    const gone = new Map<Node, string>();
    for (const stage of graph.stages) {
      const finals = range(stage.products.length).filter((product) => stage.products[product]!.life === 'final');
      await forEachConcurrently(finals.length > 0 ? graph.nodesOf(stage) : [], async (node) => {
        for (const replica of this.finishedReplicas(node)) {
          for (const product of finals) {
            const path = this.places.productPath(node, replica, product);
            const stats = await statIfPresent(path);
            // A folder needs a closer look, since a purge deletes files and leaves their folders.
            const loss =
              stats?.isFile() && this.hasMade(node, replica, product, stats)
                ? undefined
                : await this.lossOf(node, replica, product);
            if (loss) gone.set(node, loss);
          }
        }
      });
    }
    for (const [node, loss] of gone) this.renew(node, 'final_gone', loss);
    return gone.size;
  }

  /** Gives the number of finished nodes whose recorded counts no longer meet their floors. */
  checkFloors(): number {
    const { graph } = this.places;
    const short = new Map<Node, string>();
    for (const stage of graph.stages) {
      // A split that was cut under a larger count has more replicas than the recipe.
      const width = stage.replicas ? Math.max(stage.ledger.rows.size, stage.replicas.suffixes.length) : 1;
      for (const { name, min } of stage.floors.filter(({ warn }) => !warn)) {
        for (const replica of range(width)) {
          const counts = stage.rows(replica).found(name);
          for (const unit of graph.active(stage.of)) {
            const found = counts.get(unit) - 1;
            if (found < 0 || found >= min || !this.standing.isInstanceCurrent(graph.node(stage, unit), replica))
              continue;
            if (coversFloor(this.standing.waiverOf(graph.node(stage, unit), replica), name, found)) continue;
            short.set(graph.node(stage, unit), `floor ${name} is now ${min}, and ${found} were counted`);
          }
        }
      }
    }
    for (const [node, detail] of short) this.renew(node, 'floor_raised', detail);
    return short.size;
  }

  /** Looks at products that are about to be read: each must be there, with no fewer files than its verdict counted. */
  async checkProducts(node: Node, products: readonly number[]): Promise<Finding> {
    const { graph } = this.places;
    const stage = graph.stageOf(node);
    let finding: Finding = 'intact';
    for (const replica of this.finishedReplicas(node)) {
      for (const product of products) {
        const version = (): number => stage.rows(replica).startAt.get(graph.unitOf(node));
        const before = version();
        const detail = this.standing.isInPlace(node, replica, product) && (await this.lossOf(node, replica, product));
        // It may have been taken away or made again by this run while we looked.
        if (!this.standing.isInPlace(node, replica, product) || version() !== before) {
          finding = 'gone';
        } else if (detail && stage.products[product]!.life === 'final') {
          if (this.standing.isInstanceCurrent(node, replica)) this.renew(node, 'final_gone', detail);
          this.standing.forget();
          return 'final';
        } else if (detail) {
          this.recorder.record({
            t: 'lost',
            ...graph.keyOf(node, replica),
            at: Date.now(),
            product: stage.products[product]!.name,
            detail,
          });
          finding = 'gone';
        }
      }
    }
    return finding;
  }

  /** Final products that an instance would replace although the journal has never heard of them. */
  async foreignFinals(node: Node, replica: number): Promise<string[]> {
    const { graph } = this.places;
    const stage = graph.stageOf(node);

    const paths: string[] = [];
    for (const [product, { life }] of stage.products.entries()) {
      const path =
        life === 'final' && !this.isOpen(node, replica) ? this.places.productPath(node, replica, product) : undefined;
      const stats = path && (await statIfPresent(path));
      if (stats && !this.hasMade(node, replica, product, stats)) paths.push(path);
    }
    return paths;
  }

  /** Whether what is at a final product's path is this instance's own last work: made there, or moved there since. */
  hasMade(node: Node, replica: number, product: number, stats: Stats | undefined): boolean {
    const { graph } = this.places;
    const isSame =
      stats !== undefined && graph.stageOf(node).rows(replica).hasSite(graph.unitOf(node), likenessOf(stats));
    return isSame || this.places.isWhereMade(node, replica, product);
  }

  /** What a success records of its final products: where each is, and how to know it elsewhere. */
  async finalSites(node: Node, replica: number): Promise<Sites | undefined> {
    const { places } = this;
    const sites: Record<string, number> = {};
    for (const [product, { name, life }] of places.graph.stageOf(node).products.entries()) {
      if (life !== 'final') continue;
      const path = places.productPath(node, replica, product);
      const stats = await statIfPresent(path);
      sites[name] = places.siteOf(path);
      sites[`likeness ${name}`] = stats ? likenessOf(stats) : 0;
    }
    return Object.keys(sites).length > 0 ? sites : undefined;
  }

  private async lossOf(node: Node, replica: number, product: number): Promise<string | undefined> {
    const { places } = this;
    const stage = places.graph.stageOf(node);
    // Only its own host could tell.
    if (stage.products[product]!.life === 'local') return undefined;
    const path = places.productPath(node, replica, product);
    const stats = await statIfPresent(path);
    if (!stats) return `${path} is gone`;
    const { life, name } = stage.products[product]!;
    const wasFinal = stage.rows(replica).site(`likeness ${name}`).get(places.graph.unitOf(node)) !== 0;
    if (life === 'final' && wasFinal && !this.hasMade(node, replica, product, stats))
      return `${path} is not the file that it made`;
    if (life !== 'final' && life !== 'persistent' && places.isDisplaced(node, replica, product))
      return `it was made elsewhere than at ${path}`;
    for (const floor of places.taskOf(stage).completeness?.floors ?? []) {
      const counted = stage.rows(replica).found(floor.name).get(places.graph.unitOf(node)) - 1;
      const glob = globOf(places, floor.glob, node, replica);
      const found = glob.product === product && counted > 0 ? (await matchesOf(glob)).length : counted;
      if (found < counted) return `${path} holds ${found} of the ${counted} files counted for floor ${floor.name}`;
    }
    return undefined;
  }

  /** An attempt that is still open may have set its finals aside. */
  private finishedReplicas(node: Node): number[] {
    return range(this.standing.widthOf(node)).filter(
      (replica) => this.standing.isInstanceCurrent(node, replica) && !this.isOpen(node, replica),
    );
  }

  private isOpen(node: Node, replica: number): boolean {
    const { graph } = this.places;
    const isCleared = graph.stageOf(node).rows(replica).has(graph.unitOf(node), Flag.cleared);
    return isCleared && graph.state.open.has(graph.nameOf(node, replica));
  }
}

/** Survives `mv`, `cp -p` and `rsync -a`. */
function likenessOf(stats: Stats): number {
  return fold(Math.round(stats.mtimeMs), stats.isDirectory() ? 0 : stats.size) % 1e9 || 1;
}
