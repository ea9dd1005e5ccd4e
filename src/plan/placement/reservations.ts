import type { ReleaseAfter, Task } from '../../recipe/types.ts';
import { type Ancestry, replicaName } from './order.ts';

interface Hold {
  readonly task: Task;
  readonly replica: number;
  /** As written in the recipe, if it is. */
  readonly releaseAfter: ReleaseAfter | undefined;
}

const MAX_LISTED = 16;

/**
 * Who holds the nodes and GPUs of one backend. Only the latest holder of each is kept: it took over from its own
 * ancestors, so whoever may follow it may follow them too.
 */
export class Reservations {
  /** How often a node has been reserved. */
  reservations = 0;
  private readonly nodeHolds = new Map<number, Hold>();
  private readonly gpuHolds = new Map<number, (Hold | undefined)[]>();

  constructor(private readonly ancestry: Ancestry) {}

  holdNode(node: number, hold: Hold): void {
    this.nodeHolds.set(node, hold);
    this.reservations++;
  }

  holdGpus(node: number, gpus: readonly number[], hold: Hold): void {
    const holds = this.gpuHolds.get(node) ?? [];
    for (const gpu of gpus) holds[gpu] = hold;
    this.gpuHolds.set(node, holds);
  }

  /** A reservation keeps out only the tasks that have a `nodes` block. */
  isNodeFree(node: number, task: Task): boolean {
    return !task.resources.nodes || !this.blocks(this.nodeHolds.get(node), task);
  }

  areGpusFree(node: number, gpus: readonly number[], task: Task): boolean {
    const holds = this.gpuHolds.get(node);
    return !holds || gpus.every((gpu) => !this.blocks(holds[gpu], task));
  }

  /** Where the lowest run of `length` free GPUs begins. */
  firstGap(node: number, length: number, task: Task): number | undefined {
    const holds = this.gpuHolds.get(node) ?? [];
    let start = 0;
    for (let gpu = 0; gpu < holds.length && gpu < start + length; gpu++) {
      if (this.blocks(holds[gpu], task)) start = gpu + 1;
    }
    return start + length <= task.backend.gpusPerNode! ? start : undefined;
  }

  /** One line for each holder that is in the way of `task` on these nodes. */
  describe(nodes: readonly number[], task: Task, withGpus: boolean): string[] {
    const obstacles: [what: string, hold: Hold][] = [];
    for (const node of nodes) {
      const whole = this.nodeHolds.get(node);
      if (whole && !this.isNodeFree(node, task)) obstacles.push([`node ${node}`, whole]);
      const held = new Map<Hold, number[]>();
      for (const [gpu, hold] of withGpus ? (this.gpuHolds.get(node) ?? []).entries() : []) {
        if (hold && this.blocks(hold, task)) held.set(hold, [...(held.get(hold) ?? []), gpu]);
      }
      for (const [hold, gpus] of held) obstacles.push([`node ${node}, GPU ${gpus.join(',')}`, hold]);
    }
    const lines = obstacles
      .slice(0, MAX_LISTED)
      .map(([what, hold]) => `${what}: held by ${replicaName(hold.task, hold.replica)}, ${whyHeld(hold, task)}`);
    return obstacles.length > MAX_LISTED ? [...lines, `and ${obstacles.length - MAX_LISTED} more`] : lines;
  }

  private blocks(hold: Hold | undefined, task: Task): boolean {
    return hold !== undefined && !(isReleased(hold) && this.ancestry.precedes(hold.task, task));
  }
}

/** Whether it is given up by the time the holder's dependents start. A service is then still running. */
function isReleased({ task, releaseAfter }: Hold): boolean {
  return releaseAfter === 'task_ready' || (releaseAfter !== 'workflow_completion' && task.readiness.length === 0);
}

function whyHeld(hold: Hold, task: Task): string {
  if (hold.releaseAfter === 'workflow_completion') return 'which has release_after: workflow_completion';
  if (!isReleased(hold)) return 'a service that runs on once it is ready (release_after: task_ready would share it)';
  if (hold.task === task) return 'a parallel replica';
  return `which may run at the same time, as ${task.name} does not depend on it`;
}
