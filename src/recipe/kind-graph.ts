import { getOrCreate } from '../common/collections.ts';

// How kinds of unit lie under each other, by name. The recipe's checks and the plan both go by this.

export interface KindLinks {
  readonly name: string;
  readonly of?: string;
  /** Whether an id that two parents list is one unit. Left out when the recipe does not say. */
  readonly shared?: boolean;
  /** From `shared: KIND`: its ids are shared only under one unit of that kind. */
  readonly within?: string;
  /** The kind whose units each of these columns names. */
  readonly refs?: Readonly<Record<string, string>>;
  /** Of a cross, the kinds that it combines. */
  readonly factors?: readonly string[];
}

/** One step from a kind to a kind directly above it. */
export interface StepUp {
  /** `within` is a short cut to a kind further up, which the unit's key names. */
  readonly via: 'of' | 'ref' | 'factor' | 'within';
  /** The column of a ref, and otherwise the kind. */
  readonly name: string;
  readonly kind: string;
  /** It leads to one unit, where a shared unit has many parents. */
  readonly isSingle: boolean;
}

export function stepsUp({ of, shared, refs = {}, factors = [] }: KindLinks): StepUp[] {
  return [
    ...(of ? [{ via: 'of', name: of, kind: of, isSingle: shared === false } as const] : []),
    ...Object.entries(refs).map(([name, kind]) => ({ via: 'ref', name, kind, isSingle: true }) as const),
    ...factors.map((kind) => ({ via: 'factor', name: kind, kind, isSingle: true }) as const),
  ];
}

/** The name of the kind that `for_each: [a, b]` implies, and the id of a unit that is made of several parts. */
export function joined(parts: readonly string[]): string {
  return parts.join('+');
}

/** The kinds hold no cycle. */
export class KindGraph<K extends KindLinks = KindLinks> {
  private readonly byName: ReadonlyMap<string, K>;
  private readonly ways = new Map<string, Map<string, readonly StepUp[] | undefined>>();

  constructor(readonly all: readonly K[]) {
    this.byName = new Map(all.map((kind) => [kind.name, kind]));
  }

  get(name: string | undefined): K | undefined {
    return name === undefined ? undefined : this.byName.get(name);
  }

  /** The kinds that it lies under, each after those above it, and then the kind itself. */
  above(name: string): string[] {
    return [...this.waysUp(name).keys()];
  }

  /** The lowest kinds that both are or lie under. Units that meet in these meet in all that is above them. */
  meetings(a: string, b: string): string[] {
    const common = this.above(a).filter((kind) => this.waysUp(b).has(kind));
    return common.filter((kind) => !common.some((other) => other !== kind && this.waysUp(other).has(kind)));
  }

  /** The units that a unit can read as `unit.NAME`: those of its refs, and of each kind of which it has just one. */
  namedUnits(name: string): Map<string, readonly StepUp[]> {
    const named = new Map<string, readonly StepUp[]>();
    const own: KindLinks = this.get(name) ?? { name };
    const { within } = own;
    const steps = stepsUp(own).filter(({ isSingle }) => isSingle);
    if (within) steps.push({ via: 'within', name: within, kind: within, isSingle: true });
    for (const step of steps) {
      for (const [key, rest] of [[step.kind, []] as const, ...this.namedUnits(step.kind)]) {
        if (this.waysUp(name).get(key) && (rest.at(-1)?.kind ?? key) === key) named.set(key, [step, ...rest]);
      }
    }
    for (const step of steps) if (step.via !== 'of') named.set(step.name, [step]);
    for (const field of ['id', 'name', 'dir']) named.delete(field);
    return named;
  }

  /** By each kind at or above it, the steps that lead there. None where there are several ways. */
  waysUp(name: string): ReadonlyMap<string, readonly StepUp[] | undefined> {
    return getOrCreate(this.ways, name, () => {
      const ways = new Map<string, readonly StepUp[] | undefined>();
      for (const step of stepsUp(this.get(name) ?? { name })) {
        for (const [kind, rest] of this.waysUp(step.kind))
          ways.set(kind, rest && !ways.has(kind) ? [step, ...rest] : undefined);
      }
      return ways.set(name, []);
    });
  }
}

/** For a task on `own` that reads `other`, where the two meet nowhere. */
export function howToRelate(own: string, other: string, kinds: KindGraph): string {
  const factorsOf = (name: string): readonly string[] => kinds.get(name)?.factors ?? [name];
  const [mine, theirs] = [factorsOf(own), factorsOf(other)];
  return (
    `Nothing says which ${other} belongs with which ${own}. Write one of these:\n` +
    `    for_each: [${[...mine, ...theirs].join(', ')}]   # on the task, to run it for every combination\n` +
    `    refs: { COLUMN: ${mine[0]} }   # on the kind "${theirs[0]}", if a column of its table names its ${mine[0]}\n` +
    `    refs: { COLUMN: ${theirs[0]} }   # on the kind "${mine[0]}", for the reverse`
  );
}
