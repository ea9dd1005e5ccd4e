import { realpathSync } from 'node:fs';
import { ExitCode, UserError } from '../../../common/errors.ts';
import { formatDuration, slurmSeconds } from '../../../common/quantities.ts';
import type { Mapping } from '../../../expression/types.ts';
import { Lease } from '../../../journal/lease.ts';
import { mergeArguments } from '../../../recipe/extra-args.ts';
import type { Recipe } from '../../../recipe/types.ts';
import { newToken } from '../../executor.ts';
import { forgetShepherd, liveDriver, noteShepherd, shepherdsOf, trackShepherds } from '../../shepherds.ts';
import { Unanswered, whenUnanswered } from '../../unanswered.ts';
import { commandLineArguments, grouped, type JobOptions, sbatchOptions } from '../batch-script.ts';
import { inPartitions, readNodeClasses } from '../partitions.ts';
import { submit } from '../sbatch.ts';

/** All that is needed to send a campaign's shepherd, the first or a later one. */
export interface ShepherdScript {
  readonly stateDir: string;
  /** The path of a script that `batchScript` made for a shepherd. */
  readonly script: string;
  /** sbatch's options. SBATCH_* in the environment would win over the script's own lines, though not over these. */
  readonly options: readonly string[];
}

/**
 * Starts a chain of shepherds, and gives the id of the first job. Exits 6 when the campaign has a driver or a shepherd
 * already, and 5 when that, or the result of this submission, is unknown.
 */
export async function submitShepherd(shepherdScript: ShepherdScript, token = newToken()): Promise<string> {
  const { stateDir } = shepherdScript;
  await liveDriver(stateDir, { endsDeadLease: true });
  // Of two submissions at once, only one gets the lease.
  const lease = Lease.take(stateDir);
  try {
    for (const [shepherd, found] of await trackShepherds(shepherdsOf(stateDir))) {
      if (found.is === 'unknown') {
        const doubt = `Whether Slurm took the last shepherd (${shepherd.token}) is unknown, so no other was sent. "spflow cancel" withdraws it.`;
        throw new Unanswered(found.because === 'unlisted' ? doubt : found.why);
      }
      if (found.is === 'live' && found.job.phase !== 'ending') {
        throw new UserError(
          `Slurm job ${found.job.id} (${found.job.state}) is the shepherd of ${stateDir} already. "spflow cancel" stops it.`,
          ExitCode.conflict,
        );
      }
      forgetShepherd(stateDir, shepherd.token);
    }
    return await sendShepherd(shepherdScript, token);
  } finally {
    lease.release();
  }
}

/** Records the token, then calls sbatch once. With `after`, the job waits for the end of that one. */
export async function sendShepherd(shepherdScript: ShepherdScript, token: string, after?: string): Promise<string> {
  const { stateDir, script, options } = shepherdScript;
  const own = [`--comment=${token}`, ...(after ? [`--dependency=afterany:${after}`] : [])];
  noteShepherd(stateDir, token, 'home', realpathSync(stateDir));
  noteShepherd(stateDir, token, 'sent', after);
  try {
    const job = await submit('the shepherd', [...options, ...own, script, token, stateDir, ...options], token);
    noteShepherd(stateDir, token, 'job', job);
    return job;
  } catch (error) {
    if (error instanceof UserError && error.exitCode !== ExitCode.unknown) forgetShepherd(stateDir, token);
    throw error;
  }
}

const LONGEST_DEFAULT_SECONDS = 3 * 86400;
/** Time for the driver to stop its tasks and give its allocations back. */
const LONGEST_WARNING_SECONDS = 300;
/** What says where a job may run and who pays, as against its size. */
const SHARED = /^(-[ACpqx]|--(account|partition|qos|reservation|constraint|exclude|wckey|output|error)(=|$))/;
const RESERVED = /^(-[ad]|--(signal|dependency|requeue|array)(=|$))/;

export function needsShepherd({ settings, tasks }: Recipe): boolean {
  return settings.elastic && tasks.some(({ backend }) => backend.type === 'slurm');
}

/** sbatch's options for a campaign's shepherd, and what the user should know about them. */
export async function shepherdRequest(
  recipe: Recipe,
  options: JobOptions,
  scope: Mapping,
): Promise<{ sbatch: string[][]; warnings: string[] }> {
  if (options.nodes !== undefined)
    throw new UserError("A shepherd takes one CPU, and the campaign's nodes are its backend's. -N needs --one-job.");
  const { sbatchExtraArgs, jobName, time, ...site } = options;
  const shared = (await sbatchOptions(recipe, site, scope)).filter(([flag = '']) => SHARED.test(flag));
  const own = commandLineArguments({ sbatchExtraArgs, jobName, time }, scope);
  const reserved = own.find((word) => RESERVED.test(word) || word.startsWith('--comment'));
  if (reserved) throw new UserError(`A shepherd cannot take ${reserved}: spflow chains its jobs with that option.`);
  const memory = own.some((word) => word.startsWith('--mem-per-')) ? [] : ['--mem=4G'];
  const small = [`--job-name=${recipe.name}-shepherd`, '--nodes=1', '--ntasks=1', '--cpus-per-task=1', ...memory];
  const sbatch = grouped(mergeArguments([...small, ...shared.flat()], own));

  const givenTime = lastValue(sbatch, '-t', '--time');
  const seconds = givenTime
    ? (slurmSeconds(givenTime) ?? Number.POSITIVE_INFINITY)
    : await defaultSeconds(lastValue(sbatch, '-p', '--partition'));
  if (!givenTime) sbatch.push([`--time=${Math.floor(seconds / 60)}`]);
  const warning = Math.ceil(Math.min(LONGEST_WARNING_SECONDS, seconds / 10));
  // Not USR1, which would open Node's debugger.
  sbatch.push([`--signal=B:USR2@${warning}`], ['--no-requeue']);
  return { sbatch, warnings: warningsOf(recipe, seconds) };
}

/** How long before its end a shepherd with these options is told to hand over. */
export const warningSecondsOf = (options: readonly string[]): number =>
  Number(/--signal=B:USR2@(\d+)/.exec(options.join(' '))?.[1] ?? 0);

function lastValue(options: readonly string[][], short: string, long: string): string | undefined {
  const spelling = new RegExp(`^(?:${long}=|${short} ?)(.+)`);
  return options.flatMap((option) => spelling.exec(option.join(' '))?.[1] ?? []).at(-1);
}

async function defaultSeconds(partition: string | undefined): Promise<number> {
  const classes = await readNodeClasses().catch(whenUnanswered(() => []));
  return Math.min(LONGEST_DEFAULT_SECONDS, ...inPartitions(classes, partition).map(({ seconds }) => seconds));
}

function warningsOf({ tasks }: Recipe, seconds: number): string[] {
  const local = tasks.find(({ backend }) => backend.type === 'local');
  const long = tasks.find(
    ({ backend, timeout = 0, timeWarning }) =>
      !timeWarning && seconds && timeout > seconds && (backend.type !== 'slurm' || backend.mode !== 'jobs'),
  );
  return [
    local && `Task "${local.name}" is local, so it will run in the shepherd's own small job.`,
    long &&
      `Task "${long.name}" may take longer than a shepherd's ${formatDuration(seconds)}, and is stopped when one ends. Raise --time, or use mode: jobs.`,
  ].flatMap((warning) => warning ?? []);
}
