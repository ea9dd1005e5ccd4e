import { range, sum } from '../../src/common/collections.ts';
import { digestOf } from '../../src/common/digest.ts';
import { randomFrom } from './support.ts';

/**
 * What the campaign's files would hold, worked out the slow and obvious way and with none of spflow's planning.
 * A node here is `{task, unit}`, and what it makes is a digest of all that went into it.
 */
export class Model {
  /** By `level/parent`, as last written. */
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

  constructor({ kinds, tasks }, { seed, roots }) {
    Object.assign(this, { kinds, tasks, seed, roots: range(roots).map((index) => `1u${index}`) });
  }

  /** Call after any change. */
  changed() {
    this.#expected.clear();
  }

  taskNamed = (name) => this.tasks.find((task) => task.name === name);
  listerAt = (level) => this.taskNamed(this.kinds[level - 1].listedBy);
  keyOf = ({ task, unit }, replica = '') => `${task.name}[${unit}]${replica}`;

  /** What a list would say if it were made now. Neighbours overlap, and editing a lister changes its lists. */
  truthOf(level, parent) {
    const version = this.listerAt(level)?.version ?? 0;
    if (level === 1)
      return this.listerAt(1) ? this.roots.slice(version % 2 && this.roots.length > 1 ? 1 : 0) : this.roots;
    const random = randomFrom(`${this.seed} ${parent} ${version}`);
    const near = () => `${level}u${Number(parent.slice(2)) + Math.floor(random() * 3)}`;
    return [...new Set([near(), near()])].sort();
  }

  below(level, units, to) {
    if (level === to) return units;
    return this.below(
      level + 1,
      [...new Set(units.flatMap((unit) => this.lists.get(`${level + 1}/${unit}`) ?? []))],
      to,
    );
  }

  unitTasksOf = (task) => this.below(0, [''], task.level).map((unit) => ({ task, unit }));
  nodes = () => this.tasks.flatMap(this.unitTasksOf);

  related({ task: { level }, unit }, task) {
    if (task.level >= level) return this.below(level, [unit], task.level).map((other) => ({ task, unit: other }));
    return this.unitTasksOf(task).filter((above) => this.below(task.level, [above.unit], level).includes(unit));
  }

  /** Those that enter what it makes: its dependencies, and whatever lists the units that it waits for. */
  sourcesOf(unitTask) {
    const { needs, after, level } = unitTask.task;
    const deepest = Math.max(level, ...[...needs, ...after].map((name) => this.taskNamed(name).level));
    const listers = range(deepest - level).flatMap((step) => this.listerAt(level + step + 1) ?? []);
    return [...new Set([...listers, ...needs.map(this.taskNamed)])].flatMap((task) => this.related(unitTask, task));
  }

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
    const looksUp = ({ level, needs }) =>
      needs.map(this.taskNamed).some((other) => other.level > 0 && other.level < level);
    return this.tasks.some((task) => task.allowFailed || looksUp(task));
  }

  get temporaryBytes() {
    return sum([...this.disk.values()].map(({ product }) => (product.life === 'temporary' ? product.size : 0)));
  }

  /** Room for one root unit with all that it stands on, and for all that tasks without a unit, or services, make or read. */
  roomForOneUnit() {
    const { lists } = this;
    this.lists = new Map();
    for (let level = 1; level <= this.kinds.length; level++) {
      for (const parent of this.below(0, [''], level - 1))
        this.lists.set(`${level}/${parent}`, this.truthOf(level, parent));
    }
    const isGathered = (task, { readers }) =>
      [task, ...readers.map(this.taskNamed)].some(({ level, service }) => level === 0 || service);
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
      const add = (unitTask) => unitTask.task.level > 0 && nodes.set(this.keyOf(unitTask), unitTask);
      for (const task of this.tasks) if (task.level > 0) this.related({ task: { level: 1 }, unit }, task).forEach(add);
      for (const unitTask of nodes.values()) {
        const members = this.tasks.filter(
          (task) => task === unitTask.task || (task.group && task.group === unitTask.task.group),
        );
        for (const { name, needs, after } of members)
          for (const other of [name, ...needs, ...after]) this.related(unitTask, this.taskNamed(other)).forEach(add);
      }
      return nodes.values();
    };
    const units = this.kinds.length > 0 ? this.below(0, [''], 1) : [];
    const room = bytesOf(this.nodes(), true) + Math.max(0, ...units.map((unit) => bytesOf(closureOf(unit), false)));
    this.lists = lists;
    return room;
  }
}
