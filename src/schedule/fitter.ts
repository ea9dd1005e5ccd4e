import { getOrCreate } from '../common/collections.ts';
import type { Instance } from '../plan/graph.ts';
import type { Stage } from '../plan/stages.ts';
import { Fit, type Use } from './fit.ts';
import type { Needs, Policy, Request } from './types.ts';

/** Keeps each task's `Fit`, and applies it to the parts of a request that may be lowered. */
export class Fitter {
  private readonly fits = new Map<Stage, Fit>();

  constructor(private readonly policy: Policy) {}

  /** `needs` itself, unless something is lowered. */
  fit(stage: Stage, needs: Needs): Needs {
    return this.policy.fitsRequests ? this.lowered(stage, needs, false) : needs;
  }

  /** The least that fitting could come to, whether or not it is on. */
  bestFit(stage: Stage, needs: Needs): Needs {
    return this.lowered(stage, needs, true);
  }

  /** `given` has been reserved for an instance (+1), or is free again (-1). */
  count(stage: Stage, needs: Needs, given: Request, change: number): void {
    if (this.policy.fitsRequests && needs.fittable) this.of(stage).count(needs, given.cpus, change);
  }

  succeeded(instance: Instance, needs: Needs, { cpus }: Request): void {
    if (needs.fittable) this.of(instance.stage).add(needs, useOf(instance, cpus));
  }

  outgrown(stage: Stage, resource: 'memory' | 'timeout', needs: Needs, given: Request): void {
    this.of(stage).outgrown(resource, needs, given);
  }

  private lowered(stage: Stage, needs: Needs, isHopeful: boolean): Needs {
    const { fittable } = needs;
    if (!fittable) return needs;
    const fitted = this.of(stage).of(needs, isHopeful);
    const cpus = fittable.cpus ? fitted.cpus : needs.cpus;
    const memory = fittable.memory ? fitted.memory : needs.memory;
    const timeout = fittable.timeout ? fitted.timeout : needs.timeout;
    const isSame = cpus === needs.cpus && memory === needs.memory && timeout === needs.timeout;
    return isSame ? needs : { ...needs, cpus, memory, timeout };
  }

  private of(stage: Stage): Fit {
    return getOrCreate(this.fits, stage, () => {
      const { policy } = this;
      const fit = new Fit();
      for (const instance of (policy.fitsRequests && policy.measuredOf?.(stage)) || []) {
        const cpus = Math.round(instance.cell('coreSeconds') / instance.cell('seconds'));
        fit.add(policy.needsOf(stage, instance.unit), useOf(instance, cpus));
      }
      return fit;
    });
  }
}

function useOf({ rows, unit }: Instance, cpus: number): Use {
  const { seconds, cpuSeconds, peakMemory } = rows;
  return { cpus, seconds: seconds.get(unit), cpuSeconds: cpuSeconds.get(unit), peakMemory: peakMemory.get(unit) };
}
