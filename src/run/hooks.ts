import type { StartRecord, Verdict } from '../journal/records.ts';
import type { Instance } from '../plan/graph.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { LiveAttempt, Underway } from './underway.ts';

/** What a hook may see of a run. */
export interface LiveRun {
  readonly id: string;
  readonly workflow: Workflow;
  readonly underway: Underway;
  /** Aborted when the run stops. */
  readonly signal: AbortSignal;
  notice(message: string): void;
}

/** How a feature such as uploads or monitors takes part in one run. */
export interface Hook {
  /** The attempt's script has been started. */
  started?(live: LiveAttempt, start: StartRecord): void;
  /** It has passed its checks, and its success is not yet recorded. It can still be made a failure. */
  succeeded?(live: LiveAttempt): Promise<Verdict['failure']>;
  /** However it ended. */
  ended?(live: LiveAttempt): void;
  /** Nothing more will run, and the allocations are still held. */
  finishing?(): Promise<void>;
  /** The run's folder is complete. Says whether the run may still count as a success. */
  finished?(signal: AbortSignal, wasStopped: boolean): Promise<boolean>;
}

/** Like `Hook.succeeded`, for the attempts of a driver that died before it could record their success. */
export type LateHook = (instance: Instance, start: StartRecord) => Promise<Verdict['failure']>;

/** The features that the command line adds to runs. */
export interface Hooks {
  forRun(run: LiveRun): Promise<Hook[]>;
  forRecovery(workflow: Workflow, notice: (message: string) => void): LateHook;
}
