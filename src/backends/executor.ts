import { randomBytes } from 'node:crypto';
import type { Journal } from '../journal/journal.ts';
import type { AllocationRecord } from '../journal/records.ts';
import type { Runner } from '../runner/runner.ts';
import type { Allocation, StepShape, StepShare } from './types.ts';

/** How long a campaign that has stopped waits for the batch system to say that its jobs are gone. */
export const CLOSING_PATIENCE_MS = 120_000;

/** Marks a request as ours, and is in the journal before the request is sent. */
export function newToken(): string {
  return `spflow-${randomBytes(8).toString('hex')}`;
}

/** A runner's place for one task. */
export interface Slot {
  readonly runner: Runner;
  readonly number: number;
  /** Other tasks may be running in the same runner. */
  readonly isShared: boolean;
  /** Only in a step that is not shaped for its task or group. */
  readonly share?: StepShare;
  /** One more place in the same runner. */
  another(): Slot;
  release(): void;
}

/** What a runner is wanted for: one instance, or a group on one unit. */
export interface Purpose {
  readonly name: string;
  readonly shape: StepShape;
  readonly timeout: number | undefined;
  readonly isGroup: boolean;
}

/** When attempts will be cut off, in milliseconds since the epoch. */
export interface Deadlines {
  readonly endsAt?: number;
  /** The driver is then replaced, and the allocation goes on. */
  readonly handsOverAt?: number;
}

/** Where attempts run: an allocation that is held, or a queue that takes a job for each. */
export interface Executor {
  readonly allocation: Pick<
    Allocation,
    'jobId' | 'nodeList' | 'hosts' | 'assignsGpus' | 'endsAt' | 'signalStep' | 'token' | 'dial' | 'cluster'
  > &
    Partial<Pick<Allocation, 'step'>>;
  slotFor(purpose: Purpose): Promise<Slot>;
  /** A runner of its own on this machine, for a task whose output comes through the driver. */
  streamedSlot(): Promise<Slot>;
  /** Waits until no task of a runner that went away can still be running. */
  outlive(runner: Runner, host: string): Promise<void>;
  /** Only for one that is held. A queue's jobs know their own. */
  deadlines?(): Deadlines;
  /** Ends a task's own step, and waits until none of its ranks can still be running. */
  outliveStep?(step: string, hosts: readonly string[]): Promise<void>;
  /** Nothing for an executor that cannot change under us. */
  status?: Allocation['status'];
  /** Gives back some of its hosts, on which nothing runs. Returns those of them that it has had to keep. */
  shrink?(hosts: readonly number[]): Promise<number[]>;
  close(): Promise<void>;
}

export interface QueueOptions {
  readonly journal: Journal;
  /** Aborted when the run stops. */
  readonly signal: AbortSignal;
  nextRunnerName(): string;
  notice(message: string): void;
}

/** A batch job of an earlier driver that is still in the queue. */
export interface AdoptedJob {
  readonly record: AllocationRecord & { readonly runner: string; readonly holds: string };
  /** How many tasks it has been given, and the slot above those that its open attempts have. */
  readonly tasks: number;
  readonly nextSlot: number;
}
