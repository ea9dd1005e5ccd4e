import type { ExitCode } from '../common/errors.ts';
import type { EndRecord, StartRecord, Verdict } from '../journal/records.ts';
import type { Command } from '../operators/types.ts';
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
  finished?(signal: AbortSignal, wasStopped: boolean, exitCode: ExitCode): Promise<boolean>;
}

/** Like `Hook.succeeded`, for the attempts of a driver that died before it could record their success. */
export type LateHook = (instance: Instance, start: StartRecord) => Promise<Verdict['failure']>;

/** The features that the command line adds to runs. */
export interface Hooks {
  forRun(run: LiveRun): Promise<Hook[]>;
  forRecovery(workflow: Workflow, notice: (message: string) => void): LateHook;
}

/** What a run tells whoever shows it. */
export type RunEvent =
  | { readonly type: 'notice'; readonly message: string }
  /** A detail that only a log file wants, such as one check of a probe. */
  | { readonly type: 'trace'; readonly name: string; readonly message: string }
  | {
      readonly type: 'started';
      readonly start: StartRecord;
      readonly command: Command;
      readonly hosts: readonly string[];
      readonly gpus: readonly number[];
    }
  | { readonly type: 'request'; readonly argv: readonly string[] }
  | { readonly type: 'output'; readonly name: string; readonly lines: readonly string[] }
  | { readonly type: 'ready'; readonly start: StartRecord }
  /** A service that was ready ends a second time, with no `record` unless it failed. */
  | { readonly type: 'ended'; readonly name: string; readonly record?: EndRecord; readonly start?: StartRecord };

export type Observer = (event: RunEvent) => void;
