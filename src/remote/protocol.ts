import { readFileSync } from 'node:fs';
import { isAbsolute, relative } from 'node:path';
import type { ExitCode } from '../common/errors.ts';
import { isWithin, unreadable } from '../common/files.ts';
import type { CampaignOptions } from '../run/locate.ts';
import type { RunOptions } from '../run/options.ts';
import type { Question } from '../run/questions.ts';
import type { LaunchStatus } from './server/launch-records.ts';
import type { SyncAnswer, SyncRequest } from './server/sync.ts';
import type { Target } from './targets.ts';

// What the two ends say to each other. They are the same build, so nothing here has a version.

export type Fragment = { readonly name: string; readonly text?: string };

export interface RemoteRun {
  readonly target: Pick<Target, 'name' | 'kind' | 'host' | 'dir' | 'hook' | 'shepherdArgs'>;
  readonly fragments: readonly Fragment[];
  readonly options: RunOptions;
}

export type ApprovedRun = RemoteRun & { readonly options: { readonly expect: string } };

export interface RemotePlan {
  readonly name: string;
  readonly workflow: string;
  readonly hash: string;
  readonly setup: string;
  /** A setting is for a variable that says `secret: true`. */
  readonly setsSecret: boolean;
  readonly questions: readonly Question[];
  /** The dry-run's JSON if that was asked for, or else its lines. */
  readonly shown: object | string[];
  readonly launches: readonly LaunchStatus[];
}

export type Launched =
  | { readonly stateDir: string; readonly job?: string; readonly pid?: number; readonly gpus?: readonly number[] }
  /** Provably, nothing was started. */
  | { readonly refusal: string; readonly code: ExitCode };

export type ReadCommand = 'status' | 'report' | 'logs' | 'why';

export interface ReadAnswer {
  readonly code: ExitCode;
  readonly error?: string;
  readonly launches: readonly LaunchStatus[];
}

export type RemoteRequest =
  | { readonly op: 'check'; readonly id: string }
  | { readonly op: 'receive'; readonly id: string; readonly source: SyncRequest }
  | { readonly op: 'launches'; readonly unconfirmed: readonly string[] }
  | { readonly op: 'plan'; readonly run: RemoteRun; readonly unconfirmed: readonly string[] }
  | { readonly op: 'launch'; readonly run: ApprovedRun; readonly nonce: string }
  | { readonly op: 'cancel'; readonly name: string; readonly options: object; readonly unconfirmed: readonly string[] }
  | {
      readonly op: 'read';
      readonly command: ReadCommand;
      readonly args: readonly unknown[];
      readonly options: CampaignOptions;
      readonly fragments: readonly Fragment[];
      readonly unconfirmed: readonly string[];
    };

/** The value that answers each request. It is null where the target has another build than `id`. */
export interface Answers {
  readonly check: true | null;
  readonly receive: SyncAnswer | null;
  readonly launches: LaunchStatus[];
  readonly plan: RemotePlan;
  readonly launch: Launched;
  readonly cancel: ReadAnswer;
  readonly read: ReadAnswer;
}

export function fragmentsOf({ fragments }: Target): Fragment[] {
  return fragments.map(({ name, path }) => {
    if (!path) return { name };
    try {
      return { name, text: readFileSync(path, 'utf8') };
    } catch (error) {
      throw unreadable(path, error);
    }
  });
}

/** A file of this folder has the same relative name there. */
export function filesThere(files: readonly string[]): string[] {
  return files.map((file) => (isAbsolute(file) && isWithin(file, process.cwd()) ? relative('.', file) : file));
}

/** Sets spflow's own lines apart from whatever a login prints. */
export const MARK = '@@spflow';

export type RemoteReply<T> = { readonly value: T } | { readonly error: string; readonly code: ExitCode };
