import { join } from 'node:path';
import type { JobTracker } from '../../backends/batch-system.ts';
import { batchSystem } from '../../backends/index.ts';
import { messageOf } from '../../common/errors.ts';
import { hasEntry } from '../../common/files.ts';
import { liveness, markOfThisProcess, type ProcessMark } from '../../common/processes.ts';
import { namesIn, REMOTE_DIR } from '../paths.ts';
import { readRecord, writeRecord, writeRecordOnce } from '../records.ts';
import { type LaunchState, type StateAndNote, stateOfLaunch } from './launch-state.ts';

// The target's record of launches. A nonce is claimed once: by its launch, or by whoever came to ask about it first,
// after which that launch can no longer start.

export interface Claim {
  readonly nonce: string;
  readonly at: number;
  readonly name: string;
  readonly stateDir: string;
  readonly launcher: ProcessMark;
  /** On Slurm: the recipe's files. */
  readonly shepherdFiles?: readonly string[];
  readonly gpus?: readonly number[];
}

export type Receipt = { readonly job?: string; readonly pid?: number } | { readonly refusal: string };

export interface LaunchStatus extends Partial<Claim> {
  readonly nonce: string;
  readonly state: LaunchState;
  readonly note: string;
}

const FOLDER = join(REMOTE_DIR, 'launches');
const pathOf = (nonce: string, fact: 'claim' | 'receipt' | 'cancelled'): string => join(FOLDER, `${nonce}.${fact}`);

export const REMOTE_LOCK = join(REMOTE_DIR, 'lock');
export const tokenOf = (nonce: string): string => `spflow-${nonce}`;
export const isActive = ({ state }: LaunchStatus): boolean => ['starting', 'live', 'unknown'].includes(state);

export function claim(facts: Omit<Claim, 'at' | 'launcher'>): boolean {
  return writeRecordOnce(pathOf(facts.nonce, 'claim'), { ...facts, at: Date.now(), launcher: markOfThisProcess() });
}

export function writeReceipt(nonce: string, receipt: Receipt): void {
  writeRecord(pathOf(nonce, 'receipt'), receipt);
}

export function noteCancelled(nonce: string): void {
  writeRecord(pathOf(nonce, 'cancelled'), { at: Date.now() });
}

/** Oldest first. Each of `unconfirmed` that has not arrived is made void. */
export async function launchStatuses(unconfirmed: readonly string[] = []): Promise<LaunchStatus[]> {
  for (const nonce of unconfirmed) writeRecordOnce(pathOf(nonce, 'claim'), { nonce, at: Date.now() });
  const claims = namesIn(FOLDER)
    .filter((name) => name.endsWith('.claim'))
    .flatMap((name) => readRecord<Claim>(join(FOLDER, name)) ?? [])
    .sort((a, b) => b.at - a.at);
  const tracker = batchSystem().tracker();
  const taken = new Set<string>();
  const found: LaunchStatus[] = [];
  for (const claim of claims) {
    const [state, note] = await judge(claim, taken.has(claim.stateDir), tracker).catch(
      (error: unknown) => ['unknown', messageOf(error)] as const,
    );
    if (state !== 'unsent') taken.add(claim.stateDir);
    found.push({ ...claim, state, note });
  }
  return found.reverse();
}

async function judge(claim: Claim, isSuperseded: boolean, tracker: JobTracker): Promise<StateAndNote> {
  const { nonce, launcher } = claim;
  if (!launcher) return ['unsent', 'it never arrived, and can no longer start'];
  // Asked first, so that a launcher which ends in between is not taken for one that died.
  const launcherLife = liveness(launcher);
  const receipt = readRecord<Receipt>(pathOf(nonce, 'receipt'));
  if (receipt && 'refusal' in receipt) return ['unsent', receipt.refusal];
  if (isSuperseded) return ['ended', 'a later launch took over its state'];
  if (!receipt && launcherLife === 'alive') return ['starting', 'it is being started'];
  const wasCancelled = (): boolean => hasEntry(pathOf(nonce, 'cancelled'));
  return stateOfLaunch({ ...claim, token: tokenOf(nonce), launcherLife, receipt, wasCancelled, tracker });
}
