import { Cells } from '../common/cells.ts';
import { range } from '../common/collections.ts';
import { tuneCompilerFor } from '../common/compiler.ts';
import { type Column, Flag, type Rows } from '../journal/ledger.ts';
import type { Outline } from '../journal/outline.ts';
import { type InstanceKey, instanceName, type UnitTaskKey } from '../journal/records.ts';
import type { State } from '../journal/state.ts';
import { type IsListIn, Relations } from './relations.ts';
import { buildStages, type Link, type Stage, suffixOf } from './stages.ts';

/** A stage on one unit, with all its replicas. Numbered from 1 as units are first met. */
export type UnitTask = number & { readonly brand: 'UnitTask' };

/** Says which instance is meant, where a whole `Instance` would cost too much. */
export interface InstanceId {
  readonly unitTask: UnitTask;
  readonly replica: number;
}

interface Widths {
  widthOf(unitTask: UnitTask): number;
}

/** One replica of one task on one unit, and what the journal says of it now. Got from `Graph.instance`. */
export class Instance implements InstanceId {
  constructor(
    readonly unitTask: UnitTask,
    readonly replica: number,
    readonly stage: Stage,
    readonly unit: number,
  ) {}

  get key(): InstanceKey {
    return keyOf(this.stage, this.unit, this.replica);
  }

  get name(): string {
    return instanceName(this.key);
  }

  /** Its name without its unit. */
  get stem(): string {
    const { stage, replica } = this;
    return stage.replicas ? `${stage.name}_${suffixOf(stage, replica)}` : stage.name;
  }

  get rows(): Rows {
    return this.stage.rows(this.replica);
  }

  /** Takes a `Flag`. */
  has(flag: number): boolean {
    return this.rows.has(this.unit, flag);
  }

  /** Whether an attempt has started, and has no verdict yet. */
  isOpenIn({ open }: State): boolean {
    return this.has(Flag.cleared) && open.has(this.name);
  }

  /** Its value in one of the columns of `Rows`, such as the offset `successAt`; 0 if there is none. */
  cell(column: Column): number {
    return this.rows[column].get(this.unit);
  }

  /** Whether the product has been reclaimed or found missing. */
  isGone(product: string): boolean {
    return this.rows.gone(product).get(this.unit) !== 0;
  }

  /** Whether its last success rightly left the product unmade. */
  lacks(product: string): boolean {
    return this.rows.lacks(this.unit, product);
  }

  /** The identity of its unit task at its last success. */
  get recordedIdentity(): number {
    return this.cell('identity') - (this.stage.replicas?.salts?.[this.replica] ?? 0);
  }

  minOf({ name, min, varies }: Stage['floors'][number]): number {
    return varies ? this.rows.least(name).get(this.unit) : min;
  }

  /** The product's size, if it was measured. */
  bytes(product: string): number | undefined {
    return counted(this.rows.bytes(product).get(this.unit));
  }

  /** How many files the last success had for a floor, if they were counted. */
  found(floor: string): number | undefined {
    return counted(this.rows.found(floor).get(this.unit));
  }
}

/** Stages, units and how they relate. Edges are not stored: they follow from the stages' links and the units' lists. */
export class Graph extends Relations {
  /** Each after all that it waits for. */
  readonly stages: readonly Stage[];
  /** In the order of the recipe. */
  readonly declared: readonly Stage[];
  private readonly byName: Map<string, Stage>;

  /** Number 0 is left unused, so that an unset cell is no unit task. */
  private readonly stageOfUnitTask: (Stage | undefined)[] = [undefined];
  private readonly unitOfUnitTask = new Cells();
  private readonly activeUnitTasks = new Map<Stage, { units: readonly number[]; unitTasks: readonly UnitTask[] }>();

  constructor(
    readonly outline: Outline,
    readonly state: State,
  ) {
    super(outline, state);
    this.stages = buildStages(outline, this.kinds, state);
    this.byName = new Map(this.stages.map((stage) => [stage.name, stage]));
    this.declared = outline.tasks.flatMap(({ name }) => this.byName.get(name) ?? []);
  }

  stageNamed(name: string): Stage | undefined {
    return this.byName.get(name);
  }

  unitTask(stage: Stage, unit: number): UnitTask {
    const { firstUnitTasks } = stage.of;
    if (firstUnitTasks.get(unit) === 0) {
      firstUnitTasks.set(unit, this.stageOfUnitTask.length);
      for (const sibling of stage.of.stages) this.unitOfUnitTask.set(this.stageOfUnitTask.push(sibling) - 1, unit);
    }
    return (firstUnitTasks.get(unit) + stage.slot) as UnitTask;
  }

  instance(unitTask: UnitTask, replica = 0): Instance {
    return new Instance(unitTask, replica, this.stageOf(unitTask), this.unitOf(unitTask));
  }

  /** `widths` says how many replicas there are. */
  instancesOf(unitTask: UnitTask, widths: Widths): Instance[] {
    return range(widths.widthOf(unitTask)).map((replica) => this.instance(unitTask, replica));
  }

  /** The instance that a record of the journal is about, unless it is gone from the recipe or from `widths`. */
  findInstance(key: InstanceKey, widths: Widths): Instance | undefined {
    const unitTask = this.find(key);
    if (unitTask === undefined) return undefined;
    const stage = this.stageOf(unitTask);
    const replica = range(widths.widthOf(unitTask)).find((index) => suffixOf(stage, index) === key.replica);
    return replica === undefined ? undefined : this.instance(unitTask, replica);
  }

  /** The unit task of another stage on the same unit. */
  sibling(unitTask: UnitTask, stage: Stage): UnitTask {
    return this.unitTask(stage, this.unitOf(unitTask));
  }

  /** On every active unit. */
  unitTasksOf(stage: Stage): readonly UnitTask[] {
    const units = this.active(stage.of);
    const known = this.activeUnitTasks.get(stage);
    if (known?.units === units) return known.unitTasks;
    tuneCompilerFor(units.length);
    const unitTasks = units.map((unit) => this.unitTask(stage, unit));
    this.activeUnitTasks.set(stage, { units, unitTasks });
    return unitTasks;
  }

  /** Nothing when the recipe no longer has that task on that kind. */
  find({ task, kind, unit }: UnitTaskKey): UnitTask | undefined {
    const stage = this.byName.get(task);
    const found = stage?.kind === kind ? stage.of.units.find(unit) : undefined;
    return stage && found !== undefined ? this.unitTask(stage, found) : undefined;
  }

  stageOf(unitTask: UnitTask): Stage {
    return this.stageOfUnitTask[unitTask]!;
  }

  unitOf(unitTask: UnitTask): number {
    return this.unitOfUnitTask.get(unitTask);
  }

  keyOf(unitTask: UnitTask, replica?: number): InstanceKey {
    return keyOf(this.stageOf(unitTask), this.unitOf(unitTask), replica);
  }

  nameOf(unitTask: UnitTask, replica?: number): string {
    return instanceName(this.keyOf(unitTask, replica));
  }

  forEachDependency(unitTask: UnitTask, visit: (dependency: UnitTask, link: Link) => void): void {
    const { of, links, slot } = this.stageOf(unitTask);
    const unit = this.unitOf(unitTask);
    for (const link of links) {
      if (link.to.of === of && !link.toAll) visit((unitTask - slot + link.to.slot) as UnitTask, link);
      else for (const other of this.awaited(link, unit)) visit(this.unitTask(link.to, other), link);
    }
  }

  someDependency(unitTask: UnitTask, matches: (dependency: UnitTask, link: Link) => boolean): boolean {
    let isFound = false;
    this.forEachDependency(unitTask, (dependency, link) => {
      isFound ||= matches(dependency, link);
    });
    return isFound;
  }

  /** Units that were dropped from their list are searched too. */
  findDependent(unitTask: UnitTask, matches: (dependent: UnitTask, link: Link) => boolean): UnitTask | undefined {
    for (const link of this.stageOf(unitTask).dependents) {
      const units = this.awaiting(link, this.unitOf(unitTask));
      // Units tend to finish in order, so a search for unfinished work ends soonest from the back.
      for (let at = units.length - 1; at >= 0; at--) {
        const dependent = this.unitTask(link.from, units[at]!);
        if (matches(dependent, link)) return dependent;
      }
    }
    return undefined;
  }

  /** The units of `link.to` that a unit of `link.from` waits for. */
  awaited(link: Link, unit: number, isListIn?: IsListIn): readonly number[] {
    return this.related(link.toAll ? this.whole : link.from.of, link.toAll ? 0 : unit, link.to.of, isListIn);
  }

  /** The units of `link.from` that wait, or once waited, for a unit of `link.to`. */
  awaiting({ from, to, toAll }: Link, unit: number): readonly number[] {
    return toAll ? this.known(from.of) : this.everRelated(to.of, unit, from.of);
  }
}

function keyOf(stage: Stage, unit: number, replica: number | undefined): InstanceKey {
  return {
    task: stage.name,
    kind: stage.kind,
    unit: stage.of.units.keyOf(unit),
    replica: replica === undefined ? undefined : suffixOf(stage, replica),
  };
}

/** Counts are stored plus one, so that an unset cell means "not counted". */
function counted(cell: number): number | undefined {
  return cell === 0 ? undefined : cell - 1;
}
