import { join } from 'node:path';
import type { JobTracker } from '../../backends/batch-system.ts';
import { batchSystem } from '../../backends/index.ts';
import { chainOf, liveDriver, type Shepherd, shepherdsOf, trackShepherds } from '../../backends/shepherds.ts';
import { ExitCode, messageOf } from '../../common/errors.ts';
import { hasEntry } from '../../common/files.ts';
import { liveness, markOfThisProcess, type ProcessMark } from '../../common/processes.ts';
import { History } from '../../journal/history.ts';
import type { Holder } from '../../journal/lease.ts';
import { namesIn, REMOTE_DIR } from '../paths.ts';
import { readRecord, writeRecord, writeRecordOnce } from '../records.ts';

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

  return stateOfLaunch({ ...claim, token: tokenOf(nonce), launcherLife, receipt, tracker });
}

/** `lost` is a proven failure of the infrastructure. `ended`: a later run has the same state folder. */
type LaunchState = 'unsent' | 'starting' | 'live' | 'unknown' | 'done' | 'failed' | 'cancelled' | 'lost' | 'ended';

type StateAndNote = readonly [state: LaunchState, note: string];

/** What is known of a launch before its state is looked at. */
interface LaunchRecords extends Claim {
  readonly token: string;
  readonly launcherLife: ReturnType<typeof liveness>;
  readonly receipt: { readonly job?: string; readonly pid?: number } | undefined;
  readonly tracker: JobTracker;
}

const SLURM_IS_SILENT: StateAndNote = ['unknown', 'Slurm has not said what became of its shepherd'];

/** What has become of a launch, going by its state folder and Slurm's queue. */
async function stateOfLaunch(launch: LaunchRecords): Promise<StateAndNote> {
  const { token, stateDir, receipt, tracker } = launch;
  const shepherds = shepherdsOf(stateDir);
  // Sending a chain's first shepherd clears the records, so another chain came after this launch.
  const rival = receipt?.job && shepherds.find((one) => one.job && chainOf(one.token) !== token);
  if (rival) return ['ended', `another run, shepherd job ${rival.job}, took over its state`];
  const found = launch.shepherdFiles ? [...(await trackShepherds(shepherds, tracker)).values()] : [];
  const job = found.find(({ is }) => is === 'live')?.job;
  if (job) return ['live', `shepherd job ${job.id} is ${job.state.toLowerCase()}`];

  const driver = await liveDriver(stateDir);
  const who = driver && `pid ${driver.pid} on ${driver.host}`;
  if (driver && isItsDriver(launch, driver)) return ['live', `its driver is ${who}`];
  // With no receipt, only the queue can tell whether its shepherd was sent.
  const [own] = launch.shepherdFiles && !receipt ? (await tracker.track([{ token }])).values() : [];
  if ([...found, own].some((one) => one?.is === 'unknown')) return SLURM_IS_SILENT;
  return driver
    ? ['ended', `another run, ${who}, took over its state`]
    : endOf(launch, shepherds, own?.job !== undefined);
}

function isItsDriver({ stateDir, receipt }: LaunchRecords, { pid, host }: Holder): boolean {
  // Read anew, since a shepherd may have started its driver while Slurm was being asked.
  if (receipt?.job) return shepherdsOf(stateDir).some(({ driver }) => driver === `${pid}@${host}`);
  return receipt?.pid === undefined || receipt.pid === pid;
}

/** Nothing of the launch is at work. */
async function endOf(launch: LaunchRecords, shepherds: readonly Shepherd[], isListed: boolean): Promise<StateAndNote> {
  const { token, at, launcher, launcherLife } = launch;
  const { run: last } = new History(launch.stateDir).state;
  // The end counts too, since a compute node's clock may be behind.
  const run = last && (last.at >= at || (last.finished?.at ?? 0) > at) ? last : undefined;
  if (!launch.receipt && !run && !isListed && !shepherds.some((shepherd) => shepherd.token === token)) {
    return launcherLife === 'dead'
      ? ['unsent', 'its launcher died before it started anything']
      : ['unknown', `its launcher on ${launcher.host} has left no receipt`];
  }
  const exitCode = run?.finished?.exitCode;
  if (exitCode === ExitCode.done) return ['done', 'it exited 0'];
  if (exitCode === ExitCode.taskFailed) return ['failed', 'a task failed'];
  if (hasEntry(pathOf(launch.nonce, 'cancelled')) || shepherds.some(({ isWithdrawn }) => isWithdrawn))
    return ['cancelled', 'by spflow cancel'];
  if (launch.shepherdFiles) {
    const [last] = (await launch.tracker.track([{ token, ...shepherds.at(-1), ifUnlisted: 'ended' }])).values();
    const job = last?.job;
    if (job?.endedBy === 'cancel') return ['cancelled', `shepherd job ${job.id} was cancelled`];
    if (job?.endedBy) return ['lost', `shepherd job ${job.id} ended in ${job.state}`];
  } else if (exitCode === undefined && launcherLife === 'dead' && launcher.boot !== markOfThisProcess().boot) {
    return ['lost', `${launcher.host} was restarted`];
  }
  if (exitCode === ExitCode.terminated || exitCode === ExitCode.interrupted)
    return ['cancelled', 'it was stopped by a signal'];
  if (exitCode) return ['failed', `it exited ${exitCode}`];
  return ['failed', run ? 'its driver died' : "its driver did not start: see the shepherd's log"];
}
