import { getOrCreate, sum } from '../common/collections.ts';
import type { CoreSeconds } from '../journal/records.ts';
import type { Stage } from '../plan/stages.ts';
import type { Fitter } from './fitter.ts';
import type { Attempt, Capacity, Needs, Size } from './types.ts';

type Host = Capacity['hosts'][number];

/** What a run has cost on a batch system. */
export class Bill {
  /** Of capacity that has been given back. */
  private closed = 0;
  private readonly open = new Map<object, { readonly cpus: number; readonly since: number }>();
  private reserved = 0;
  private used = 0;
  /** By task: what its attempts took of their nodes, and what the first of them asked for. */
  private readonly taken = new Map<Stage, { coreSeconds: number; needs: Needs; host: Host }>();

  /** From `now`, `holder` has this many CPUs. */
  hold(holder: object, cpus: number, now: number): void {
    const before = this.open.get(holder);
    if (before) this.closed += before.cpus * (now - before.since);
    if (cpus > 0) this.open.set(holder, { cpus, since: now });
    else this.open.delete(holder);
  }

  ran({ grant, instance }: Attempt, needs: Needs, host: Host, use: { seconds: number; cpuSeconds: number }): void {
    this.reserved += Math.max(1, grant.cpus) * grant.hosts.length * use.seconds;
    this.used += use.cpuSeconds;
    const taken = getOrCreate(this.taken, instance.stage, () => ({ coreSeconds: 0, needs, host }));
    taken.coreSeconds += coresTakenBy(grant, host) * use.seconds;
  }

  /** For a job that has ended, whose wait in the queue cost nothing. */
  charge(coreSeconds: number): void {
    this.closed += coreSeconds;
  }

  /** Nothing if no batch system was used. `fitter` is given when fitting is off, to tell what it would save. */
  total(now: number, fitter?: Fitter): CoreSeconds | undefined {
    const held = this.closed + sum([...this.open.values()].map(({ cpus, since }) => cpus * (now - since)));
    const savings = [...this.taken].map(([stage, { coreSeconds, needs, host }]) => {
      const fitted = fitter?.bestFit(stage, needs) ?? needs;
      return coreSeconds * (1 - coresTakenBy(fitted, host) / coresTakenBy(needs, host));
    });
    return held > 0 ? { held, reserved: this.reserved, used: this.used, savable: sum(savings) } : undefined;
  }
}

/** A request with more than its CPUs' share of a node's memory keeps other CPUs idle. */
export function coresTakenBy({ cpus, memory }: Pick<Size, 'cpus' | 'memory'>, host: Host): number {
  return Math.max(1, cpus, Number.isFinite(host.cpus) ? (memory / host.memory) * host.cpus : 0);
}
