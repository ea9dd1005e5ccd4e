import { join } from 'node:path';
import { type RowResult, startResults } from '../../batch/bulk.ts';
import { type Batched, type BatchOptions, batchJob } from '../../batch/job.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { print, printJson, wantsJson } from '../../common/print.ts';
import { bulkOf, forEachJob, newFolder } from '../../recipe/bulk/jobs.ts';
import type { Bulk, BulkJob } from '../../recipe/bulk/rows.ts';
import { requestOf } from '../../recipe/request.ts';

export async function main(files: string[], options: BatchOptions): Promise<ExitCode> {
  if (options.sflowVenvPath !== undefined || options.sflowVersion !== undefined) {
    throw new UserError(
      'The job installs nothing: it runs this very spflow, by its path. Leave out --sflow-venv-path (-v) and --sflow-version.',
    );
  }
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
  if (wantsJson(options)) await printJson(data, options.query);
  else print(path ? describe(batched) : batched.script.trimEnd());
  return ExitCode.done;
}

async function batchAll(bulk: Bulk, options: BatchOptions): Promise<ExitCode> {
  // Always a new folder: an earlier results.csv may be the only record of its jobs.
  const parent = { ...options, outputDir: options.sbatchPath ?? options.outputDir };
  const folder = newFolder(options.bulkSubmit ? 'bulk_submit' : 'bulk_input', parent);
  const results = join(folder, 'results.csv');
  const append = startResults(results, bulk);
  const jobs: object[] = [];
  function record(job: BulkJob, outcome: RowResult, details: object): void {
    append(job, outcome);
    jobs.push({ name: job.name, ...outcome, ...details });
  }
  const code = await forEachJob(
    bulk.jobs,
    async (job) => {
      const to = { script: join(folder, `${job.name}.sh`), copy: join(folder, `${job.name}.yaml`) };
      const batched = await batchJob(job.request(), to, { ...options, jobName: options.jobName ?? job.name });
      const { path, jobId, outputDir } = batched;
      record(
        job,
        { slurm_job_id: jobId, sflow_output_dir: outputDir, status: jobId ? 'submitted' : 'saved' },
        { path },
      );
      if (!wantsJson(options)) print(describe(batched));
    },
    (job, { exitCode, message }) =>
      record(job, { status: exitCode === ExitCode.unknown ? 'unknown' : 'failed' }, { error: message }),
  );
  if (wantsJson(options)) await printJson({ results, jobs }, options.query);
  else print(`Wrote ${results}`);
  return code;
}

function describe({ path, jobId, isShepherd }: Batched): string {
  if (isShepherd)
    return `Submitted batch job ${jobId} from ${path}\nIt is the campaign's shepherd: "spflow status" follows it, and "spflow cancel" stops it.`;
  return jobId ? `Submitted batch job ${jobId} from ${path}` : `Wrote ${path}`;
}
