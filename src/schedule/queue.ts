import TinyQueue from 'tinyqueue';
import { getOrCreate } from '../common/collections.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Stage } from '../plan/stages.ts';
import type { Needs } from './types.ts';

/** A unit task whose dependencies are done, until its last attempt has ended. */
export interface QueuedTask {
  readonly unitTask: UnitTask;
  readonly stage: Stage;
  readonly needs: Needs;
  readonly rank: number;
  /** Goes before `rank`, and is 0 outside the tail of a run. NaN until it is first queued. */
  urgency: number;
  /** Replicas to start, the next one last. */
  readonly pending: number[];
  /** Attempts that have started or wait for a retry, and have neither ended nor become ready. */
  unsettled: number;
  failed: boolean;
  /** Something that it reads has gone, so it must wait for that again. */
  recalled: boolean;
  /** A plain recipe's service that had been ready is being started again, so its unit task has been concluded already. */
  revived?: boolean;
  /** The scheduler's count of disturbances when its dependencies were last found in order. */
  checkedAt: number;
  /** How often later work has taken capacity that it could not use. */
  passedOver: number;
}

/** Only what has one is in the queue. */
export function nextReplica({ pending }: QueuedTask): number {
  return pending.at(-1)!;
}

/**
 * Tasks with a replica to start. Those of one stage go in order, so only the first of each need be tried. The
 * exception is a task whose group holds a host, which has that to itself.
 */
export class TaskQueue {
  /** The tasks to try, in order. */
  readonly heads: QueuedTask[] = [];
  private readonly queued = new Set<QueuedTask>();
  private readonly lines = new Map<Stage, { readonly heap: TinyQueue<QueuedTask>; head?: QueuedTask }>();
  private readonly grouped = new Map<UnitTask, QueuedTask>();

  constructor(
    private readonly hasHost: (unitTask: UnitTask) => boolean,
    private readonly urgencyOf: (task: QueuedTask) => number,
  ) {}

  add(task: QueuedTask): void {
    if (this.queued.has(task)) return;
    // A task that was here before may still lie in its line's heap, whose order must not change under it.
    if (Number.isNaN(task.urgency)) task.urgency = this.urgencyOf(task);
    this.queued.add(task);
    if (task.stage.group) this.grouped.set(task.unitTask, task);
    this.line(task);
  }

  remove(task: QueuedTask): void {
    if (!this.queued.delete(task)) return;
    this.grouped.delete(task.unitTask);
    this.skip(task);
    this.advance(task.stage);
  }

  /** Asks for every urgency again. */
  reorder(): void {
    this.heads.length = 0;
    this.lines.clear();
    for (const task of this.queued) task.urgency = this.urgencyOf(task);
    for (const task of this.queued) this.line(task);
  }

  /** The task is not tried until its group's share of a host changes. */
  skip(task: QueuedTask): void {
    const at = this.heads.indexOf(task);
    if (at >= 0) this.heads.splice(at, 1);
  }

  /** A group has taken a host, has room on it again, or has left it. */
  groupRunChanged(members: readonly UnitTask[]): void {
    for (const task of members.flatMap((unitTask) => this.grouped.get(unitTask) ?? [])) {
      this.skip(task);
      this.line(task);
    }
  }

  private line(task: QueuedTask): void {
    const hasHost = this.holdsHost(task);
    if (!hasHost)
      getOrCreate(this.lines, task.stage, () => ({ heap: new TinyQueue<QueuedTask>([], inOrder) })).heap.push(task);
    this.advance(task.stage);
    if (hasHost) this.insert(task);
  }

  /** Brings the first task of the stage among the heads. */
  private advance(stage: Stage): void {
    const line = this.lines.get(stage);
    if (!line) return;
    const { heap, head } = line;
    for (let top = heap.peek(); top && (!this.queued.has(top) || this.holdsHost(top)); top = heap.peek()) heap.pop();
    line.head = heap.peek();
    if (line.head === head) return;
    if (head) this.skip(head);
    if (line.head) this.insert(line.head);
  }

  private insert(task: QueuedTask): void {
    const { heads } = this;
    let [low, high] = [0, heads.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (inOrder(heads[middle]!, task) < 0) low = middle + 1;
      else high = middle;
    }
    if (heads[low] !== task) heads.splice(low, 0, task);
  }

  private holdsHost({ stage, unitTask }: QueuedTask): boolean {
    return stage.group !== undefined && this.hasHost(unitTask);
  }
}

/** Earlier units first; within a unit, the stage nearest its end. */
function inOrder(a: QueuedTask, b: QueuedTask): number {
  return b.urgency - a.urgency || a.rank - b.rank || b.stage.depth - a.stage.depth || a.unitTask - b.unitTask;
}
