import { type Context, contextOf, type LaunchShapes, NODES, positionContext, withRun } from './contexts.ts';
import { ancestorsOf, replicaNames } from './graph.ts';
import type { NamedInput } from './inputs.ts';
import { howToRelate, KindGraph } from './kind-graph.ts';
import type { LinkedTask } from './links.ts';
import { ANYTHING, exposedData, leaves, type MapShape, type Refusal, record, type Shape } from './references.ts';
import type { Product, Recipe, Task, Text, UnitKind } from './types.ts';

const DATA: Shape = { data: true };
const PLACED = record({
  ...leaves('gpus', 'backend', 'operator'),
  nodes: NODES,
  service: record(leaves('host', 'port', 'url')),
});
const OWN_ATTRIBUTES = ['name', 'attempt', 'cpus', 'output_dir'];
const UPLOAD_ATTRIBUTES = [...OWN_ATTRIBUTES, 'backend', 'operator', 'assigned_nodes'];

/** The products and results of earlier tasks, as seen from a unit of this kind. */
type YieldsOf = (kind: string) => Record<'products' | 'results', MapShape>;

/** What expressions can read for one unit or one instance of a task. */
export class LaunchContexts {
  private readonly tasks: ReadonlyMap<string, Task>;
  private readonly kinds: KindGraph<UnitKind>;
  private replicaNames?: ReadonlySet<string>;

  constructor(
    private readonly recipe: Recipe,
    private readonly disabled: ReadonlySet<string>,
    private readonly hasColumns: (kind: UnitKind) => boolean,
  ) {
    this.tasks = new Map(recipe.tasks.map((task) => [task.name, task]));
    this.kinds = new KindGraph(recipe.kinds);
  }

  ofDir(kind: UnitKind): Context {
    const dir = { refused: 'A kind\'s "dir" cannot read unit.dir, which it defines.' };
    const parent = kind.shared === false ? this.kinds.get(kind.of ?? '') : undefined;
    const above = parent && { parent: this.unit(parent) };
    return contextOf(this.recipe, undefined, { unit: this.unit(kind, dir), ...above });
  }

  ofPosition(kind: UnitKind): Context {
    const dir = { refused: "A position reads a unit's id, name and columns, not its dir.", always: true };
    return positionContext(contextOf(this.recipe, undefined, { unit: this.unit(kind, dir) }));
  }

  ofFile(kind: UnitKind): Context {
    const parent = this.kinds.get(kind.of ?? '');
    return contextOf(this.recipe, undefined, parent ? { parent: this.unit(parent) } : {});
  }

  of(task: LinkedTask) {
    const kind = this.kinds.get(task.forEach ?? '');
    const context = (shapes: LaunchShapes): Context => contextOf(this.recipe, task, shapes);
    const replica = replicaOf(task);
    const group = task.group
      ? record(leaves('dir'))
      : { refused: `Task "${task.name}" has no "group", so it has no group.dir.` };
    let ancestors: ReadonlySet<string> | undefined;
    const isAncestor = (other: Task): boolean => {
      ancestors ??= ancestorsOf(task, this.tasks);
      return ancestors.has(other.name);
    };
    const yieldsOf = (from: string | undefined) => ({
      results: this.upstream(task, from, isAncestor, 'results', resultsOf),
      products: this.upstream(task, from, isAncestor, 'products', (other) => this.products(other)),
    });
    const { results, products: others } = yieldsOf(task.forEach);
    const own = this.products(task);
    const noUnit = { refused: `Task "${task.name}" has no "for_each", so it has no unit. Add "for_each: KIND".` };
    const [bareUnit, unit] = kind ? [this.unit(kind), this.unit(kind, undefined, yieldsOf)] : [noUnit, noUnit];
    const units = this.units(task, yieldsOf);
    const products: Shape = {
      entries: {
        noun: 'product or task',
        keys: () => [...own.entries.keys(), ...this.tasks.keys()],
        get: (name) => {
          const [mine, theirs] = [own.entries.get(name), others.entries.get(name)];
          if (!mine || !theirs || 'refused' in theirs || this.tasks.get(name)?.products.length === 0)
            return mine ?? theirs;
          return {
            refused: `"${name}" is both this task's product and a task before it. Rename the product.`,
            always: true,
          };
        },
      },
    };
    const inputs = task.namedInputs && { inputs: inputsOf(task.namedInputs) };
    const attributes = task.spec.resources?.memory && !this.tasks.has('memory') ? ['memory'] : [];
    const placed = this.placedTasks([...OWN_ATTRIBUTES, ...attributes]);
    const whole = {
      refused: '"when", "resources" and "timeout" are the same for all replicas of one unit.',
      always: true,
    };
    return {
      /** Script, setup, env, operator and probes. */
      launch: context({ unit, units, replica, results, products, group, task: placed, ...inputs }),
      uploads: withRun(context({ unit, units, replica, results, products, task: this.placedTasks(UPLOAD_ATTRIBUTES) })),
      split: context({ unit, units, results }),
      /** `when`, `resources` and `timeout`, which are known once the tasks before it have ended. */
      settings: context({ unit, units, replica: whole, results, products: others, ...inputs }),
      floors: context({ unit, units, replica, results, products: others, ...inputs }),
      weights: context({ unit, units, results, products: others, ...inputs }),
      /** Product paths and inputs, which are known before anything has run. */
      paths: context({ unit: bareUnit, replica, group }),
      /** Floors, reason logs, the manifest and the result file. */
      checks: context({ unit: bareUnit, replica, group, products: own }),
      requirements: context({ unit, replica, results, result: ownResultsOf(task) }),
    };
  }

  isTaskOrReplica(name: string): boolean {
    if (this.tasks.has(name)) return true;
    this.replicaNames ??= new Set(this.recipe.tasks.flatMap(replicaNames));
    return this.replicaNames.has(name);
  }

  private unit(kind: UnitKind, dir: Shape | Refusal = { data: this.dirIsData(kind) }, yieldsOf?: YieldsOf): Shape {
    const { source, of, shared, factors } = kind;
    const hasRow = !factors && (!of || shared === false);
    const why = factors
      ? 'A cross has no list: read the row of one of its kinds.'
      : 'A unit that parents may share has no one row. If each parent has its own, add "shared: false".';
    const grid =
      'grid' in source ? [...source.grid].map(([column, values]) => [column, { data: !values.every(isInert) }]) : [];
    const hasColumns = this.hasColumns(kind);
    // A column named `row` hides the number. The plan looks for one in the lists that exist beforehand.
    const row = hasColumns && (!hasRow || kind.listedBy || of) ? DATA : hasRow ? ANYTHING : { refused: why };
    const fields = record({ id: ANYTHING, name: DATA, dir, row, ...Object.fromEntries(grid) });
    const named = this.kinds.namedUnits(kind.name);
    const get = (key: string): Shape | Refusal | undefined => {
      const way = named.get(key);
      const other = this.kinds.get(way?.at(-1)?.kind);
      if (!other) return fields.entries.get(key) ?? (hasColumns ? DATA : undefined);
      // A column that has the name of a kind above stays a column, unless it is a ref.
      const mayBeCell = (hasColumns || fields.entries.get(key)) && kind.refs?.[key] === undefined;
      return { ...this.otherUnit(other, yieldsOf), ...(mayBeCell ? DATA : { notWhole: `a whole ${other.name}` }) };
    };
    return { entries: { keys: () => [...fields.entries.keys(), ...named.keys()], get }, data: true };
  }

  /** A unit that is not the instance's own also has the `products` and `results` of tasks on it. */
  private otherUnit(kind: UnitKind, yieldsOf: YieldsOf | undefined): Shape {
    const shape = this.unit(kind, undefined, yieldsOf);
    const { entries } = shape;
    if (!yieldsOf || !entries) return shape;
    // Taken whole, it can only be a column of that name.
    const get = (key: string): Shape | Refusal | undefined =>
      key === 'products' || key === 'results' ? { ...yieldsOf(kind.name)[key], data: true } : entries.get(key);
    return { ...shape, entries: { ...entries, get } };
  }

  private dirIsData(kind: UnitKind): boolean {
    return readsData(kind.dir, this.ofDir(kind).shape);
  }

  private units({ name: task, forEach }: Task, yieldsOf: YieldsOf): Shape {
    const get = (name: string): Shape | Refusal | undefined => {
      const kind = this.kinds.get(name);
      if (!kind) return undefined;
      if (name === forEach) return { refused: `Task "${task}" runs for one ${name}: read it as "unit".` };
      if (!forEach || this.kinds.meetings(name, forEach).length > 0) return { item: this.otherUnit(kind, yieldsOf) };
      return { refused: `Task "${task}" runs for each ${forEach}. ${howToRelate(forEach, name, this.kinds)}` };
    };
    return { entries: { noun: 'unit kind', keys: () => this.kinds.all.map(({ name }) => name), get } };
  }

  private products(task: Task): MapShape {
    const kind = this.kinds.get(task.forEach ?? '');
    const isData = ({ path }: Product): boolean =>
      kind !== undefined && (this.dirIsData(kind) || readsData(path, record({ unit: this.unit(kind) })));
    return record(Object.fromEntries(task.products.map((product) => [product.name, { data: isData(product) }])));
  }

  /** `results` or `products` by task. Each value of a replicated task, or of one on other units, is a list, which a leaf admits. */
  private upstream(
    task: Task,
    from: string | undefined,
    isAncestor: (other: Task) => boolean,
    what: string,
    shapeOf: (other: Task) => Shape,
  ): MapShape {
    const get = (name: string): Shape | Refusal | undefined => {
      const other = this.tasks.get(name);
      if (!other) return this.disabledTask(name);
      const refuse = (refused: string): Refusal => ({ refused, always: true });
      if (other === task) {
        return refuse(
          what === 'results'
            ? 'A task cannot read its own results, except as result.NAME under "require".'
            : "Read a task's own product as products.NAME.",
        );
      }
      if (from && other.forEach && this.kinds.meetings(other.forEach, from).length === 0)
        return refuse(`Task "${name}" runs for each ${other.forEach}. ${howToRelate(from, other.forEach, this.kinds)}`);
      if (isAncestor(other)) return shapeOf(other);
      return refuse(`Task "${task.name}" reads the ${what} of "${name}", so it needs "${name}" in "depends_on".`);
    };
    return { entries: { noun: 'task', keys: () => this.tasks.keys(), get } };
  }

  private placedTasks(attributes: readonly string[]): Shape {
    const get = (name: string): Shape | Refusal | undefined => {
      if (attributes.includes(name)) return ANYTHING;
      if (this.tasks.get(name)?.replicas) return { item: PLACED };
      if (this.isTaskOrReplica(name)) return PLACED;
      if (name === 'memory')
        return { refused: 'task.memory is what the task asked for: give it resources: { memory: SIZE }.' };
      return this.disabledTask(name);
    };
    return { entries: { noun: 'task or task attribute', keys: () => [...attributes, ...this.tasks.keys()], get } };
  }

  private disabledTask(name: string): Refusal | undefined {
    if (!this.disabled.has(name)) return undefined;
    return { refused: `Task "${name}" is disabled. Give this expression a default, as in "| default('')".` };
  }
}

function isInert(value: string): boolean {
  return /^[\w.+/-]+$/.test(value);
}

function readsData(text: Text, shape: Shape): boolean {
  // A quote inside a path does not make the whole path safe.
  const references = text.references.map((reference) => ({ ...reference, exposed: true }));
  return exposedData({ ...text, references }, shape).length > 0;
}

/** The names of files that a glob or a cell gives are data. */
function inputsOf(inputs: ReadonlyMap<string, NamedInput>): Shape {
  const isData = ({ source }: Text): boolean => /[*?[{]/.test(source);
  return record(Object.fromEntries([...inputs].map(([name, { texts }]) => [name, { data: texts.some(isData) }])));
}

function replicaOf({ name, replicas }: Task): Shape | Refusal {
  if (!replicas) return { refused: `Task "${name}" has no "replicas", so it cannot read "replica".` };
  const bound = replicas.split ? ANYTHING : { refused: 'replica.first and replica.last need "replicas.split".' };
  return record({ ...leaves('index', 'number', 'count'), first: bound, last: bound });
}

function ownResultsOf(task: Task): Shape | Refusal {
  if (task.outputs.length > 0) return ANYTHING;
  return task.result ? resultsOf(task) : { refused: `Task "${task.name}" has no "result" to read.`, always: true };
}

function resultsOf({ result }: Task): Shape {
  if (result && 'file' in result) return ANYTHING;
  const shapes = (result?.patterns ?? []).map(({ name, type, aggregate }) => {
    return [name, { data: (type === 'string' || type === 'json') && aggregate !== 'count' }];
  });
  return record(Object.fromEntries(shapes));
}
