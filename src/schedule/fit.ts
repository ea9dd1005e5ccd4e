// The rule of `fit_requests`: what one task's next instance gets, given what its last ones used.
import { getOrCreate, sum } from '../common/collections.ts';
import { MEGABYTE } from '../common/quantities.ts';
import type { Request } from './types.ts';

/** Nothing is concluded from fewer instances. */
const FEWEST = 3;
/** Older measurements are forgotten, so that one outlier does not set the size of a whole survey. */
export const REMEMBERED = 200;
/** Over the most that was seen. The more instances were seen, the less is left to surprise. */
export const HEADROOM = { few: { memory: 1.5, time: 3 }, many: { memory: 1.2, time: 2 } };
export const MANY = 20;
const LEAST = { memory: 256 * MEGABYTE, seconds: 300 };
/** A saving of less than a tenth is not worth a failure. */
const WORTH = 0.9;
const MOST_SLOWDOWN = 0.1;
/** One instance in this many gets all its CPUs, or a task that could use more would never show it. */
const CHECK_EVERY = 40;

/** What a finished instance was given, and what it used. */
export interface Use {
  readonly cpus: number;
  readonly seconds: number;
  readonly cpuSeconds: number;
  readonly peakMemory: number;
}

export function enoughMemory(peak: number, { memory }: typeof HEADROOM.few): number {
  return Math.max(LEAST.memory, roundedUp((peak * memory) / MEGABYTE) * MEGABYTE);
}

export function enoughSeconds(longest: number, { time }: typeof HEADROOM.few): number {
  return Math.max(LEAST.seconds, roundedUp((longest * time) / 60) * 60);
}

/** For a task that keeps `load` CPUs busy on average. A tenth of a CPU is left to the shell and the system. */
export function enoughCpus(load: number): number {
  return Math.max(1, Math.ceil(load - 0.1));
}

/** To a whole number with two significant digits. */
function roundedUp(value: number): number {
  const step = 10 ** Math.max(0, Math.floor(Math.log10(value)) - 1);
  return Math.ceil(value / step) * step;
}

/** The latest values of one figure. */
class Recent {
  private readonly values: number[] = [];
  most = 0;

  get count(): number {
    return this.values.length;
  }

  get mean(): number {
    return sum(this.values) / this.values.length;
  }

  add(value: number): void {
    const dropped = this.values.push(value) > REMEMBERED ? this.values.shift() : undefined;
    this.most = dropped === this.most ? Math.max(...this.values) : Math.max(this.most, value);
  }
}

/**
 * The CPUs for instances that ask for `asked`. An average load hides bursts, so it only proves a generous number safe.
 * A few instances try a smaller one, which the rest then get if those did their work no more than a tenth slower.
 */
class CpuFit {
  /** By the CPUs that they had: the loads of finished instances, and how many are under way. */
  private readonly loads = new Map<number, Recent>();
  private readonly underway = new Map<number, number>();
  private sinceCheck = 0;
  private choice: { readonly cpus: number; readonly trial?: number } | undefined;

  constructor(private readonly asked: number) {}

  get next(): number {
    const { asked } = this;
    if (this.sinceCheck >= CHECK_EVERY && !this.underway.get(asked)) return asked;
    this.choice ??= this.choose();
    const { cpus, trial } = this.choice;
    return trial && this.loadsOn(trial).count + (this.underway.get(trial) ?? 0) < FEWEST ? trial : cpus;
  }

  /** If every trial went well. */
  get fewest(): number {
    const { count, most } = this.loadsOn(this.asked);
    return count < FEWEST ? this.asked : Math.min(this.asked, enoughCpus(most));
  }

  count(cpus: number, change: number): void {
    this.underway.set(cpus, (this.underway.get(cpus) ?? 0) + change);
  }

  add({ cpus, cpuSeconds, seconds }: Use): void {
    this.loadsOn(Math.min(cpus, this.asked)).add(cpuSeconds / seconds);
    this.sinceCheck = cpus >= this.asked ? 0 : this.sinceCheck + 1;
    this.choice = undefined;
  }

  private choose(): { cpus: number; trial?: number } {
    const { asked } = this;
    const { count, most, mean } = this.loadsOn(asked);
    if (count < FEWEST) return { cpus: asked };
    // At worst all its work comes in bursts that fill every CPU, and takes load * (1/cpus - 1/asked) longer.
    const safe = Math.max(this.fewest, Math.min(asked, Math.ceil(1 / (MOST_SLOWDOWN / most + 1 / asked))));
    for (let cpus = this.fewest; cpus < safe; cpus *= 2) {
      const tried = this.loadsOn(cpus);
      if (tried.count < FEWEST) return { cpus: safe, trial: cpus };
      if (tried.mean * (1 + MOST_SLOWDOWN) >= mean) return { cpus };
    }
    return { cpus: safe };
  }

  private loadsOn(cpus: number): Recent {
    return getOrCreate(this.loads, cpus, () => new Recent());
  }
}

/** Memory and time are kept as shares of what each instance asked for, since that may depend on its unit. */
export class Fit {
  private readonly memory = new Recent();
  private readonly time = new Recent();
  private readonly cpus = new Map<number, CpuFit>();

  add(asked: Request, use: Use): void {
    // It was too short to be sampled, or ran where the runner cannot see it.
    if (use.peakMemory === 0 || use.seconds === 0) return;
    if (asked.memory > 0) this.memory.add(use.peakMemory / asked.memory);
    if (asked.timeout) this.time.add(use.seconds / asked.timeout);
    if (asked.cpus > 1) this.cpusOf(asked).add(use);
  }

  /** What was given was too little. A sample may miss the peak, so the retry's own figures are not enough. */
  outgrown(resource: 'memory' | 'timeout', asked: Request, given: Request): void {
    const share = (given[resource] ?? 0) / (asked[resource] ?? 0);
    if (share < 1) (resource === 'memory' ? this.memory : this.time).add(share * HEADROOM.few.memory);
  }

  /** An instance has been given `cpus` (+1), or has given them back (-1). */
  count(asked: Request, cpus: number, change: number): void {
    if (asked.cpus > 1) this.cpusOf(asked).count(cpus, change);
  }

  /** With `isHopeful`, the CPUs are those that trials have yet to confirm. */
  of(asked: Request, isHopeful = false): Request {
    const lowered = (figure: number, { most, count }: Recent, enough: typeof enoughMemory): number => {
      const fitted = count < FEWEST ? figure : enough(most * figure, HEADROOM[count < MANY ? 'few' : 'many']);
      return fitted <= figure * WORTH ? fitted : figure;
    };
    return {
      cpus: asked.cpus > 1 ? this.cpusOf(asked)[isHopeful ? 'fewest' : 'next'] : asked.cpus,
      memory: lowered(asked.memory, this.memory, enoughMemory),
      timeout: asked.timeout && lowered(asked.timeout, this.time, enoughSeconds),
    };
  }

  private cpusOf({ cpus }: Request): CpuFit {
    return getOrCreate(this.cpus, cpus, () => new CpuFit(cpus));
  }
}
