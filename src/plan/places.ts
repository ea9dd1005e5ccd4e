import { join, resolve } from 'node:path';
import { getOrCreate } from '../common/collections.ts';
import { digestOf, foldText } from '../common/digest.ts';
import { isWithin } from '../common/files.ts';

import { lazyMapping, type Mapping, mappingOf, overlay, type Value } from '../expression/index.ts';
import type { Cut, Sites } from '../journal/records.ts';
import { flatKey, parentInKey } from '../journal/unit-keys.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Recipe, Scopes, Task, Text, UnitKind } from '../recipe/types.ts';
import type { Graph, Node } from './graph.ts';
import { type Kind, replicaCount, type Stage, suffixOf } from './stages.ts';

const NOTHING = mappingOf({});

/** The closed range of one chunk. Sizes differ by at most one, and the larger come last. */
function chunkOf({ total, count }: Pick<Cut, 'total' | 'count'>, index: number): { first: number; last: number } {
  const chunks = Math.min(count, total);
  const size = Math.floor(total / chunks);
  const before = (at: number): number => at * size + Math.max(0, at - (chunks - (total % chunks)));
  return { first: before(index) + 1, last: before(index + 1) };
}

/** Where each unit and instance keeps its files, and the part of its context that is known without running anything. */
export class Places {
  private readonly tasks: Map<string, Task>;
  private readonly dirs = new Map<Kind, Map<number, string>>();

  constructor(
    readonly recipe: Recipe,
    readonly graph: Graph,
    readonly scopes: Scopes,
    /** The run folder of a plain recipe, or a campaign's state. */
    readonly runDir: string,
    /** The folder of each group that holds a host now, by `groupKey`. */
    readonly groupDirs = new Map<string, string>(),
  ) {
    this.tasks = new Map(recipe.tasks.map((task) => [task.name, task]));
  }

  taskOf(stage: Stage): Task {
    return this.tasks.get(stage.name)!;
  }

  declarationOf(kind: Kind): UnitKind {
    return this.recipe.campaign!.kinds.find(({ name }) => name === kind.name)!;
  }

  unitDir(kind: Kind, unit: number): string {
    if (!kind.parent) return this.recipe.workspaceDir;
    return getOrCreate(
      getOrCreate(this.dirs, kind, () => new Map()),
      unit,
      () => {
        const { dir, shared } = this.declarationOf(kind);
        const { workspaceDir } = this.recipe;
        const key = kind.units.ids[unit]!;
        const parent = this.parentValue(kind, key);
        // It was listed before `shared` or `of` was edited, and today's `dir` could name a present unit's folder.
        if (shared === false ? !parent : key.includes('/')) return join(workspaceDir, kind.name, key);
        const own = mappingOf({ unit: this.unitValue(kind, unit), ...(parent && { parent }) });
        return this.pathOf(dir, overlay(own, this.scopes.of()), workspaceDir);
      },
    );
  }

  /** Unique to the campaign, the group and the unit, so that two campaigns can share a node. */
  groupKey(node: Node): string {
    const { group, of } = this.graph.stageOf(node);
    return `spflow-${digestOf(this.runDir).toString(36)}-${group}-${flatKey(of.units.ids[this.graph.unitOf(node)]!)}`;
  }

  groupDir(node: Node): string {
    return this.groupDirs.get(this.groupKey(node)) ?? join('/node-local', this.groupKey(node));
  }

  /** What an instance's own paths resolve against. */
  dirOf(node: Node, replica: number): string {
    if (!this.recipe.campaign) return join(this.runDir, this.graph.nameOf(node, replica));
    return this.unitDir(this.graph.stageOf(node).of, this.graph.unitOf(node));
  }

  /** An instance's name without its unit. */
  instanceStem(node: Node, replica: number): string {
    const stage = this.graph.stageOf(node);
    return stage.replicas ? `${stage.name}_${suffixOf(stage, replica)}` : stage.name;
  }

  logOf(node: Node, replica: number): string {
    const stage = this.graph.stageOf(node);
    const file = `${this.instanceStem(node, replica)}.log`;
    if (!this.recipe.campaign) return join(this.dirOf(node, replica), file);
    return join(stage.of.parent ? this.dirOf(node, replica) : this.runDir, 'logs', file);
  }

  productPath(node: Node, replica: number, product: number, cut?: Cut): string {
    const declared = this.taskOf(this.graph.stageOf(node)).products[product];
    if (!declared) return this.groupDir(node);
    const { path, at, name } = declared;
    const scope = path.constant ? NOTHING : this.scopeOf(node, replica, cut);
    const rendered = path.render(scope);
    if (rendered.trim() === '')
      fail(`the path of product "${name}" of ${this.graph.nameOf(node, replica)} is empty`, at);
    return this.pathOf(path, scope, this.dirOf(node, replica), rendered);
  }

  /** A workspace may be moved or copied whole, so paths inside it count from there. */
  siteOf(path: string): number {
    const { workspaceDir } = this.recipe;
    return foldText(1, isWithin(path, workspaceDir) ? path.slice(workspaceDir.length) : `/${path}`) % 1e9 || 1;
  }

  /** Those of final products are left out: a failed attempt leaves them as they were. */
  sitesOf(node: Node, replica: number): Sites | undefined {
    const sites: Record<string, number> = {};
    for (const [product, { name, life }] of this.graph.stageOf(node).products.entries()) {
      if (life !== 'local' && life !== 'final') sites[name] = this.siteOf(this.productPath(node, replica, product));
    }
    for (const [index, path] of this.signsOf(node, replica).entries()) sites[`sign ${index}`] = this.siteOf(path);
    return Object.keys(sites).length > 0 ? sites : undefined;
  }

  /** The files that speak for an attempt, beside its products: its manifest, its result file and its lists. */
  signsOf(node: Node, replica: number): string[] {
    const { completeness, result } = this.taskOf(this.graph.stageOf(node));
    const texts = [completeness?.manifest, result && 'file' in result ? result.file : undefined];
    return [...texts.flatMap((text) => (text ? [this.ownPath(text, node, replica)] : [])), ...this.listPathsOf(node)];
  }

  listPathsOf(node: Node): string[] {
    return this.graph.stageOf(node).lists.flatMap((kind) => {
      const { source } = this.declarationOf(kind);
      return 'file' in source ? [this.listPath(kind, this.graph.unitOf(node), source.file)] : [];
    });
  }

  /** A path that spflow or the task will write to, resolved against the instance's folder. */
  ownPath(text: Text, node: Node, replica: number): string {
    return this.pathOf(text, this.scopeOf(node, replica), this.dirOf(node, replica));
  }

  /** An empty cell names no input. */
  inputPath(text: Text, node: Node, replica: number): string | undefined {
    const path = text.render(this.scopeOf(node, replica));
    return path.trim() === '' ? undefined : resolve(this.recipe.workspaceDir, path);
  }

  listPath(kind: Kind, parent: number, file: Text): string {
    const own = kind.parent!.parent ? { parent: this.unitValue(kind.parent!, parent) } : {};
    return resolve(this.recipe.workspaceDir, file.render(overlay(mappingOf(own), this.scopes.of())));
  }

  /** Adds `unit`, `replica` and `products` to the recipe's own contexts. */
  scopeOf(node: Node, replica: number, cut?: Cut): Mapping {
    const stage = this.graph.stageOf(node);
    const task = this.taskOf(stage);
    const own = lazyMapping(
      () => ['unit', 'replica', 'products', 'group'],
      (key) => {
        if (key === 'unit') return stage.of.parent && this.unitValue(stage.of, this.graph.unitOf(node));
        if (key === 'group') return stage.group && mappingOf({ dir: this.groupDir(node) });
        if (key === 'replica') return this.replicaValue(node, replica, cut);
        return key === 'products' ? this.productsValue(node, replica) : undefined;
      },
    );
    const sweep = stage.replicas?.salts && task.replicas!.sweep(replica);
    return overlay(own, this.scopes.of(task, sweep));
  }

  unitValue(kind: Kind, unit: number): Mapping {
    return lazyMapping(
      () => [...new Set(['id', 'name', 'dir', ...Object.keys(kind.units.columnsOf(unit) ?? {})])],
      (key) => {
        if (key === 'id') return kind.units.idOf(unit);
        return key === 'dir' ? this.unitDir(kind, unit) : kind.units.fieldOf(unit, key);
      },
    );
  }

  /** The replicas of a node as they were last cut, whatever its identity. */
  widthOf(node: Node): number {
    const { replicas, ledger } = this.graph.stageOf(node);
    const cut = replicas?.split ? ledger.cuts.get(this.graph.unitOf(node)) : undefined;
    return cut ? Math.min(cut.count, cut.total) : replicaCount({ replicas });
  }

  /** Another task's node on the same unit, or its only node. */
  neighbour(node: Node, name: string): Node | undefined {
    const stage = this.graph.stageNamed(name);
    if (stage?.of === this.graph.whole) return this.graph.node(stage, 0);
    return stage?.of === this.graph.stageOf(node).of ? this.graph.node(stage, this.graph.unitOf(node)) : undefined;
  }

  /** One value, or a list of them for a task with replicas. */
  perReplica(node: Node, pick: (replica: number) => Value | undefined): Value | undefined {
    if (!this.graph.stageOf(node).replicas) return pick(0);
    const values = Array.from({ length: this.widthOf(node) }, (_, replica) => pick(replica));
    return values.includes(undefined) ? undefined : (values as Value[]);
  }

  /** Only a unit that is its parent's own has one. */
  private parentValue({ parent: above }: Kind, key: string): Mapping | undefined {
    const parentKey = parentInKey(key);
    const parent = parentKey === undefined ? undefined : above?.units.find(parentKey);
    return above && parent !== undefined ? this.unitValue(above, parent) : undefined;
  }

  private replicaValue(node: Node, index: number, given: Cut | undefined): Mapping {
    const { replicas, ledger } = this.graph.stageOf(node);
    if (!replicas?.split) return mappingOf({ index, number: index + 1, count: this.widthOf(node) });
    // Until it is cut, a split is planned as one item a replica.
    const count = replicas.suffixes.length;
    const cut = given ?? ledger.cuts.get(this.graph.unitOf(node)) ?? { total: count, count };
    return mappingOf({ index, number: index + 1, count: Math.min(cut.count, cut.total), ...chunkOf(cut, index) });
  }

  private productsValue(node: Node, replica: number): Mapping {
    const { graph } = this;
    const namesOf = (of: Node): string[] => graph.stageOf(of).products.map(({ name }) => name);
    const pathOf = (of: Node, index: number, name: string): string | undefined =>
      namesOf(of).includes(name) ? this.productPath(of, index, namesOf(of).indexOf(name)) : undefined;
    return lazyMapping(
      () => namesOf(node),
      (name) => {
        const other = namesOf(node).includes(name) ? undefined : this.neighbour(node, name);
        if (other === undefined) return pathOf(node, replica, name);
        return lazyMapping(
          () => namesOf(other),
          (product) => this.perReplica(other, (index) => pathOf(other, index, product)),
        );
      },
    );
  }

  private pathOf(text: Text, scope: Mapping, base: string, path = text.render(scope)): string {
    if (!text.constant && /(^|\/)\.\.(\/|$)/.test(path)) {
      for (const { path: keys, offset } of text.references) {
        const [root, field] = keys;
        const unit = root === 'unit' || root === 'parent' ? (scope.get(root) as Mapping | undefined) : undefined;
        const data = field && field !== 'dir' ? unit?.get(field) : undefined;
        if (typeof data === 'string' && data.includes('..')) {
          fail(`${root}.${field} is "${data}", and data in a path may not hold ".."`, text.locate(offset));
        }
      }
    }
    // Most paths are plain, and `resolve` would be the larger part of what they cost.
    return /^[\w-]+([./][\w-]+)*$/.test(path) && base !== '/' ? `${base}/${path}` : resolve(base, path);
  }
}
