import { rmSync } from 'node:fs';
import type { QueueOptions, Slot } from '../../backends/executor.ts';
import type { Allocation, Host, StepShape, StepShare } from '../../backends/types.ts';
import { getOrCreate, sum } from '../../common/collections.ts';
import { tellsOfShortage } from '../../common/shortage.ts';
import { Runner } from '../../runner/runner.ts';
import { StreamedRunners } from './streamed-runners.ts';

/** Each slot costs its runner a file descriptor, and every later slot's worker one more to close. */
const MOST_SLOTS = 256;
const RESOURCES = ['cpus', 'memory', 'gpus'] as const;

interface Step {
  readonly runner: Runner;
  readonly shape: StepShape;
  readonly free: number[];
  slots: number;
}

/** The runners of one allocation. A step is shaped for one task or group, and kept for the next of that shape. */
export class Steps {
  private readonly byHost = new Map<string, Set<Step>>();
  private readonly streaming: StreamedRunners;
  /** Those that are shaped for one task or group, which could have shared a step. */
  private readonly ownSteps = new Set<Step>();
  /** The steps that cannot be done without: shared ones on each host, and one for each GPU that Slurm assigns. */
  private readonly keptBack: number;
  private everOpened = 0;
  /**
   * Slurm 22.05 never frees the CPUs of a step that was running when its job shrank, or whose slurmstepd was killed.
   * Only shared steps still start.
   */
  private hasStuckSteps: boolean;

  constructor(
    private readonly allocation: Allocation,
    /** 0 puts every task in a shared runner, which is all that a local backend needs. */
    private maxSteps: number,
    private readonly options: QueueOptions,
  ) {
    this.hasStuckSteps = allocation.hasShrunk === true;
    this.streaming = new StreamedRunners(allocation.env, options);
    for (const { name } of allocation.hosts) this.byHost.set(name, new Set());
    const needed = ({ cpus, gpus = 0 }: Host): number =>
      Math.ceil(cpus / MOST_SLOTS) + (allocation.assignsGpus ? gpus : 0);
    this.keptBack = sum(allocation.hosts.map(needed));
  }

  /** The scheduler has found room for `shape`, so once idle steps have made way, the allocation has room for it too. */
  async slotFor(shape: StepShape): Promise<Slot> {
    if (this.maxSteps === 0 || this.hasStuckSteps) return this.sharedSlot(shape);
    const steps = this.stepsOn(shape.host);
    const host = this.allocation.hosts.find(({ name }) => name === shape.host)!;
    const needsGpus = this.needsGpus(shape);
    for (;;) {
      const own = [...steps].filter((step) => !step.shape.shared);
      const idle = own.filter(({ runner, free, slots }) => runner.isOpen && free.length === slots);
      const same = idle.find((step) => RESOURCES.every((key) => step.shape[key] === shape[key]));
      if (same) return this.take(same);
      const isAtLimit = !needsGpus && this.ownSteps.size >= this.mostOwnSteps;
      // Some of all the steps that the job may ever have are kept back, for each host's tasks to share.
      const isSpent = this.everOpened >= (this.allocation.mostSteps ?? Number.POSITIVE_INFINITY) - 3 * this.byHost.size;
      const inTheWay = idle[0] ?? own.find(({ runner }) => !runner.isOpen);
      if (!needsGpus && (isSpent || (isAtLimit && !inTheWay))) return this.sharedSlot(shape);
      const fits = RESOURCES.every(
        (key) => shape[key] === 0 || sum(own.map((step) => step.shape[key])) + shape[key] <= (host[key] ?? 0),
      );
      if (!inTheWay || (fits && !isAtLimit)) return this.take(this.open(shape));
      await inTheWay.runner.close();
    }
  }

  streamedSlot(): Promise<Slot> {
    this.everOpened++;
    return this.streaming.slot();
  }

  /** The host has left the allocation, and srun may not have noticed. */
  abandon(host: string): void {
    for (const { runner } of this.stepsOn(host)) runner.channel.abandon();
  }

  /** Before these hosts are given back. */
  leave(hosts: readonly string[]): Promise<void> {
    this.hasStuckSteps = true;
    return this.close(hosts, []);
  }

  closeAll(): Promise<void> {
    return this.close([...this.byHost.keys()], [...this.streaming.open]);
  }

  private async close(hosts: readonly string[], others: readonly Runner[]): Promise<void> {
    const runners = [...others, ...hosts.flatMap((host) => [...this.stepsOn(host)].map(({ runner }) => runner))];
    // A step on a dead node would never hear that it is to end.
    const impatience = setTimeout(() => runners.map(({ channel }) => channel.abandon()), 3000);
    await Promise.all(runners.map((runner) => runner.close()));
    clearTimeout(impatience);
  }

  private get mostOwnSteps(): number {
    return this.maxSteps - this.keptBack;
  }

  /** This machine has run out of processes or files, so from now on more tasks share a step. */
  private shrink(): void {
    this.maxSteps = Math.max(1, Math.min(this.maxSteps, this.keptBack + Math.floor(this.ownSteps.size / 2)));
    for (const step of this.ownSteps) this.closeIfSpare(step);
  }

  private needsGpus({ gpus }: StepShape): boolean {
    return gpus > 0 && this.allocation.assignsGpus;
  }

  private closeIfSpare(step: Step): void {
    const isIdle = step.free.length === step.slots;
    if (isIdle && this.ownSteps.has(step) && this.ownSteps.size > this.mostOwnSteps) void step.runner.close();
  }

  private stepsOn(host: string): Set<Step> {
    return getOrCreate(this.byHost, host, () => new Set());
  }

  private sharedSlot(shape: StepShape): Slot {
    const { host } = shape;
    const hasRoom = (step: Step): boolean => step.free.length > 0 || step.slots < MOST_SLOTS;
    const step =
      [...this.stepsOn(host)].find((one) => one.shape.shared && one.runner.isOpen && hasRoom(one)) ??
      this.open({ host, cpus: 0, memory: 0, gpus: 0, shared: true });
    return this.take(step, true, this.allocation.shareOf?.(shape));
  }

  private take(step: Step, isShared = false, share?: StepShare): Slot {
    const number = step.free.pop() ?? step.slots++;
    return {
      runner: step.runner,
      number,
      isShared,
      share,
      another: () => this.take(step, true, share),
      release: () => {
        step.free.push(number);
        this.closeIfSpare(step);
      },
    };
  }

  private open(shape: StepShape): Step {
    const { journal, nextRunnerName } = this.options;
    const runner = Runner.start(nextRunnerName(), journal.stateDir, false, (argv) => this.allocation.step(shape, argv));
    const step: Step = { runner, shape, free: [], slots: 0 };
    this.stepsOn(shape.host).add(step);
    if (!shape.shared && !this.needsGpus(shape)) this.ownSteps.add(step);
    this.everOpened++;
    const forget = (): void => {
      this.stepsOn(shape.host).delete(step);
      this.ownSteps.delete(step);
      this.hasStuckSteps ||= runner.channel.wasStuck === true;
      if (!runner.place && tellsOfShortage(runner.stderr)) this.shrink();
      if (step.free.length === step.slots) rmSync(runner.recordPath, { force: true });
    };
    runner.exited.then(forget).catch(() => {});
    return step;
  }
}
