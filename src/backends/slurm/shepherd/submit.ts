import { realpathSync } from 'node:fs';
import { ExitCode, UserError } from '../../../common/errors.ts';
import { Lease } from '../../../journal/lease.ts';
import { newToken } from '../../executor.ts';
import { forgetShepherd, liveDriver, noteShepherd, shepherdsOf, trackShepherds } from '../../shepherds.ts';
import { Unanswered } from '../../unanswered.ts';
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
