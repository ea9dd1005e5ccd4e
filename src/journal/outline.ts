import type { KindLinks } from '../recipe/kind-graph.ts';
import type { Product } from '../recipe/types.ts';

/** The kind of tasks without `for_each`, and the parent of kinds without `of`. Its one unit has this id too. */
export const WHOLE = '';

/** What enters an identity, as label and value. The same entries decide on a rerun and explain it. */
export type Facts = Readonly<Record<string, string>>;

/** The shape of a recipe as plain data. With the rest of the journal it gives the graph, without the recipe's files. */
export interface Outline {
  readonly name: string;
  readonly campaign: boolean;
  readonly diskBudget?: number;
  readonly kinds: readonly KindOutline[];
  /** In the order declared. */
  readonly tasks: readonly TaskOutline[];
}

interface KindOutline extends KindLinks {
  readonly of: string;
  /** Present only when false. */
  readonly shared?: false;
  readonly listedBy?: string;
  readonly ignore: readonly string[];
  readonly position?: PositionOutline;
}

/** Two templates, and the variables that they read. */
export interface PositionOutline {
  readonly x: string;
  readonly y: string;
  readonly axes?: readonly string[];
  readonly variables: Readonly<Record<string, { readonly typed: string } | { readonly data: unknown }>>;
}

export interface TaskOutline {
  readonly name: string;
  readonly kind: string;
  /** The digest of `facts`, taken before secrets were hidden in them. */
  readonly definition: number;
  readonly facts: Facts;
  /** For a task that format 1 ran: the digest, when first seen, of the facts that it did not record. */
  readonly baseline?: number;
  /** It had run on another kind of unit first, whose ids may be the same. So its kind is among its facts. */
  readonly kindCounts?: true;
  /** What it reads of its unit beyond the id: `name`, columns, and `NAME.FIELD` of the units that it names. */
  readonly unitFields: readonly string[];
  /** The other kinds whose related units it reads, with the fields read. */
  readonly unitSets: Readonly<Record<string, readonly string[]>>;
  /** Some of its `inputs` differ by unit. */
  readonly unitInputs: boolean;
  readonly dependencies: readonly { readonly task: string; readonly orderOnly: boolean }[];
  readonly allowFailed: boolean;
  /** Present only when false. */
  readonly backfill?: false;
  /** `isLate`: it reads what is only known once the tasks before it have ended. */
  readonly when?: { readonly source: string; readonly isLate: boolean };
  readonly earlyCutoff?: true;
  readonly service: boolean;
  readonly group?: string;
  readonly replicas?: ReplicasOutline;
  /** Whether its verdicts may hold results. Format 1 does not say. */
  readonly hasResults?: boolean;
  readonly products: readonly Pick<Product, 'name' | 'life' | 'size' | 'readers' | 'checkpoint'>[];
  /** The names of its checks, if it has any. */
  readonly requires?: readonly string[];
  readonly floors: readonly {
    readonly name: string;
    readonly min: number;
    /** Each instance has a `min` of its own. */
    readonly varies?: true;
    readonly warn: boolean;
    readonly glob?: number;
  }[];
}

export interface ReplicasOutline {
  readonly suffixes: readonly string[];
  /** Digests of the swept values, which a suffix only abbreviates. */
  readonly salts?: readonly number[];
  /** The swept values by name, with secrets hidden. Format 1 has none. */
  readonly sweeps?: readonly Facts[];
  readonly sequential: boolean;
  readonly split: boolean;
}
