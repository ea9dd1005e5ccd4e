import { isDeepStrictEqual } from 'node:util';
import { type Cells, type ColumnRange, doublesOf } from '../common/cells.ts';
import { getOrCreate } from '../common/collections.ts';
import { KindGraph } from '../recipe/kind-graph.ts';
import { Ledger, type LedgerData, type Rows } from './ledger.ts';
import { isStillOurs, MOVED_STAMP, moved } from './moves.ts';
import { NamedFiles, type NamedFilesData } from './named-files.ts';
import { type Facts, type Outline, WHOLE } from './outline.ts';
import {
  type AllocationRecord,
  type CoreSeconds,
  type InstanceKey,
  instanceName,
  type JournalRecord,
  type ListRecord,
  type MoveRecord,
  type PutBackRecord,
  type ReclaimRecord,
  type RunRecord,
  type Stamp,
  type StartRecord,
  type Trial,
  type UnitTaskKey,
} from './records.ts';
import { UnitTable, type UnitTableData } from './units.ts';

export interface StateData {
  readonly format?: number;
  readonly outline?: Outline;
  readonly run?: LastRun;
  readonly moves: MoveRecord[];
  readonly lastAt?: number;
  readonly putBacks?: PutBack[];
  readonly definitions: [number, Facts][];
  readonly units: [string, UnitTableData][];
  readonly ledgers: [string, LedgerData][];
  readonly files: [string, FileDigest][];
  readonly named?: NamedFilesData;
  readonly open: [string, StartRecord][];
  readonly reclaiming: [string, ReclaimRecord][];
  readonly trash: string[];
  readonly trial?: Trial;
  readonly aside?: [string, Stamp | null][];
  readonly allocations: [string, AllocationRecord][];
}

export interface PackedState {
  readonly data: StateData;
  readonly numbers: Float64Array;
}

interface LastRun extends RunRecord {
  /** Records beyond this offset are this run's. */
  readonly offset: number;
  readonly finished?: { readonly at: number; readonly exitCode: number; readonly coreSeconds?: CoreSeconds };
}

interface PutBack extends PutBackRecord {
  /** Records before this offset came from the backup. */
  readonly offset: number;
}

interface FileDigest {
  readonly stamp: string;
  readonly digest: string;
}

/** What the journal's records add up to. Every change passes through `apply`. */
export class State {
  /** The latest that the journal announces. */
  format!: number;
  outline: Outline | undefined;
  run: LastRun | undefined;
  moves!: MoveRecord[];
  /** The time of the last record that has one. */
  lastAt: number | undefined;
  /** Those that no run has caught up with. */
  putBacks!: PutBack[];
  /** The facts of every version of every task, by their digest. */
  definitions!: Map<number, Facts>;
  files!: Map<string, FileDigest>;
  named!: NamedFiles;
  /** Attempts that were started and have no verdict, by instance name. */
  open!: Map<string, StartRecord>;
  /** Reclaims whose product may not have been renamed aside yet, by the name that it is to get. */
  reclaiming!: Map<string, ReclaimRecord>;
  /** Paths of ours that are waiting to be deleted. */
  trash!: Set<string>;
  trial: Trial | undefined;
  /** What has been moved aside: with its stamp a failed attempt's final product, and otherwise the user's to delete. */
  aside!: Map<string, Stamp | null>;
  /** Those that may still be in the queue, by token. */
  allocations!: Map<string, AllocationRecord>;
  private units!: Map<string, UnitTable>;
  private ledgers!: Map<string, Ledger>;

  constructor(packed?: PackedState) {
    this.restate(packed?.data, packed?.numbers);
  }

  unitsOf(kind: string): UnitTable {
    return getOrCreate(this.units, kind, () => new UnitTable());
  }

  ledgerOf({ task, kind }: Pick<UnitTaskKey, 'task' | 'kind'>): Ledger {
    return getOrCreate(this.ledgers, `${kind}/${task}`, () => new Ledger());
  }

  /** Of every task that the kind has ever had. */
  ledgersOf(kind: string): Ledger[] {
    return [...this.ledgers].flatMap(([key, ledger]) => (key.startsWith(`${kind}/`) ? [ledger] : []));
  }

  /** Every task that the journal has known, in the recipe or not. */
  tasks(): { task: string; kind: string; ledger: Ledger }[] {
    return [...this.ledgers].map(([key, ledger]) => {
      const slash = key.indexOf('/');
      return { task: key.slice(slash + 1), kind: key.slice(0, slash), ledger };
    });
  }

  /** `offset` is where the record lies in the journal. */
  apply(record: JournalRecord, offset: number): void {
    if ('at' in record) this.lastAt = record.at;
    switch (record.t) {
      case 'journal':
        this.format = record.format;
        return;
      case 'plan':
        this.forgetCounts(record.outline);
        this.outline = record.outline;
        for (const { name, kind, definition, facts, baseline, kindCounts } of record.outline.tasks) {
          this.definitions.set(definition, facts);
          Object.assign(this.ledgerOf({ task: name, kind }), { baseline, kindCounts });
        }
        return;
      case 'run':
        this.run = { ...record, offset };
        return;
      case 'finish': {
        const { at, exitCode, coreSeconds } = record;
        if (this.run) this.run = { ...this.run, finished: { at, exitCode, coreSeconds } };
        return;
      }
      case 'move':
        this.move(record);
        return;
      case 'put_back':
        this.putBacks.push({ ...record, offset });
        this.run &&= { ...this.run, inode: record.inode };
        return;
      case 'caught_up':
        this.putBacks = [];
        return;
      case 'list': {
        const parent = this.unitsOf(record.parentKind).findOrAdd(record.parent);
        if (record.stamp === undefined) this.forgetInputs(record);
        this.unitsOf(record.kind).setList(record.parentKind, parent, record.units, record.stamp);
        return;
      }
      case 'file':
        this.files.set(record.path, { stamp: record.stamp, digest: record.digest });
        return;
      case 'inputs':
        this.ledgerOf(record).inputs.set(this.unitOf(record), record.digests);
        return;
      case 'fileset':
      case 'edited':
      case 'written':
        this.named.apply(record);
        return;
      case 'named':
        this.rowsOf(record).named.set(this.unitOf(record), record.set);
        if (record.revision === undefined) return;
        this.rowsOf(record).revision.set(this.unitOf(record), record.revision);
        this.ledgerOf(record).revisions.set(this.unitOf(record), record.revision);
        return;
      case 'generation': {
        const { generation, cause, detail } = record;
        this.ledgerOf(record).generations.set(this.unitOf(record), { generation, cause, detail });
        return;
      }
      case 'alias': {
        const [{ aliases }, units] = [this.ledgerOf(record), this.unitsOf(record.kind)];
        for (const alias of [record, ...(record.others ?? [])]) aliases.set(units.findOrAdd(alias.unit), alias);
        return;
      }
      case 'cut':
        this.ledgerOf(record).recut(this.unitOf(record), record.cut);
        return;
      case 'start':
        this.rowsOf(record).start(this.unitOf(record), record, offset);
        this.open.set(instanceName(record), record);
        this.disownReclaims(record);
        return;
      case 'end': {
        const name = instanceName(record);
        const [rows, unit] = [this.rowsOf(record), this.unitOf(record)];
        rows.end(unit, record, offset, this.open.get(name));
        if (!record.failure) this.ledgerOf(record).revisions.set(unit, rows.revision.get(unit));
        this.open.delete(name);
        if (record.waived !== undefined && !record.failure) this.ledgerOf(record).keepWaiver(unit, record);
        for (const path of record.trash ?? []) this.trash.add(path);
        for (const { product, by, ...into } of record.links ?? []) {
          const { task, kind, unit, replica } = record;
          const linker = { task, kind, unit, replica, by, product, since: offset };
          getOrCreate(this.ledgerOf(into).linkers, this.unitOf(into), () => []).push(linker);
        }
        return;
      }
      case 'stamp':
        this.rowsOf(record).stamp(this.unitOf(record), record, offset);
        for (const name in record.adopted && record.stamps) this.rowsOf(record).gone(name).set(this.unitOf(record), 0);
        return;
      case 'counted':
        for (const [floor, min] of Object.entries(record.least ?? {}))
          this.rowsOf(record).least(floor).set(this.unitOf(record), min);
        for (const [floor, found] of Object.entries(record.found))
          this.rowsOf(record)
            .found(floor)
            .set(this.unitOf(record), found + 1);
        return;
      case 'aside':
        this.aside.set(record.path, record.stamp ?? null);
        return;
      case 'checked':
        this.rowsOf(record).check(this.unitOf(record), record, offset);
        return;
      case 'waiver':
        this.ledgerOf(record).waive(this.unitOf(record), record.replica, record.waiver);
        return;
      case 'lost':
        this.rowsOf(record).gone(record.product).set(this.unitOf(record), offset);
        return;
      case 'reclaim':
        this.rowsOf(record).gone(record.product).set(this.unitOf(record), offset);
        this.reclaiming.set(record.aside, record);
        this.trash.add(record.aside);
        return;
      case 'swept': {
        const undone = record.undone && this.reclaiming.get(record.path);
        if (undone) this.rowsOf(undone).gone(undone.product).set(this.unitOf(undone), 0);
        this.reclaiming.delete(record.path);
        this.trash.delete(record.path);
        this.aside.delete(record.path);
        return;
      }
      case 'trial':
        this.trial = record.trial;
        return;
      case 'rename':
        this.rename(record);
        return;
      case 'allocation':
        this.allocations.set(record.token, record);
        return;
      case 'released':
        this.allocations.delete(record.token);
        return;
      case 'restate':
        this.restate(record.data as StateData, doublesOf(Buffer.from(record.numbers, 'base64')));
        return;
    }
  }

  pack(): { data: StateData; columns: Float64Array[] } {
    const columns: Float64Array[] = [];
    let end = 0;
    const place = ({ used }: Cells): ColumnRange => {
      if (used.length > 0) columns.push(used);
      end += used.length;
      return [end - used.length, end];
    };
    const data: StateData = {
      format: this.format,
      outline: this.outline,
      run: this.run,
      moves: this.moves,
      lastAt: this.lastAt,
      putBacks: this.putBacks,
      definitions: [...this.definitions],
      units: [...this.units].map(([kind, table]) => [kind, table.toJSON()]),
      ledgers: [...this.ledgers].map(([key, ledger]) => [key, ledger.pack(place)]),
      files: [...this.files],
      named: this.named.pack(),
      open: [...this.open],
      reclaiming: [...this.reclaiming],
      trash: [...this.trash],
      trial: this.trial,
      aside: [...this.aside],
      allocations: [...this.allocations],
    };
    return { data, columns };
  }

  /** For a repair that has lost records: among them may be a later cut, whose chunks would pass for this one's. */
  voidCuts(): void {
    for (const { cuts } of this.ledgers.values())
      for (const [unit, cut] of cuts) cuts.set(unit, { ...cut, identity: 0 });
  }

  /** A list that a task makes again may name other input files in its cells. They are read before the next attempt. */
  private forgetInputs({ kind, units }: ListRecord): void {
    const table = this.unitsOf(kind);
    const edited = units.flatMap(({ id, name, columns }) => {
      const unit = table.find(id);
      if (unit === undefined) return [];
      return table.nameOf(unit) === (name ?? table.idOf(unit)) && isDeepStrictEqual(table.columnsOf(unit), columns)
        ? []
        : unit;
    });
    if (edited.length === 0) return;
    for (const { inputs } of this.ledgersOf(kind)) for (const unit of edited) inputs.delete(unit);
    // Which units read these as `unit.NAME` is not known here.
    const kinds = new KindGraph(this.outline?.kinds ?? []);
    for (const { name } of kinds.all) {
      const readsThem = [...kinds.namedUnits(name).values()].some((way) => way.at(-1)?.kind === kind);
      for (const { inputs } of readsThem ? this.ledgersOf(name) : []) inputs.clear();
    }
  }

  /** A count says nothing of a floor whose glob has been edited since. */
  private forgetCounts({ tasks }: Outline): void {
    const earlier = new Map(this.outline?.tasks.map(({ name, floors }) => [name, floors]));
    for (const { name: task, kind, floors } of tasks) {
      for (const { name, glob } of floors) {
        const before = earlier.get(task)?.find((floor) => floor.name === name)?.glob ?? glob;
        if (before !== glob) for (const rows of this.ledgerOf({ task, kind }).rows.values()) rows.found(name).clear();
      }
    }
  }

  private move(move: MoveRecord): void {
    const at = (path: string): string => moved(path, move);
    const isOurs = (path: string): boolean => isStillOurs(path, move);
    this.moves.push(move);
    for (const [path, { stamp, digest }] of [...this.files].filter(([path]) => at(path) !== path))
      this.files.set(at(path), { stamp: stamp.replace(/:.*/, `:${MOVED_STAMP}`), digest });
    if (this.run) {
      const { request, stateDir } = this.run;
      const dirs = {
        workspaceDir: request.workspaceDir && at(request.workspaceDir),
        outputDir: request.outputDir && at(request.outputDir),
      };
      this.run = {
        ...this.run,
        stateDir: at(stateDir),
        request: { ...request, ...dirs, cwd: at(request.cwd), files: request.files.map(at) },
      };
    }
    const movedAside = (paths: Trial['paths']): Trial['paths'] =>
      paths
        .filter(({ path }) => isOurs(path))
        .map((one) => ({ ...one, path: at(one.path), aside: one.aside && at(one.aside) }));
    for (const [name, start] of this.open)
      this.open.set(name, { ...start, finals: start.finals && movedAside(start.finals), log: at(start.log) });
    this.trial &&= { ...this.trial, paths: movedAside(this.trial.paths) };
    const reclaims = [...this.reclaiming.values()].filter(({ path }) => isOurs(path));
    this.reclaiming = new Map(
      reclaims.map((record) => [at(record.aside), { ...record, path: at(record.path), aside: at(record.aside) }]),
    );
    this.trash = new Set([...this.trash].filter(isOurs).map(at));
    this.aside = new Map([...this.aside].filter(([path]) => isOurs(path)).map(([path, stamp]) => [at(path), stamp]));
    for (const { cuts } of this.ledgers.values()) {
      for (const [unit, cut] of cuts)
        if (cut.obsolete) cuts.set(unit, { ...cut, obsolete: cut.obsolete.filter(isOurs).map(at) });
    }
    if (move.isCopy) this.allocations.clear();
  }

  private rename({ kind, from, to }: { kind: string; from: string; to: string }): void {
    this.ledgers.set(`${kind}/${to}`, this.ledgerOf({ task: from, kind }));
    this.ledgers.delete(`${kind}/${from}`);
    for (const { linkers } of this.ledgers.values()) {
      for (const [unit, all] of linkers)
        linkers.set(
          unit,
          all.map((one) => (one.task === from && one.kind === kind ? { ...one, task: to } : one)),
        );
    }
  }

  private restate(data: StateData | undefined, numbers: Float64Array | undefined): void {
    this.format = data?.format ?? 1;
    this.outline = data?.outline;
    this.run = data?.run;
    this.moves = data?.moves ?? [];
    this.lastAt = data?.lastAt;
    this.putBacks = data?.putBacks ?? [];
    this.definitions = new Map(data?.definitions);
    this.files = new Map(data?.files);
    this.named = new NamedFiles(data?.named);
    this.open = new Map(data?.open);
    this.reclaiming = new Map(data?.reclaiming);
    this.trash = new Set(data?.trash);
    this.trial = data?.trial;
    this.aside = new Map(data?.aside);
    this.allocations = new Map(data?.allocations);
    this.units = new Map(data?.units.map(([kind, table]) => [kind, new UnitTable(table)]));
    this.ledgers = new Map(data?.ledgers.map(([key, ledger]) => [key, new Ledger(ledger, numbers)]));
    this.unitsOf(WHOLE).findOrAdd(WHOLE);
  }

  private unitOf({ kind, unit }: UnitTaskKey): number {
    return this.unitsOf(kind).findOrAdd(unit);
  }

  private rowsOf(key: InstanceKey): Rows {
    return this.ledgerOf(key).rowsOf(key.replica);
  }

  /** From here on, what is at the product's path belongs to the new attempt, not to an unfinished reclaim. */
  private disownReclaims(started: StartRecord): void {
    for (const [aside, { task, unit }] of this.reclaiming) {
      if (task === started.task && unit === started.unit) this.reclaiming.delete(aside);
    }
  }
}
