import { join, resolve } from 'node:path';
import { getOrCreate } from '../common/collections.ts';
import { digestOf, foldText } from '../common/digest.ts';
import { isWithin } from '../common/files.ts';
import { lazyMapping, Mapping, mappingOf, overlay, type Value } from '../expression/index.ts';
import type { Cut, Sites } from '../journal/records.ts';
import { flatKey, parentInKey } from '../journal/unit-keys.ts';
import { LIFE } from '../products/lives.ts';
import { fail } from '../recipe/diagnostics.ts';
import { spell } from '../recipe/references.ts';
import type { Scopes } from '../recipe/scopes.ts';
import type { Recipe, Task, Text, UnitKind } from '../recipe/types.ts';
import type { Graph, Instance, UnitTask } from './graph.ts';
import type { Identities } from './identities.ts';
import { type InputEntry, inputEntriesOf, pathsIn } from './input-paths.ts';
import type { Kind, ListedKind } from './kinds.ts';
import { sharesFolder } from './shared-folders.ts';
import { replicaCount, type Stage, widthOfCut } from './stages.ts';
import { fieldValue } from './unit-fields.ts';

export type UnitEntries = (kind: Kind, unit: number, key: string) => Value | undefined;

const NOTHING = mappingOf({});

/** The closed range of one chunk. Without weights, sizes differ by at most one, and the larger come last. */
function chunkOf(
  { total, count, ends }: Pick<Cut, 'total' | 'count' | 'ends'>,
  index: number,
): { first: number; last: number } {
  if (ends) return { first: (ends[index - 1] ?? 0) + 1, last: ends[index] ?? total };
  const chunks = widthOfCut({ total, count });
  const size = Math.floor(total / chunks);
  const before = (at: number): number => at * size + Math.max(0, at - (chunks - (total % chunks)));
  return { first: before(index) + 1, last: before(index + 1) };
}

/** Where each unit and instance keeps its files, and the part of its context that is known without running anything. */
export class Resolver {
  readonly graph: Graph;
  private readonly tasks: Map<string, Task>;
  private readonly dirs = new Map<Kind, Map<number, string>>();

  constructor(
    readonly recipe: Recipe,
    readonly identities: Identities,
    readonly scopes: Scopes,
    /** The run folder of a plain recipe, or a campaign's state. */
    readonly runDir: string,
    /** The folder of each group that holds a host now, by `groupKey`. */
    readonly groupDirs = new Map<string, string>(),
  ) {
    this.graph = identities.graph;
    this.tasks = new Map(recipe.tasks.map((task) => [task.name, task]));
  }

  taskOf(stage: Stage): Task {
    return this.tasks.get(stage.name)!;
  }

  declarationOf(kind: Kind): UnitKind {
    return this.recipe.kinds.find(({ name }) => name === kind.name)!;
  }

  unitDir(kind: Kind, unit: number): string {
    if (!kind.parent) return this.recipe.workspaceDir;
    const dirs = getOrCreate(this.dirs, kind, () => new Map<number, string>());
    return getOrCreate(dirs, unit, () => {
      const { dir, shared, within } = this.declarationOf(kind);
      const { workspaceDir } = this.recipe;
      const key = kind.units.keyOf(unit);
      const parent = within ? undefined : this.parentValue(kind, key);
      const isStray = within
        ? !this.graph.namedUnit(kind, unit, within)
        : shared === false
          ? !parent
          : key.includes('/');
      // It was listed before `shared`, `of` or `cross` was edited, and today's `dir` could name a present unit's folder.
      if (isStray || kind.cross?.factors.some((factor) => kind.cross?.memberOf(unit, factor) === undefined))
        return join(workspaceDir, kind.name, key);
      const own = mappingOf({ unit: this.unitValue(kind, unit), ...(parent && { parent }) });
      return pathOf(dir, overlay(own, this.scopes.of()), workspaceDir);
    });
  }

  /** Unique to the campaign, the group and the unit, so that two campaigns can share a node. */
  groupKey(unitTask: UnitTask): string {
    const { stage, key } = this.graph.instance(unitTask);
    return `spflow-${digestOf(this.runDir).toString(36)}-${stage.group}-${flatKey(key.unit)}`;
  }

  groupDir(unitTask: UnitTask): string {
    return this.groupDirs.get(this.groupKey(unitTask)) ?? join('/node-local', this.groupKey(unitTask));
  }

  /** What an instance's own paths resolve against. */
  dirOf(instance: Instance): string {
    if (!this.recipe.settings.usesUnitDirs) return join(this.runDir, instance.name);
    return this.unitDir(instance.stage.of, instance.unit);
  }

  logOf(instance: Instance): string {
    const file = `${instance.stem}.log`;
    if (!this.recipe.settings.usesUnitDirs) return join(this.dirOf(instance), file);
    const { of: kind } = instance.stage;
    if (!kind.parent) return join(this.runDir, 'logs', file);
    const isShared = sharesFolder(kind, this.declarationOf(kind), instance.unit, (unit) => this.unitDir(kind, unit));
    return join(this.dirOf(instance), 'logs', isShared ? `${instance.stem}.${flatKey(instance.key.unit)}.log` : file);
  }

  productPath(instance: Instance, product: number, cut?: Cut): string {
    const declared = this.taskOf(instance.stage).products[product];
    if (!declared) return this.groupDir(instance.unitTask);
    const { path, at, name } = declared;
    const scope = path.constant ? NOTHING : this.scopeOf(instance, cut);
    const rendered = path.render(scope);
    if (rendered.trim() === '') fail(`the path of product "${name}" of ${instance.name} is empty`, at);
    return pathOf(path, scope, this.dirOf(instance), rendered);
  }

  /** A workspace may be moved or copied whole, so paths inside it count from there. */
  siteOf(path: string): number {
    const { workspaceDir } = this.recipe;
    return foldText(1, isWithin(path, workspaceDir) ? path.slice(workspaceDir.length) : `/${path}`) % 1e9 || 1;
  }

  /** Those that are set aside are left out: a failed attempt leaves them as they were. */
  sitesOf(instance: Instance): Sites | undefined {
    const sites: Record<string, number> = {};
    for (const [product, { name, life }] of instance.stage.products.entries()) {
      if (!LIFE[life].isOnHost && !LIFE[life].isSetAside)
        sites[name] = this.siteOf(this.productPath(instance, product));
    }
    for (const [index, path] of this.sideFilesOf(instance).entries()) sites[sideFileName(index)] = this.siteOf(path);
    return Object.keys(sites).length > 0 ? sites : undefined;
  }

  /** What an attempt writes beside its products: its manifest, its result file and its lists. */
  sideFilesOf(instance: Instance): string[] {
    const { completeness, result } = this.taskOf(instance.stage);
    const texts = [completeness?.manifest, result && 'file' in result ? result.file : undefined];
    const own = texts.flatMap((text) => (text ? this.ownPath(text, instance) : []));
    return [...own, ...this.listPathsOf(instance.unitTask)];
  }

  listPathsOf(unitTask: UnitTask): string[] {
    return this.graph.stageOf(unitTask).lists.flatMap((kind) => {
      const { source } = this.declarationOf(kind);
      return 'file' in source ? [this.listPath(kind, this.graph.unitOf(unitTask), source.file)] : [];
    });
  }

  /** A path that spflow or the task will write to, resolved against the instance's folder. */
  ownPath(text: Text, instance: Instance): string {
    return pathOf(text, this.scopeOf(instance), this.dirOf(instance));
  }

  inputEntries(text: Text, instance: Instance): InputEntry[] {
    return inputEntriesOf(this.recipe, text, this.scopeOf(instance));
  }

  inputPaths(text: Text, instance: Instance): string[] {
    return pathsIn(this.inputEntries(text, instance));
  }

  listPath({ parent: above }: ListedKind, parent: number, file: Text): string {
    const own = above.parent ? { parent: this.unitValue(above, parent) } : {};
    return resolve(this.recipe.workspaceDir, file.render(overlay(mappingOf(own), this.scopes.of())));
  }

  /** Adds `unit`, `replica` and its own `products` to the recipe's own contexts. */
  scopeOf(instance: Instance, cut?: Cut): Mapping {
    const { stage, unit, unitTask, replica } = instance;
    const task = this.taskOf(stage);
    const own = lazyMapping(
      () => ['unit', 'replica', 'products', 'group'],
      (key) => {
        if (key === 'unit') return stage.of.parent && this.unitValue(stage.of, unit);
        if (key === 'group') return stage.group && mappingOf({ dir: this.groupDir(unitTask) });
        if (key === 'replica') return this.replicaValue(instance, cut);
        return key === 'products' ? this.productsValue(instance) : undefined;
      },
    );
    const sweep = stage.replicas?.salts && task.replicas?.sweep(replica);
    return overlay(own, this.scopes.of(task, sweep));
  }

  /** `more` gives what a unit has beside its fields. A column of that name hides it. */
  unitValue(kind: Kind, unit: number, more?: UnitEntries): Mapping {
    const { units, cross } = kind;
    const members = cross?.factors.map(({ name }) => name) ?? [];
    return lazyMapping(
      () => [...new Set(['id', 'name', 'dir', ...members, ...Object.keys(units.columnsOf(unit) ?? {})])],
      (key) => {
        if (key === 'id') return units.idOf(unit);
        if (key === 'dir') return this.unitDir(kind, unit);
        const other = this.graph.namedUnit(kind, unit, key);
        if (other) return this.unitValue(other.kind, other.unit, more);
        return fieldValue(this, kind, unit, key) ?? more?.(kind, unit, key);
      },
    );
  }

  /** The replicas of a unit task as they were last cut, whatever its identity. */
  widthOf(unitTask: UnitTask): number {
    const { replicas, ledger } = this.graph.stageOf(unitTask);
    const cut = replicas?.split ? ledger.cuts.get(this.graph.unitOf(unitTask)) : undefined;
    return cut ? widthOfCut(cut) : replicaCount({ replicas });
  }

  /** The named task on the same unit or, if it has no units, as a whole. */
  neighbour(unitTask: UnitTask, name: string): UnitTask | undefined {
    const stage = this.graph.stageNamed(name);
    if (stage?.of === this.graph.whole) return this.graph.unitTask(stage, 0);
    return stage?.of === this.graph.stageOf(unitTask).of ? this.graph.sibling(unitTask, stage) : undefined;
  }

  /** One value, or a list of them for a task with replicas. */
  perReplica(unitTask: UnitTask, pick: (replica: number) => Value | undefined): Value | undefined {
    if (!this.graph.stageOf(unitTask).replicas) return pick(0);
    const values = Array.from({ length: this.widthOf(unitTask) }, (_, replica) => pick(replica));
    return values.includes(undefined) ? undefined : (values as Value[]);
  }

  /** Only a unit that is its parent's own has one. */
  private parentValue({ parent: above }: Kind, key: string): Mapping | undefined {
    const parentKey = parentInKey(key);
    const parent = parentKey === undefined ? undefined : above?.units.find(parentKey);
    return above && parent !== undefined ? this.unitValue(above, parent) : undefined;
  }

  private replicaValue({ unitTask, stage, unit, replica: index }: Instance, given: Cut | undefined): Mapping {
    const { replicas, ledger } = stage;
    if (!replicas?.split) return mappingOf({ index, number: index + 1, count: this.widthOf(unitTask) });
    // Until it is cut, a split is planned as one item a replica.
    const count = replicas.suffixes.length;
    const cut = given ?? ledger.cuts.get(unit) ?? { total: count, count };
    return mappingOf({ index, number: index + 1, count: widthOfCut(cut), ...chunkOf(cut, index) });
  }

  private productsValue(instance: Instance): Mapping {
    const names = instance.stage.products.map(({ name }) => name);
    return lazyMapping(
      () => names,
      (name) => (names.includes(name) ? this.productPath(instance, names.indexOf(name)) : undefined),
    );
  }
}

/** What the journal calls a side file, in place of a product's name. */
export function sideFileName(index: number): string {
  return `sign ${index}`;
}

function pathOf(text: Text, scope: Mapping, base: string, path = text.render(scope)): string {
  if (!text.constant && /(^|\/)\.\.(\/|$)/.test(path)) {
    for (const { path: keys, offset } of text.references) {
      if ((keys[0] !== 'unit' && keys[0] !== 'parent') || keys.at(-1) === 'dir') continue;
      // A ref or a cross leads on to another unit, whose cells are data too.
      const data = keys.reduce<Value | undefined>(
        (value, key) => (value instanceof Mapping && key !== null ? value.get(key) : value),
        scope,
      );
      if (typeof data === 'string' && data.includes('..'))
        fail(`${spell(keys)} is "${data}", and data in a path may not hold ".."`, text.locate(offset));
    }
  }
  // Most paths are plain, and `resolve` would be the larger part of what they cost.
  return /^[\w-]+([./][\w-]+)*$/.test(path) && base !== '/' ? `${base}/${path}` : resolve(base, path);
}
