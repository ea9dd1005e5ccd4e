import { getOrCreate, sum } from '../common/collections.ts';
import type { Graph } from '../plan/graph.ts';
import { isAtOrBelow, type Kind } from '../plan/kinds.ts';
import type { Stage } from '../plan/stages.ts';

/** Up to so many units that name one other, as lanes name a sample, are taken up together with it. */
const MOST_NAMING_ONE = 100;

/**
 * Work is let in by the units of *root* kinds, each with what lies under it. A kind can lie under several, and this
 * chooses the one by which its work frees disk soonest.
 */
export class Roots {
  private readonly roots = new Map<Kind, Kind>();
  private readonly wide = new Set<Stage>();

  constructor(private readonly graph: Graph) {
    for (const stage of graph.stages) {
      const isWide = stage.links.some(({ to }) =>
        to.of === stage.of ? this.wide.has(to) : !isAtOrBelow(stage.of, this.of(to.of)),
      );
      if (!stage.of.parent || isWide) this.wide.add(stage);
    }
  }

  /** The whole campaign is its own root. */
  of(kind: Kind): Kind {
    return getOrCreate(this.roots, kind, () => this.choose(kind));
  }

  /** It has no unit, or gathers over many root units as a joint call does over samples, and so waits for their turns. */
  isWide(stage: Stage): boolean {
    return this.wide.has(stage);
  }

  private choose(kind: Kind): Kind {
    const { parent, steps, cross } = kind;
    if (parent?.parent && (kind.lister || this.of(parent) !== parent || this.isGathered(kind, parent)))
      return this.of(parent);
    if (parent?.parent) return kind;
    const above = steps.map(({ to }) => this.of(to));
    const [best = kind] = above.sort(
      (a, b) => this.freedBy(b, kind) - this.freedBy(a, kind) || this.sizeOf(b) - this.sizeOf(a),
    );
    return cross || kind.lister || this.sizeOf(kind) <= this.sizeOf(best) * MOST_NAMING_ONE ? best : kind;
  }

  /** How many temporary products that pass in or out of `kind` are done with when one unit of `root` is. Inputs tend to be larger. */
  private freedBy(root: Kind, kind: Kind): number {
    const weights = this.graph.stages.flatMap(({ links }) =>
      links.map(({ from, to, reads }) => {
        const [isInput, isOutput] = [isAtOrBelow(from.of, kind), isAtOrBelow(to.of, kind)];
        const staysUnder = isInput !== isOutput && isAtOrBelow(from.of, root) && isAtOrBelow(to.of, root);
        return staysUnder && to.temporary.some(({ index }) => reads.includes(index)) ? (isInput ? 2 : 1) : 0;
      }),
    );
    return sum(weights);
  }

  /** Whether anything is gained by finishing a parent's units together. Tiles of a shear branch go one by one. */
  private isGathered(kind: Kind, parent: Kind): boolean {
    const isBeside = ({ of }: Stage): boolean => isAtOrBelow(of, parent) && !isAtOrBelow(of, kind);
    return this.graph.stages.some(isBeside);
  }

  /** A list that is still to be made is taken to be long. */
  private sizeOf(kind: Kind): number {
    const { length } = this.graph.active(kind);
    return length === 0 && kind.lister ? Number.MAX_SAFE_INTEGER : length;
  }
}
