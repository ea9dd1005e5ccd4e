import { getOrCreate, range } from '../../common/collections.ts';
import { counted } from '../../common/words.ts';
import type { Recipe, Task } from '../../recipe/types.ts';
import { Ancestry, placementOrder, replicaName } from './order.ts';
import { type NodeRequest, nodeRequestOf, refuse } from './request.ts';
import { Reservations } from './reservations.ts';

export type { Assignment };

export interface Placement {
  /** `replica` is 0 for a task without replicas. */
  of(task: Task, replica: number): Assignment;
}

/** Fixes the nodes and GPUs of a plain recipe's tasks before anything runs, as sflow does, or throws a `RecipeError`. */
export function placeTasks({ tasks }: Pick<Recipe, 'tasks'>): Placement {
  const order = placementOrder(tasks);
  const holders = tasks.filter(({ resources }) => resources.gpus || resources.nodes?.releaseAfter);
  const ancestry = new Ancestry(order, holders);
  const backends = new Map<string, { nodes: readonly number[]; held: Reservations }>();
  const placers = new Map<string, Placer>();
  for (const task of tasks) {
    const { name, nodes: size } = task.backend;
    const { nodes, held } = getOrCreate(backends, name, () => ({
      nodes: range(size),
      held: new Reservations(ancestry),
    }));
    placers.set(task.name, new Placer(task, nodeRequestOf(task, nodes), held));
  }
  for (const { task, end } of order) placers.get(task.name)!.placeUpTo(end);
  return { of: (task, replica) => placers.get(task.name)!.slots[replica]! };
}

interface Assignment {
  /** Indices into the backend's nodes. */
  readonly nodes: readonly number[];
  /** The same on each of those nodes. */
  readonly gpus: readonly number[];
}

type Gpus = NonNullable<NodeRequest['gpus']>;

const NO_GPUS: readonly number[] = [];

function gpuRun(start: number, length: number): number[] {
  const numbers: number[] = [];
  while (numbers.length < length) numbers.push(start + numbers.length);
  return numbers;
}

function gpusWanted(gpus: Gpus): string {
  if (gpus.by === 'indices') return `GPU ${gpus.indices.join(',')}`;
  return gpus.length === 1 ? 'a free GPU' : `${gpus.length} free GPUs in a row`;
}

/** Places the replicas of one task, in order. */
class Placer {
  readonly slots: Assignment[] = [];
  /** Its ancestors are all placed, so a node that was too full for one replica is too full for the rest. */
  private searchFrom = 0;
  private meetsReservation = false;
  private reservationsSeen = 0;

  constructor(
    private readonly task: Task,
    private readonly request: NodeRequest,
    private readonly held: Reservations,
  ) {}

  /** Places the replicas up to `end`, between which no other task takes anything. */
  placeUpTo(end: number): void {
    const { task, held, request } = this;
    const reserves = task.resources.nodes?.releaseAfter;
    if (!reserves && this.reservationsSeen < held.reservations) {
      this.reservationsSeen = held.reservations;
      this.meetsReservation ||= request.pool.some((node) => !held.isNodeFree(node, task));
    }
    for (let replica = this.slots.length; replica < end; replica++) {
      const nodes = this.chooseNodes(replica, reserves !== undefined || this.meetsReservation);
      const gpus = this.chooseGpus(replica, nodes);
      if (reserves) {
        for (const node of nodes) held.holdNode(node, { task, replica, releaseAfter: reserves });
      }
      if (request.gpus && request.gpus.by !== 'replica') {
        const hold = { task, replica, releaseAfter: task.resources.gpus?.releaseAfter };
        for (const node of nodes) held.holdGpus(node, gpus, hold);
      }
      this.slots.push({ nodes, gpus });
    }
  }

  private chooseNodes(replica: number, contested: boolean): readonly number[] {
    const { task, held } = this;
    const { pool, nodes, gpus } = this.request;
    const isFree = (node: number): boolean => held.isNodeFree(node, task);
    if (nodes.by === 'all') {
      if (contested && !pool.every(isFree)) this.noRoom('some of its nodes are reserved', pool, false);
      return pool;
    }
    if (nodes.by === 'gpus' && gpus) {
      const found = this.firstNodes(nodes.count, (node) => isFree(node) && this.gpusFit(node, gpus));
      return found ?? this.noRoom(`it needs ${gpusWanted(gpus)} on ${this.share(nodes.count)}`, pool, true);
    }
    if (contested) {
      const found = this.firstNodes(nodes.count, isFree);
      return found ?? this.noRoom(`it needs ${this.share(nodes.count)} free of reservations`, pool, false);
    }
    const start = task.replicas?.sequential ? 0 : replica * nodes.count;
    if (start + nodes.count > pool.length) {
      const others = start > 0 ? `, and the parallel replicas before it take ${start}` : '';
      this.noRoom(`it needs ${this.share(nodes.count)}${others}`, [], false);
    }
    return pool.slice(start, start + nodes.count);
  }

  private firstNodes(count: number, suits: (node: number) => boolean): number[] | undefined {
    const { pool } = this.request;
    const found: number[] = [];
    for (let position = this.searchFrom; position < pool.length; position++) {
      const node = pool[position];
      if (node === undefined || !suits(node)) continue;
      if (found.length === 0) this.searchFrom = position;
      if (found.push(node) === count) return found;
    }
    return undefined;
  }

  private gpusFit(node: number, gpus: Gpus): boolean {
    if (gpus.by === 'indices') return this.held.areGpusFree(node, gpus.indices, this.task);
    return this.held.firstGap(node, gpus.length, this.task) !== undefined;
  }

  private chooseGpus(replica: number, nodes: readonly number[]): readonly number[] {
    const { gpus } = this.request;
    if (!gpus) return NO_GPUS;
    if (gpus.by === 'replica') return gpuRun(replica * gpus.length, gpus.length);
    const full = nodes.filter((node) => !this.gpusFit(node, gpus));
    if (full.length > 0) this.noRoom(`it needs ${gpusWanted(gpus)} on node ${full[0]}`, full, true);
    if (gpus.by === 'indices') return gpus.indices;
    const starts = nodes.flatMap((node) => this.held.firstGap(node, gpus.length, this.task) ?? []);
    const odd = starts.findIndex((start) => start !== starts[0]);
    if (odd > 0) {
      this.noRoom(
        `it needs the same GPUs on every node, but the free ones begin at ${starts[0]} on node ${nodes[0]} and at ` +
          `${starts[odd]} on node ${nodes[odd]}; choose them with gpus.indices`,
        nodes,
        true,
      );
    }
    return gpuRun(starts[0]!, gpus.length);
  }

  private share(count: number): string {
    const { length } = this.request.pool;
    return `${counted(count, 'node')}${length < this.task.backend.nodes ? ` of the ${length} it may use` : ''}`;
  }

  private noRoom(problem: string, nodes: readonly number[], withGpus: boolean): never {
    const { task } = this;
    const { name, nodes: size, gpusPerNode } = task.backend;
    const gpus = withGpus && gpusPerNode ? ` with ${counted(gpusPerNode, 'GPU')}${size > 1 ? ' each' : ''}` : '';
    const head = `Task "${replicaName(task, this.slots.length)}" does not fit on backend "${name}"`;
    const holders = this.held.describe(nodes, task, withGpus).map((line) => `\n  ${line}`);
    return refuse(task, `${head} (${counted(size, 'node')}${gpus}): ${problem}.${holders.join('')}`);
  }
}
