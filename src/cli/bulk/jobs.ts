import { ExitCode, UserError } from '../../common/errors.ts';
import type { RecipeRequest } from '../../recipe/types.ts';
import { remark } from '../../views/print.ts';

/** Many recipes, each to be handled apart. */
export interface Bulk {
  readonly header: readonly string[];
  readonly jobs: readonly BulkJob[];
}

export interface BulkJob {
  readonly name: string;
  /** One for each column of the header. */
  readonly cells: readonly string[];
  /** Throws what is wrong with this job alone. */
  request(): RecipeRequest;
}

/** A job that fails is reported, and the others go on. An unknown outcome outranks the first failure's exit code. */
export async function forEachJob(
  jobs: readonly BulkJob[],
  handle: (job: BulkJob) => Promise<void>,
  onFailure: (job: BulkJob, error: UserError) => void,
): Promise<ExitCode> {
  const codes: ExitCode[] = [];
  for (const job of jobs) {
    try {
      await handle(job);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      remark(`${job.name}: ${error.message}`);
      onFailure(job, error);
      codes.push(error.exitCode);
    }
  }
  if (codes.length > 0) remark(`${codes.length} of ${jobs.length} failed.`);
  return codes.includes(ExitCode.unknown) ? ExitCode.unknown : (codes[0] ?? ExitCode.done);
}
