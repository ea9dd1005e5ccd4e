import { getOrCreate, range, sum } from '../../src/common/collections.ts';
import { digestOf } from '../../src/common/digest.ts';
import { kindsAbove, meet } from './scenarios.ts';
import { randomFrom } from './support.ts';

/**
 * What the campaign's files would hold, worked out the slow and obvious way and with none of spflow's planning.
 * A node here is `{task, unit}`, and what it makes is a digest of all that went into it.
 */
export class Model {
  /** By `kind/parent`, as last written. */
  lists = new Map();
  /** By node, how often it was forced or lost a final product. */
  generations = new Map();
  /** By node of a split, how many chunks it was last cut into. */
  widths = new Map();
  /** By instance, what its last success made. */
  made = new Map();
  /** By `instance/product`. */
  disk = new Map();
  /** The `allow_failed` nodes that have run in this run, and on what. */
  settled = new Map();
  #expected = new Map();
  #units = new Map();
  #meetings = new Map();

  constructor({ kinds, tasks }, { seed, roots }) {
    Object.assign(this, { kinds, tasks, seed, roots: range(roots).map((index) => `1u${index}`) });
  }

  /** Call after any change. */
  changed() {
    this.#expected.clear();
  }

  setList(kind, parent, units) {
    this.lists.set(`${kind}/${parent}`, units);
    this.#units.clear();
  }

  taskNamed = (name) => this.tasks.find((task) => task.name === name);
  kindNamed = (name) => this.kinds.find((kind) => kind.name === name);
  listerOf = (kind) => this.taskNamed(this.kindNamed(kind)?.listedBy);
  keyOf = ({ task, unit }, replica = '') => `${task.name}[${unit}]${replica}`;

  /** What a list would say if it were made now. Neighbours overlap, and editing a lister changes its lists. */
  truthOf(kind, parent) {
    const version = this.listerOf(kind)?.version ?? 0;
    const { of, refs } = this.kindNamed(kind);
    if (refs) {
      const named = this.#trueUnitsOf(refs.first);
      const pairOf = (first, at) => ({ id: `${first}-${named.at(at - 1)}`, refs: { first, second: named.at(at - 1) } });
      return named.slice(0, 3).map(pairOf);
    }
    const all = kind === 'k1' ? this.roots : ['c0', 'c1', 'c2'];
    if (!of) return all.slice(version % 2 && all.length > 1 ? 1 : 0).map((id) => ({ id }));
    const random = randomFrom(`${this.seed} ${parent} ${version}`);
    const near = () => `${kind.at(-1)}u${Number.parseInt(parent.slice(2), 10) + Math.floor(random() * 3)}`;
    return [...new Set([near(), near()])].sort().map((id) => ({ id }));
  }

  #trueUnitsOf(kind) {
    if (!kind) return [''];
    const units = this.#trueUnitsOf(this.kindNamed(kind).of).flatMap((parent) => this.truthOf(kind, parent));
    return [...new Set(units.map(({ id }) => id))];
  }

  /** By id, each unit that the lists reach, with all that it is or lies under as `kind=id`. */
  unitsOf(kind) {
    if (!this.#units.has(kind)) this.#units.set(kind, kind ? this.#workOut(this.kindNamed(kind)) : new Map([['', []]]));
    return this.#units.get(kind);
  }

  #workOut({ name, of = '', refs = {}, factors }) {
    const units = new Map();
    const add = (id, ...above) => units.set(id, [...(units.get(id) ?? [`${name}=${id}`]), ...above.flat()]);
    for (const [first, one] of factors ? this.unitsOf(factors[0]) : []) {
      for (const [second, other] of this.unitsOf(factors[1]))
        if (this.#meet(factors[0], one, factors[1], other)) add(`${first}+${second}`, one, other);
    }
    for (const [parent, above] of factors ? [] : this.unitsOf(of)) {
      for (const unit of this.lists.get(`${name}/${parent}`) ?? []) {
        const named = Object.entries(refs).map(([column, kind]) => this.unitsOf(kind).get(unit.refs[column]));
        if (!named.includes(undefined)) add(unit.id, above, ...named);
      }
    }
    return units;
  }

  /** The rule, word for word. */
  #meet(kind, above, otherKind, otherAbove) {
    return getOrCreate(this.#meetings, `${kind} ${otherKind}`, () => meet(this.kinds, kind, otherKind)).every(
      (common) => above.some((one) => one.startsWith(`${common}=`) && otherAbove.includes(one)),
    );
  }

  unitTasksOf = (task) => [...this.unitsOf(task.kind).keys()].map((unit) => ({ task, unit }));
  nodes = () => this.tasks.flatMap(this.unitTasksOf);

  related({ task: { kind }, unit }, task) {
    if (task.kind === kind) return [{ task, unit }];
    const own = this.unitsOf(kind).get(unit) ?? [];
    const others = [...this.unitsOf(task.kind)].filter(([, above]) => this.#meet(kind, own, task.kind, above));
    return others.map(([other]) => ({ task, unit: other }));
  }

  /** Those that enter what it makes: its dependencies, and whatever lists the units that it waits for. */
  sourcesOf(unitTask) {
    const { needs, after, kind } = unitTask.task;
    const read = [...needs, ...after].flatMap((name) => kindsAbove(this.kinds, this.taskNamed(name).kind));
    const own = kindsAbove(this.kinds, kind);
    const listers = read.flatMap((other) => (!own.includes(other) && this.listerOf(other)) || []);
    return [...new Set([...listers, ...needs.map(this.taskNamed)])].flatMap((task) => this.related(unitTask, task));
  }

  /** So too on a unit that no dependent is related to, such as one that is in no pair. */
  isTarget = (unitTask) =>
    unitTask.task.products.some(({ life }) => life === 'final') ||
    !this.tasks.some((task) => task.needs.includes(unitTask.task.name) && this.related(unitTask, task).length > 0);

  replicasOf = (unitTask) => range(this.widths.get(this.keyOf(unitTask)) ?? unitTask.task.replicas ?? 1);

  /** The files of `source` that `node` reads. */
  filesRead(unitTask, source) {
    const products = source.task.products.filter(({ readers }) => readers.includes(unitTask.task.name));
    return this.replicasOf(source).flatMap((replica) =>
      products.map((product) => ({ path: `${this.keyOf(source, replica)}/${product.name}`, replica, product })),
    );
  }

  digestOf(unitTask, sources) {
    const key = this.keyOf(unitTask);
    const upstream = sources.map((source) => this.expected(source)).sort();
    return digestOf(`${key} ${unitTask.task.version} ${this.generations.get(key) ?? 0} ${upstream}`);
  }

  expected(unitTask) {
    const key = this.keyOf(unitTask);
    if (!this.#expected.has(key)) {
      const sources = this.sourcesOf(unitTask).filter(
        (source) => !unitTask.task.allowFailed || this.isUpToDate(source),
      );
      this.#expected.set(key, this.settled.get(key) ?? this.digestOf(unitTask, sources));
    }
    return this.#expected.get(key);
  }

  isUpToDate(unitTask) {
    return this.replicasOf(unitTask).every(
      (replica) => this.made.get(this.keyOf(unitTask, replica)) === this.expected(unitTask),
    );
  }

  /** Whether finished work can turn out to be stale only late in a run, when its inputs have been reclaimed. */
  get hasLateNews() {
    const looksUp = ({ kind, needs }) =>
      needs
        .map(this.taskNamed)
        .some(
          (other) =>
            other.kind !== kind &&
            !kindsAbove(this.kinds, other.kind).includes(kind) &&
            meet(this.kinds, kind, other.kind).length > 0,
        );
    return this.tasks.some((task) => task.allowFailed || looksUp(task));
  }

  get temporaryBytes() {
    return sum([...this.disk.values()].map(({ product }) => (product.life === 'temporary' ? product.size : 0)));
  }

  /** Room for one root unit with all that it stands on, and for all that tasks without a unit, or services, make or read. */
  roomForOneUnit() {
    const { lists } = this;
    this.lists = new Map();
    this.#units.clear();
    for (const { name, of = '' } of this.kinds.filter(({ factors }) => !factors)) {
      for (const parent of this.unitsOf(of).keys()) this.setList(name, parent, this.truthOf(name, parent));
    }
    // Temporary products of the second root, or for it, can make it the one by which work is taken up.
    const goesByC = this.tasks.some(({ kind, products }) =>
      products.some(
        ({ life, readers }) =>
          life === 'temporary' && [kind, ...readers.map((name) => this.taskNamed(name).kind)].includes('c'),
      ),
    );
    const isGathered = (task, { readers }) =>
      goesByC || [task, ...readers.map(this.taskNamed)].some(({ kind, service }) => kind === '' || service);
    // A split that is done keeps the chunks of an earlier, larger count.
    const bytesOf = (nodes, gathered) =>
      sum(
        [...nodes].flatMap(({ task }) =>
          task.products
            .filter((product) => product.life === 'temporary' && isGathered(task, product) === gathered)
            .map(({ size }) => size * (task.mostReplicas ?? task.replicas ?? 1)),
        ),
      );
    const closureOf = (unit) => {
      const nodes = new Map();
      const add = (unitTask) => unitTask.task.kind && nodes.set(this.keyOf(unitTask), unitTask);
      for (const task of this.tasks) this.related({ task: { kind: 'k1' }, unit }, task).forEach(add);
      for (const unitTask of nodes.values()) {
        const members = this.tasks.filter(
          (task) => task === unitTask.task || (task.group && task.group === unitTask.task.group),
        );
        for (const { name, needs, after } of members)
          for (const other of [name, ...needs, ...after]) this.related(unitTask, this.taskNamed(other)).forEach(add);
      }
      return nodes.values();
    };
    const units = this.kindNamed('k1') ? [...this.unitsOf('k1').keys()] : [];
    const room = bytesOf(this.nodes(), true) + Math.max(0, ...units.map((unit) => bytesOf(closureOf(unit), false)));
    this.lists = lists;
    this.#units.clear();
    return room;
  }
}
