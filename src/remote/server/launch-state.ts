import type { Job } from '../../backends/slurm/queue.ts';
import { chainOf, fateOf, rowOf, type Shepherd, shepherdsOf } from '../../backends/slurm/shepherd/records.ts';
import { ExitCode } from '../../common/errors.ts';
import { type liveness, markOfThisProcess, type ProcessMark } from '../../common/processes.ts';
import { History } from '../../journal/history.ts';
import type { Holder } from '../../journal/lease.ts';
import { liveDriver } from '../../run/recovery/stopping.ts';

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
  /** Nothing when Slurm does not answer. */
  askSlurm(): Promise<Job[] | undefined>;
}

const INFRASTRUCTURE = ['NODE_FAIL', 'BOOT_FAIL', 'PREEMPTED'];
const SLURM_IS_SILENT: StateAndNote = ['unknown', 'Slurm has not said what became of its shepherd'];

/** What has become of a launch, going by its state folder and Slurm's queue. */
export async function stateOfLaunch(launch: LaunchRecords): Promise<StateAndNote> {
  const { token, stateDir, receipt } = launch;
  const roll = shepherdsOf(stateDir);
  // Sending a chain's first shepherd clears the roll, so another chain came after this launch.
  const rival = receipt?.job && roll.find((one) => one.job && chainOf(one.token) !== token);
  if (rival) return ['ended', `another run, shepherd job ${rival.job}, took over its state`];
  const queue = launch.shepherdFiles && (roll.length > 0 || !receipt) ? await launch.askSlurm() : [];
  const fates = roll.map((shepherd) => fateOf(shepherd, queue));
  const job = fates.find((fate) => typeof fate === 'object');
  if (job) return ['live', `shepherd job ${job.id} is ${job.state.toLowerCase()}`];

  const driver = await liveDriver(stateDir);
  const who = driver && `pid ${driver.pid} on ${driver.host}`;
  if (driver && isItsDriver(launch, driver)) return ['live', `its driver is ${who}`];
  if (!queue || fates.includes('unknown')) return SLURM_IS_SILENT;
  return driver ? ['ended', `another run, ${who}, took over its state`] : endOf(launch, roll, queue);
}

function isItsDriver({ stateDir, receipt }: LaunchRecords, { pid, host }: Holder): boolean {
  // Read anew, since a shepherd may have started its driver while Slurm was being asked.
  if (receipt?.job) return shepherdsOf(stateDir).some(({ driver }) => driver === `${pid}@${host}`);
  return receipt?.pid === undefined || receipt.pid === pid;
}

/** Nothing of the launch is at work. */
async function endOf(launch: LaunchRecords, roll: readonly Shepherd[], queue: readonly Job[]): Promise<StateAndNote> {
  const { token, at, launcher, launcherLife } = launch;
  const { run: last } = new History(launch.stateDir).state;
  // The end counts too, since a compute node's clock may be behind.
  const run = last && (last.at >= at || (last.finished?.at ?? 0) > at) ? last : undefined;
  if (!launch.receipt && !run && !rowOf({ token }, queue) && !roll.some((shepherd) => shepherd.token === token)) {
    return launcherLife === 'dead'
      ? ['unsent', 'its launcher died before it started anything']
      : ['unknown', `its launcher on ${launcher.host} has left no receipt`];
  }
  const exitCode = run?.finished?.exitCode;
  if (exitCode === ExitCode.done) return ['done', 'it exited 0'];
  if (exitCode === ExitCode.taskFailed) return ['failed', 'a task failed'];
  if (launch.wasCancelled() || roll.some(({ isWithdrawn }) => isWithdrawn)) return ['cancelled', 'by spflow cancel'];
  if (launch.shepherdFiles) {
    const row = rowOf(roll.at(-1) ?? { token }, (await launch.askSlurm()) ?? []);
    if (row && INFRASTRUCTURE.includes(row.state)) return ['lost', `shepherd job ${row.id} ended in ${row.state}`];
    if (row?.state === 'CANCELLED') return ['cancelled', `shepherd job ${row.id} was cancelled`];
  } else if (exitCode === undefined && launcherLife === 'dead' && launcher.boot !== markOfThisProcess().boot) {
    return ['lost', `${launcher.host} was restarted`];
  }
  if (exitCode === ExitCode.terminated || exitCode === ExitCode.interrupted)
    return ['cancelled', 'it was stopped by a signal'];
  if (exitCode) return ['failed', `it exited ${exitCode}`];
  return ['failed', run ? 'its driver died' : "its driver did not start: see the shepherd's log"];
}
