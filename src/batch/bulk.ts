import { appendFileSync } from 'node:fs';
import { csvText } from '../common/csv.ts';
import { writeOutput } from '../common/output-file.ts';
import { looksSecret } from '../common/secrets.ts';
import type { Bulk, BulkJob } from '../recipe/bulk/rows.ts';

const COLUMNS = ['slurm_job_id', 'sflow_output_dir', 'status'] as const;

export type RowResult = Partial<Record<(typeof COLUMNS)[number], string>>;

/** Starts results.csv. Each row is added as soon as it is known, so that an interruption loses no job's id. */
export function startResults(path: string, { header, jobs }: Bulk): (job: BulkJob, outcome: RowResult) => void {
  const line = (cells: readonly (string | undefined)[]): string => csvText([cells]);
  const secret = jobs.some(({ cells }) => cells.some((cell, column) => cell && looksSecret(header[column]!, cell)));
  writeOutput(path, line([...header, ...COLUMNS]), { secret });
  return ({ cells }, outcome) => appendFileSync(path, line([...cells, ...COLUMNS.map((column) => outcome[column])]));
}
