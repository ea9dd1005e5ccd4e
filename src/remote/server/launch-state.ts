import type { JobTracker } from '../../backends/batch-system.ts';
import { chainOf, liveDriver, type Shepherd, shepherdsOf, trackShepherds } from '../../backends/shepherds.ts';
import { ExitCode } from '../../common/errors.ts';
import { type liveness, markOfThisProcess, type ProcessMark } from '../../common/processes.ts';
import { History } from '../../journal/history.ts';
import type { Holder } from '../../journal/lease.ts';

/** `lost` is a proven failure of the infrastructure. `ended`: a later run has the same state folder. */
export type LaunchState =
  'unsent' | 'starting' | 'live' | 'unknown' | 'done' | 'failed' | 'cancelled' | 'lost' | 'ended';

export type StateAndNote = readonly [state: LaunchState, note: string];

/** What the target has written down of a launch. */
export interface LaunchRecords {
  readonly token: string;
  readonly at: number;
  readonly stateDir: string;
  readonly launcher: ProcessMark;
  readonly launcherLife: ReturnType<typeof liveness>;
  /** Only on Slurm. */
  readonly shepherdFiles?: readonly string[];
  readonly receipt: { readonly job?: string; readonly pid?: number } | undefined;
  wasCancelled(): boolean;
  readonly tracker: JobTracker;
}

const SLURM_IS_SILENT: StateAndNote = ['unknown', 'Slurm has not said what became of its shepherd'];

/** What has become of a launch, going by its state folder and Slurm's queue. */
export async function stateOfLaunch(launch: LaunchRecords): Promise<StateAndNote> {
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
  if (launch.wasCancelled() || shepherds.some(({ isWithdrawn }) => isWithdrawn))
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
