import { ShepherdJob } from '../../backends/slurm/commands.ts';
import { type ExitCode, UserError } from '../../common/errors.ts';
import { launcher } from '../../common/package-root.ts';
import { remark } from '../../common/print.ts';
import { settleLeftovers } from '../../run/recovery/stopping.ts';

/** `words` are the script, what `sendShepherd` gave it, `--`, and the arguments of the driver. */
export async function main(words: string[]): Promise<ExitCode> {
  const job = process.env.SLURM_JOB_ID;
  const split = words.indexOf('--');
  const [script, token, stateDir, ...options] = words.slice(0, split);
  if (!job || split < 0 || !script || !token || !stateDir)
    throw new UserError('A shepherd is only started by "spflow batch --submit".');
  const argv = [process.execPath, launcher(), ...words.slice(split + 1)] as const;
  const shepherd = new ShepherdJob({ script, token, stateDir, options, job, argv, notice: remark, settleLeftovers });
  return (await shepherd.run()) as ExitCode;
}
