import { readFileSync } from 'node:fs';
import { isAbsolute, relative } from 'node:path';
import { isWithin, unreadable } from '../common/files.ts';
import type { CampaignOptions } from '../run/locate.ts';
import type { RunOptions } from '../run/options.ts';
import type { Question } from '../run/questions.ts';
import type { LaunchStatus } from './server/launch-records.ts';
import type { Offer } from './server/sync.ts';
import type { Target } from './targets.ts';

// What the two ends say to each other. They are the same build, so nothing here has a version.

export type Fragment = { readonly name: string; readonly text?: string };

export interface Order {
  readonly target: Pick<Target, 'name' | 'kind' | 'host' | 'dir' | 'hook' | 'shepherdArgs'>;
  readonly fragments: readonly Fragment[];
  readonly options: RunOptions;
}

export interface Card {
  readonly name: string;
  readonly workflow: string;
  readonly hash: string;
  readonly setup: string;
  /** A setting is for a variable that says `secret: true`. */
  readonly setsSecret: boolean;
  readonly toRun: number;
  readonly questions: readonly Question[];
  /** The dry-run's JSON if that was asked for, or else its lines. */
  readonly shown: object | string[];
  readonly launches: readonly LaunchStatus[];
}

export type Launched =
  | { readonly stateDir: string; readonly job?: string; readonly pid?: number; readonly gpus?: readonly number[] }
  /** Provably, nothing was started. */
  | { readonly refusal: string; readonly code: number };

export type Reader = 'status' | 'report' | 'logs' | 'why';

export interface Read {
  readonly code: number;
  readonly error?: string;
  readonly launches: readonly LaunchStatus[];
}

export type Request =
  | { readonly op: 'check'; readonly id: string }
  | { readonly op: 'receive'; readonly id: string; readonly offer: Offer }
  | { readonly op: 'launches'; readonly doubted: readonly string[] }
  | { readonly op: 'plan'; readonly order: Order; readonly doubted: readonly string[] }
  | { readonly op: 'launch'; readonly order: Order; readonly nonce: string }
  | { readonly op: 'cancel'; readonly name: string; readonly options: object; readonly doubted: readonly string[] }
  | {
      readonly op: 'read';
      readonly command: Reader;
      readonly args: readonly unknown[];
      readonly options: CampaignOptions;
      readonly fragments: readonly Fragment[];
      readonly doubted: readonly string[];
    };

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
