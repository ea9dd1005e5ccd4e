import { Cells, type ColumnRange } from '../common/cells.ts';
import { getOrCreate } from '../common/collections.ts';
import { Aliases, type PackedAliases } from './aliases.ts';
import type { Facts } from './outline.ts';
import {
  type Basis,
  BLAMELESS,
  type Cut,
  type EndRecord,
  type GenerationRecord,
  type InstanceKey,
  type Sites,
  type Stamps,
  type StartRecord,
  type Verdict,
  type Waiver,
} from './records.ts';

export const Flag = {
  /** Its last attempt failed. */
  failed: 1,
  /** An attempt has cleared its products, and none has succeeded since. */
  cleared: 2,
  adopted: 4,
  /** It has been started or adopted. */
  known: 8,
  /** Its last success was to be skipped, so it made nothing. */
  skipped: 16,
} as const;

/** What a unit task's `when` gives. Anything but `runs` is part of its identity, and `when` itself is not. */
export const Decision = { runs: 1, skips: 2, fails: 3 } as const;

/** Columns of which there is one for each product or floor. */
type Family = 'gone' | 'bytes' | 'found' | 'least' | 'absent' | 'site' | 'key' | 'stampAt';

/** What the journal says of one replica of one task, as columns indexed by unit. Details stay in the journal, by offset. */
export class Rows {
  private readonly columns = new Map<string, Cells>();
  /** Of the last success. */
  readonly identity = this.column('identity');
  readonly flags = this.column('flags');
  /** Offsets of the end records of the last success and of the last attempt. */
  readonly successAt = this.column('successAt');
  readonly endAt = this.column('endAt');
  /** Offsets of the start records of the same two. */
  readonly successStartAt = this.column('successStartAt');
  readonly startAt = this.column('startAt');
  /** The set of files that the last success named, and the unit task's revision then. */
  readonly named = this.column('named');
  readonly revision = this.column('revision');
  readonly coreSeconds = this.column('coreSeconds');
  readonly seconds = this.column('seconds');
  readonly cpuSeconds = this.column('cpuSeconds');
  readonly peakMemory = this.column('peakMemory');
  /** Of the last failure. */
  readonly failedSeconds = this.column('failedSeconds');
  readonly failedCpuSeconds = this.column('failedCpuSeconds');
  /** Of the last success: the digest of its checks, how many it did not meet, and the offset of a later judgement. */
  readonly checksKey = this.column('checksKey');
  readonly unmetChecks = this.column('unmetChecks');
  readonly checkedAt = this.column('checkedAt');
  /** The offset of the success that first made what the last one restored, if they are known to be the same. */
  readonly sameAs = this.column('sameAs');
  /** Nonzero once a restore has given what may differ from what was read before. */
  readonly remade = this.column('remade');
  /** Nonzero if a result of the last success is nan. */
  readonly hasNan = this.column('hasNan');
  /** The `Decision` under which it last started or ended; 0 for `runs`. */
  readonly decision = this.column('decision');
  /** Under `early_cutoff`, the identity of an earlier success that made the same as the last. */
  readonly standsFor = this.column('standsFor');

  private readonly families: Record<Family, Map<string, Cells>> = {
    gone: new Map(),
    bytes: new Map(),
    found: new Map(),
    least: new Map(),
    absent: new Map(),
    site: new Map(),
    key: new Map(),
    stampAt: new Map(),
  };

  has(unit: number, flag: number): boolean {
    return (this.flags.get(unit) & flag) !== 0;
  }

  /** Nonzero once reclaimed or found missing. */
  gone(product: string): Cells {
    return this.member('gone', product);
  }

  /** Measured size, plus one so that 0 means "not measured". */
  bytes(product: string): Cells {
    return this.member('bytes', product);
  }

  /** Files counted at the last success, plus one so that 0 means "not counted". */
  found(floor: string): Cells {
    return this.member('found', floor);
  }

  /** The `min` of a floor that differs by instance. */
  least(floor: string): Cells {
    return this.member('least', floor);
  }

  /** Whether the last success rightly left the product unmade: it was skipped, or the product is optional. */
  lacks(unit: number, product: string): boolean {
    return this.has(unit, Flag.skipped) || this.families.absent.get(product)?.get(unit) === 1;
  }

  site(product: string): Cells {
    return this.member('site', product);
  }

  /** The key of a product's stamp; 0 unless it was left by a success. */
  key(product: string): Cells {
    return this.member('key', product);
  }

  /** The offset of the record that holds the stamp. */
  stampAt(product: string): Cells {
    return this.member('stampAt', product);
  }

  /** Of every product that was ever made here, less the manifests and lists that are recorded like them. */
  productNames(): string[] {
    return [...this.families.site.keys()].filter((name) => !/^(sign|likeness) /.test(name));
  }

  hasSite(unit: number, site: number, counts: (product: string) => boolean = () => true): boolean {
    for (const [name, cells] of this.families.site) if (cells.get(unit) === site && counts(name)) return true;
    return false;
  }

  nameOfKey(unit: number, key: number): string | undefined {
    for (const [name, cells] of this.families.key) if (cells.get(unit) === key) return name;
    return undefined;
  }

  stamp(unit: number, { stamps, sites }: { stamps?: Stamps; sites?: Sites }, offset: number): void {
    for (const name in sites) this.site(name).set(unit, sites[name] ?? 0);
    for (const name in stamps) {
      const stamp = stamps[name];
      this.key(name).set(unit, stamp && !stamp.unfinished ? stamp.key : 0);
      this.stampAt(name).set(unit, offset);
    }
  }

  start(unit: number, record: StartRecord, offset: number): void {
    this.stamp(unit, record, offset);
    for (const name in record.sites) this.stampAt(name).set(unit, 0);
    this.decide(unit, record.basis);
    // A skip stands for there being nothing, which this attempt may change.
    if (this.has(unit, Flag.skipped)) this.identity.set(unit, 0);
    this.flags.set(unit, (this.flags.get(unit) & ~Flag.failed & ~Flag.skipped) | Flag.cleared | Flag.known);
    this.startAt.set(unit, offset);
    this.reset(unit, 'gone');
    this.reset(unit, 'bytes');
  }

  end(unit: number, record: EndRecord, offset: number, start: StartRecord | undefined): void {
    this.endAt.set(unit, offset);
    this.stamp(unit, record, offset);
    if (!start) this.startAt.set(unit, 0);
    if (record.basis) this.decide(unit, record.basis);
    for (const [name, bytes] of Object.entries(record.bytes ?? {})) this.bytes(name).set(unit, bytes + 1);
    if (record.failure) {
      this.failedSeconds.set(unit, record.seconds ?? 0);
      this.failedCpuSeconds.set(unit, record.cpuSeconds ?? 0);
      if (!BLAMELESS.has(record.failure.cause)) this.flags.set(unit, this.flags.get(unit) | Flag.failed);
      return;
    }
    this.reset(unit, 'gone');
    this.reset(unit, 'found');
    this.reset(unit, 'absent');
    for (const name of record.absent ?? []) this.member('absent', name).set(unit, 1);
    for (const [name, { found, min, varies }] of Object.entries(record.floors ?? {})) {
      this.found(name).set(unit, found + 1);
      if (varies) this.least(name).set(unit, min);
    }
    this.flags.set(unit, Flag.known | (record.adopted ? Flag.adopted : 0) | (record.skipped ? Flag.skipped : 0));
    this.standsFor.set(unit, record.standsFor ?? 0);
    this.identity.set(unit, record.identity);
    if (record.checksKey || this.checksKey.get(unit) !== 0) this.check(unit, record, 0);
    const hasNan = record.checks !== undefined && Object.values(record.checks).some(({ isNan }) => isNan);
    this.hasNan.set(unit, hasNan ? 1 : 0);
    this.named.set(unit, start?.read?.set ?? 0);
    this.revision.set(unit, (start ?? record).basis?.revision ?? 0);
    this.successAt.set(unit, offset);
    this.sameAs.set(unit, record.sameAs ?? 0);
    if (record.replaces) this.remade.set(unit, 1);
    this.successStartAt.set(unit, this.startAt.get(unit));
    this.seconds.set(unit, record.seconds ?? 0);
    this.cpuSeconds.set(unit, record.cpuSeconds ?? 0);
    this.peakMemory.set(unit, record.peakMemory ?? 0);
    this.coreSeconds.set(unit, (record.seconds ?? 0) * (start?.cpus || 1));
  }

  check(unit: number, { checks = {}, checksKey = 0 }: Verdict, offset: number): void {
    this.checksKey.set(unit, checksKey);
    this.unmetChecks.set(unit, Object.values(checks).filter(({ met }) => !met).length);
    this.checkedAt.set(unit, offset);
  }

  pack(place: (cells: Cells) => ColumnRange): Record<string, ColumnRange> {
    return Object.fromEntries([...this.columns].map(([name, cells]) => [name, place(cells)]));
  }

  static unpack(ranges: Record<string, ColumnRange>, numbers: Float64Array): Rows {
    const rows = new Rows();
    for (const [name, [from, to]] of Object.entries(ranges)) {
      const space = name.indexOf(' ');
      const cells = space < 0 ? rows.column(name) : rows.member(name.slice(0, space) as Family, name.slice(space + 1));
      cells.load(numbers.subarray(from, to));
    }
    return rows;
  }

  private decide(unit: number, { when }: Basis): void {
    this.decision.set(unit, !when ? 0 : when === 'false' ? Decision.skips : Decision.fails);
  }

  private column(name: string): Cells {
    return getOrCreate(this.columns, name, () => new Cells());
  }

  private member(family: Family, name: string): Cells {
    return (
      this.families[family].get(name) ??
      getOrCreate(this.families[family], name, () => this.column(`${family} ${name}`))
    );
  }

  private reset(unit: number, family: Family): void {
    for (const cells of this.families[family].values()) cells.set(unit, 0);
  }
}

export type Column = { [Name in keyof Rows]: Rows[Name] extends Cells ? Name : never }[keyof Rows];

export interface LedgerData {
  readonly rows: [string, Record<string, ColumnRange>][];
  readonly generations: [number, Generation][];
  readonly aliases: PackedAliases;
  readonly inputs: [number, Facts][];
  readonly cuts: [number, Cut][];
  readonly revisions?: ColumnRange;
  readonly baseline?: number;
  readonly kindCounts?: true;
  readonly waivers?: [number, Waivers][];
  readonly linkers?: [number, Linker[]][];
}

/** An instance whose product `by` links into `product`, for as long as its last success is the one at `since`. */
interface Linker extends InstanceKey {
  readonly by: string;
  readonly product: string;
  readonly since: number;
}

const NO_NUMBERS = new Float64Array(0);

/** By replica suffix. */
type Waivers = Readonly<Record<string, Waiver>>;

export type Generation = Pick<GenerationRecord, 'generation' | 'cause' | 'detail'>;

/** All that the journal says of one task, by unit. */
export class Ledger {
  /** By replica suffix; the empty one for a task without replicas. */
  readonly rows: Map<string, Rows>;
  readonly generations: Map<number, Generation>;
  readonly aliases: Aliases;
  readonly inputs: Map<number, Facts>;
  readonly cuts: Map<number, Cut>;
  /** The revision under which a replica last succeeded. */
  readonly revisions: Cells;
  /** Both as in the task's outline, and kept while the task is out of the recipe. */
  baseline: number | undefined;
  kindCounts: true | undefined;
  readonly waivers: Map<number, Waivers>;
  readonly linkers: Map<number, Linker[]>;

  constructor(data?: LedgerData, numbers: Float64Array = NO_NUMBERS) {
    this.rows = new Map(data?.rows.map(([suffix, rows]) => [suffix, Rows.unpack(rows, numbers)]));
    this.generations = new Map(data?.generations);
    this.aliases = new Aliases(data?.aliases, numbers);
    this.inputs = new Map(data?.inputs);
    this.cuts = new Map(data?.cuts);
    this.revisions = new Cells(data?.revisions && numbers.subarray(...data.revisions));
    this.baseline = data?.baseline;
    this.kindCounts = data?.kindCounts;
    this.waivers = new Map(data?.waivers);
    this.linkers = new Map(data?.linkers);
  }

  get hasRun(): boolean {
    return [...this.rows.values()].some(({ flags }) => flags.used.some(Boolean));
  }

  rowsOf(suffix = ''): Rows {
    return getOrCreate(this.rows, suffix, () => new Rows());
  }

  waive(unit: number, suffix: string | undefined, waiver: Waiver): void {
    this.waivers.set(unit, { ...this.waivers.get(unit), [suffix ?? '']: waiver });
  }

  /** A restore that differs succeeds under a new identity, to which the waiver that it needed then belongs. */
  keepWaiver(unit: number, { replica, identity }: EndRecord): void {
    const waiver = this.waivers.get(unit)?.[replica ?? ''];
    if (waiver) this.waive(unit, replica, { ...waiver, identity });
  }

  /** A new cut voids every chunk of the old one, and their waivers unless the ranges stay the same. */
  recut(unit: number, cut: Cut): void {
    const { total, count, ends } = this.cuts.get(unit) ?? cut;
    if (total !== cut.total || count !== cut.count || String(ends) !== String(cut.ends)) this.waivers.delete(unit);
    this.cuts.set(unit, cut);
    for (const rows of this.rows.values()) {
      rows.identity.set(unit, 0);
      rows.flags.set(unit, rows.flags.get(unit) & ~Flag.failed);
    }
  }

  pack(place: (cells: Cells) => ColumnRange): LedgerData {
    const { rows, generations, aliases, inputs, cuts } = this;
    return {
      rows: [...rows].map(([suffix, columns]) => [suffix, columns.pack(place)]),
      generations: [...generations],
      aliases: aliases.pack(place),
      inputs: [...inputs],
      cuts: [...cuts],
      revisions: place(this.revisions),
      baseline: this.baseline,
      kindCounts: this.kindCounts,
      waivers: [...this.waivers],
      linkers: [...this.linkers],
    };
  }
}
