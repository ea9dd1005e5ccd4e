import TinyQueue from 'tinyqueue';
import { getOrCreate } from '../common/collections.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Stage } from '../plan/stages.ts';
import type { Needs } from './types.ts';

/** A unit task whose dependencies are done, until its last attempt has ended. */
export interface Job {
  readonly unitTask: UnitTask;
  readonly stage: Stage;
  readonly needs: Needs;
  readonly rank: number;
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

/**
 * Jobs with a replica to start. Those of one stage ask for the same, so only the first of each need be tried. The
 * exception is a job whose group holds a host, which has that to itself.
 */
export class JobQueue {
  /** The jobs to try, in order. */
  readonly heads: Job[] = [];
  private readonly queued = new Set<Job>();
  private readonly lines = new Map<Stage, { readonly heap: TinyQueue<Job>; head?: Job }>();
  private readonly grouped = new Map<UnitTask, Job>();

  constructor(private readonly isBooked: (unitTask: UnitTask) => boolean) {}

  add(job: Job): void {
    if (this.queued.has(job)) return;
    this.queued.add(job);
    if (job.stage.group) this.grouped.set(job.unitTask, job);
    this.line(job);
  }

  remove(job: Job): void {
    if (!this.queued.delete(job)) return;
    this.grouped.delete(job.unitTask);
    this.skip(job);
    this.advance(job.stage);
  }

  /** The job is not tried until its group's stay changes. */
  skip(job: Job): void {
    const at = this.heads.indexOf(job);
    if (at >= 0) this.heads.splice(at, 1);
  }

  /** A group has taken a host, has room on it again, or has left it. */
  groupRunChanged(members: readonly UnitTask[]): void {
    for (const job of members.flatMap((unitTask) => this.grouped.get(unitTask) ?? [])) {
      this.skip(job);
      this.line(job);
    }
  }

  private line(job: Job): void {
    const isBooked = this.holdsHost(job);
    if (!isBooked) getOrCreate(this.lines, job.stage, () => ({ heap: new TinyQueue<Job>([], inOrder) })).heap.push(job);
    this.advance(job.stage);
    if (isBooked) this.insert(job);
  }

  /** Brings the first job of the stage among the heads. */
  private advance(stage: Stage): void {
    const line = this.lines.get(stage);
    if (!line) return;
    const { heap, head } = line;
    while (heap.length > 0 && (!this.queued.has(heap.peek()!) || this.holdsHost(heap.peek()!))) heap.pop();
    line.head = heap.peek();
    if (line.head === head) return;
    if (head) this.skip(head);
    if (line.head) this.insert(line.head);
  }

  private insert(job: Job): void {
    const { heads } = this;
    let [low, high] = [0, heads.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (inOrder(heads[middle]!, job) < 0) low = middle + 1;
      else high = middle;
    }
    if (heads[low] !== job) heads.splice(low, 0, job);
  }

  private holdsHost({ stage, unitTask }: Job): boolean {
    return stage.group !== undefined && this.isBooked(unitTask);
  }
}

/** Earlier units first; within a unit, the stage nearest its end. */
function inOrder(a: Job, b: Job): number {
  return a.rank - b.rank || b.stage.depth - a.stage.depth || a.unitTask - b.unitTask;
}
