import { setTimeout as pause } from 'node:timers/promises';
import { batchSystem } from '../../backends/index.ts';
import { getOrCreate } from '../../common/collections.ts';
import { backoff } from '../../common/retry.ts';
import type { Scheduler } from '../../schedule/scheduler.ts';
import type { Executors } from './executors.ts';

/** Tells the scheduler what has become of allocations. While the batch system is silent, nothing is concluded or tried again. */
export class Inspections {
  lastLoss: string | undefined;
  private readonly underway = new Map<number, Promise<void>>();

  constructor(
    private readonly executors: Executors,
    private readonly scheduler: Scheduler,
    private readonly notice: (message: string) => void,
    private readonly signal: AbortSignal,
  ) {}

  /** Attempts that are lost together share one look. */
  inspect(id: number): Promise<void> {
    return getOrCreate(this.underway, id, () => this.look(id).finally(() => this.underway.delete(id)));
  }

  private async look(id: number): Promise<void> {
    const delay = backoff(1000, 30_000);
    for (let looks = 1; ; looks++) {
      const executor = this.executors.get(id);
      const status = await executor?.status?.();
      if (!status) return;
      if (status.state === 'live') {
        const left = new Set(status.hosts);
        const lostHosts = executor!.allocation.hosts.flatMap(({ name }, host) => (left.has(name) ? [] : [host]));
        return this.scheduler.observed(id, { lostHosts, endsAt: status.endsAt && status.endsAt / 1000 });
      }
      if (status.state === 'ended') {
        this.lastLoss = status.why;
        this.notice(`An allocation has ended: ${status.why}.`);
        return this.scheduler.observed(id, { ended: true });
      }
      if (looks === 1) this.notice(`Waiting for ${batchSystem().name} to answer: ${status.why.split('\n')[0]}`);
      await pause(delay(), undefined, { signal: this.signal });
    }
  }
}
