import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { csvText } from '../common/csv.ts';
import { ExitCode } from '../common/errors.ts';
import { writeOutput } from '../common/output-file.ts';
import { print, printResult, wantsJson } from '../common/print.ts';
import { looksSecret } from '../common/secrets.ts';
import { forEachJob, newFolder } from '../recipe/bulk/jobs.ts';
import type { Bulk, BulkJob } from '../recipe/bulk/rows.ts';
import { type BatchOptions, batchJob, describeBatched } from './job.ts';

const COLUMNS = ['slurm_job_id', 'sflow_output_dir', 'status'] as const;

type RowResult = Partial<Record<(typeof COLUMNS)[number], string>>;

/** Starts results.csv. Each row is added as soon as it is known, so that an interruption loses no job's id. */
function startResults(path: string, { header, jobs }: Bulk): (job: BulkJob, outcome: RowResult) => void {
  const line = (cells: readonly (string | undefined)[]): string => csvText([cells]);
  const secret = jobs.some(({ cells }) =>
    header.some((name, column) => cells[column] && looksSecret(name, cells[column])),
  );
  writeOutput(path, line([...header, ...COLUMNS]), { secret });
  return ({ cells }, outcome) => appendFileSync(path, line([...cells, ...COLUMNS.map((column) => outcome[column])]));
}

export async function batchAll(bulk: Bulk, options: BatchOptions): Promise<ExitCode> {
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
      if (!wantsJson(options)) print(describeBatched(batched));
    },
    (job, { exitCode, message }) =>
      record(job, { status: exitCode === ExitCode.unknown ? 'unknown' : 'failed' }, { error: message }),
  );
  await printResult(options, { results, jobs }, () => [`Wrote ${results}`]);
  return code;
}
