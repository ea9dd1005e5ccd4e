import { join } from 'node:path';
import { type BatchOptions, batchAll, batchJob, describeBatched } from '../../batch/job.ts';
import { ExitCode } from '../../common/errors.ts';
import { printResult } from '../../common/print.ts';
import { bulkOf, newFolder } from '../../recipe/bulk/jobs.ts';
import { requestOf } from '../../recipe/request.ts';
import type { SshOptions } from '../../remote/client/over-ssh.ts';
import { warnOfOffloading } from '../../run/options.ts';

export async function main(files: string[], options: BatchOptions & SshOptions): Promise<ExitCode> {
  if (options.ssh !== undefined) return (await import('../../batch/over-ssh.ts')).batchOverSsh(files, options);
  warnOfOffloading(options);
  const bulk = bulkOf(options, files);
  if (bulk) return batchAll(bulk, options);

  const kept = options.sbatchPath === '-' ? undefined : options.sbatchPath;
  const script = kept ?? join(newFolder('batch', options), 'job.sh');
  const batched = await batchJob(
    requestOf(options, files),
    {
      script: kept !== undefined || options.submit ? script : undefined,
      copy: options.resolve ? `${script.replace(/\.sh$/, '')}.resolved.yaml` : undefined,
    },
    options,
  );
  const { path, jobId, outputDir, isShepherd } = batched;
  const data = path
    ? { path, slurm_job_id: jobId, sflow_output_dir: outputDir, shepherd: isShepherd }
    : { script: batched.script };
  await printResult(options, data, () => [path ? describeBatched(batched) : batched.script.trimEnd()]);
  return ExitCode.done;
}
