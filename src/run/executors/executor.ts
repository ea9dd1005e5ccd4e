import type { Allocation, StepShape } from '../../backends/types.ts';
import type { Runner } from '../../runner/runner.ts';

/** A runner's place for one task. */
export interface Slot {
  readonly runner: Runner;
  readonly number: number;
  /** Other tasks may be running in the same runner. */
  readonly isShared: boolean;
  /** One more place in the same runner. */
  another(): Slot;
  release(): void;
}

/** What a runner is wanted for: one instance, or one unit's stay of a group. */
export interface Purpose {
  readonly name: string;
  readonly shape: StepShape;
  readonly timeout: number | undefined;
  readonly isGroup: boolean;
}

/** Where attempts run: an allocation that is held, or a queue that takes a job for each. */
export interface Executor {
  readonly allocation: Pick<
    Allocation,
    'jobId' | 'nodeList' | 'hosts' | 'assignsGpus' | 'endsAt' | 'askToStop' | 'token' | 'dial' | 'cluster'
  > &
    Partial<Pick<Allocation, 'step'>>;
  slotFor(purpose: Purpose): Promise<Slot>;
  /** A runner of its own on this machine, for a task whose output comes through the driver. */
  streamedSlot(): Slot;
  /** Waits until no task of a runner that went away can still be running. */
  outlive(runner: Runner, host: string): Promise<void>;
  /** Nothing for an executor that cannot change under us. */
  status?: Allocation['status'];
  close(): Promise<void>;
}
