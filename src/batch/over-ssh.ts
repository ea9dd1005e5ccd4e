import { ExitCode, UserError } from '../common/errors.ts';
import { remark } from '../common/print.ts';
import { quote } from '../common/shell.ts';
import { launchWithReceipt, type SshOptions, targetOver } from '../remote/client/over-ssh.ts';
import type { BatchOptions } from './job.ts';

/** A shepherd drives the run, so what would shape sflow's one job shapes the allocation of the tasks. */
export async function batchOverSsh(files: string[], given: BatchOptions & SshOptions): Promise<ExitCode> {
  const { ssh = '', sshFollow: _follow, sshFetch: _fetch, sshRemoteRoot, ...others } = given;
  const { submit, partition, account, time, nodes, jobName, sbatchOutput, sbatchError, ...rest } = others;
  const { sbatchExtraArgs = [], sbatchPath, gpusPerNode, resolve: resolves, oneJob, bulkSubmit, ...shared } = rest;
  if (bulkSubmit || resolves || oneJob || sbatchExtraArgs.some((text) => text.includes('${{')))
    throw new UserError(
      '--bulk-submit, --resolve, --one-job and expressions in -e cannot go with --ssh. Run them on the host.',
    );
  if (sbatchPath !== undefined || gpusPerNode !== undefined)
    remark('--sbatch-path and --gpus-per-node are not needed with --ssh: the script is made and checked on the host.');
  const flags = (values: object): string[] =>
    Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : quote(`--${name}=${value}`)));
  const target = targetOver(ssh, sshRemoteRoot);
  const own = flags({ partition, account, output: sbatchOutput, error: sbatchError });
  const asked = [...flags({ partition, account, time, nodes, 'job-name': jobName }), ...sbatchExtraArgs];
  const options = { ...shared, clean: shared.clean ?? true, dryRun: !submit || undefined };
  const extraSallocArgs = [...(shared.extraSallocArgs ?? []), ...asked];
  await launchWithReceipt({ ...target, kind: 'slurm', shepherdArgs: own }, files, { ...options, extraSallocArgs });
  return ExitCode.done;
}
