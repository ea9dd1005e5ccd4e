import { randomUUID } from 'node:crypto';
import { appendFileSync, mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { traitsOf } from '../backends/index.ts';
import {
  backendOfJob,
  batchScript,
  type JobOptions,
  logFolders,
  needsShepherd,
  sbatchOptions,
  submit,
  submitShepherd,
  underShepherd,
} from '../backends/slurm/commands.ts';
import { csvText } from '../common/csv.ts';
import { ExitCode } from '../common/errors.ts';
import { writeOutput } from '../common/output-file.ts';
import { type JsonOptions, type LogOptions, print, printResult, wantsJson, warn } from '../common/print.ts';
import { looksSecret, showSecret } from '../common/secrets.ts';
import { quote } from '../common/shell.ts';
import { counted } from '../common/words.ts';
import { buildEnvironments } from '../conda/build.ts';
import { placeTasks } from '../plan/placement/index.ts';
import { type BulkOptions, forEachJob, newFolder } from '../recipe/bulk/jobs.ts';
import type { Bulk, BulkJob } from '../recipe/bulk/rows.ts';
import { composeTree, toYaml } from '../recipe/compose/index.ts';
import { plannedScopes } from '../recipe/compose/resolve.ts';
import { RecipeError } from '../recipe/diagnostics.ts';
import { splitWords } from '../recipe/extra-args.ts';
import { showDiagnostics } from '../recipe/request.ts';
import { bringsSecret, withoutDeclaredSecrets } from '../recipe/secret-variables.ts';
import type { Backend, Recipe, RecipeRequest } from '../recipe/types.ts';
import { checkDenies, sitePolicyOn } from '../remote/guards.ts';
import { enforcePolicies, shepherdWithinPolicy } from '../remote/policy.ts';
import { lastingFolders, rememberRun } from '../run/folders.ts';
import { checkRecipe } from '../run/preconditions.ts';
import { checkPassed, type PassedOptions, passedFlags } from './run-options.ts';

export interface BatchOptions
  extends Omit<JobOptions, keyof BulkOptions>,
    BulkOptions,
    PassedOptions,
    JsonOptions,
    LogOptions {
  readonly submit?: boolean;
  /** For a caller that has recorded the submission's token already. */
  readonly token?: string;
  readonly oneJob?: boolean;
  readonly sbatchPath?: string;
  readonly gpusPerNode?: number;
  readonly resolve?: boolean;
  readonly skipArtifactCheck?: boolean;
  readonly keepGoing?: boolean;
  readonly clean?: boolean;
  readonly yes?: boolean;
  readonly offloadTaskLogs?: boolean;
}

interface Destination {
  /** Without it, the script is only returned. */
  readonly script?: string;
  /** Where the merged recipe goes. */
  readonly copy?: string;
}

interface Batched {
  readonly script: string;
  readonly path?: string;
  readonly jobId?: string;
  readonly isShepherd?: boolean;
  /** A campaign's state, or a glob for the run folder, whose name is only known once the job starts. */
  readonly outputDir?: string;
}

/** Checks one recipe, writes its script and, if asked, submits it. */
export async function batchJob(given: RecipeRequest, to: Destination, options: BatchOptions): Promise<Batched> {
  const { includeNodes, excludeNodes, extraSallocArgs = [], ...request } = given;
  const checks = { skipArtifactCheck: options.skipArtifactCheck, dryRun: !options.submit };
  const { recipe, unmet } = await checkRecipe({ ...request, includeNodes, excludeNodes }, checks);
  // A script may be written away from its data, but its job would only wait in the queue to fail.
  if (options.submit && unmet.length > 0) throw new RecipeError(unmet);
  showDiagnostics({ ...recipe, warnings: [...recipe.warnings, ...unmet] }, options);
  await checkPassed(recipe, options);
  const isShepherd = options.submit === true && !options.oneJob && needsShepherd(recipe);
  if (!isShepherd) checkFit(recipe, options);
  const sbatchExtraArgs = [...(isShepherd ? [] : extraSallocArgs), ...(options.sbatchExtraArgs ?? [])];
  const job = { ...options, includeNodes, excludeNodes, sbatchExtraArgs };
  const scope = plannedScopes(recipe).of();
  const { sbatch, warnings } = isShepherd
    ? await shepherdWithinPolicy(recipe, job, scope)
    : { sbatch: await sbatchOptions(recipe, job, scope), warnings: [] };
  warn(options, ...warnings);
  if (options.submit) await checkPermitted(recipe, sbatch, isShepherd, options);
  // The job's node may well have no network.
  if (options.submit) await buildEnvironments(recipe);
  const { token = `spflow-${randomUUID()}` } = options;
  if (options.submit && !isShepherd) sbatch.push([`--comment=${token}`]);

  const secret = bringsSecret(request) || showSecret([...sbatch.flat(), ...extraSallocArgs]);
  const writing = { sources: recipe.files, secret };
  if (to.copy) writeOutput(to.copy, toYaml(composeTree(request, recipe, options.resolve)), writing);
  const { cwd, workspaceDir, outputDir } = request;
  const toRun =
    options.resolve && to.copy
      ? { cwd, workspaceDir, outputDir, files: [resolve(to.copy)] }
      : { ...withoutDeclaredSecrets(request, recipe), files: recipe.files };
  const flags = [...runFlags(options), ...passedFlags(options), ...(isShepherd ? allocationFlags(given, options) : [])];
  const script = batchScript(sbatch, toRun, flags, isShepherd);
  if (to.script === undefined) return { script };

  const path = resolve(to.script);
  writeOutput(path, script, { ...writing, executable: true });
  for (const folder of logFolders(sbatch)) mkdirSync(folder, { recursive: true });
  if (!options.submit) return { script, path };
  const stateDir = lastingFolders(recipe, options.stateDir)?.stateDir;
  if (isShepherd && stateDir) {
    const jobId = await submitShepherd({ stateDir, script: path, options: sbatch.flat() }, token);
    rememberRun(cwd, stateDir);
    return { script, path, jobId, isShepherd, outputDir: stateDir };
  }
  // SBATCH_* in the environment would win over the script's own lines, though not over arguments.
  const jobId = await submit(path, [...sbatch.flat(), path], token);
  return { script, path, jobId, outputDir: stateDir ?? join(recipe.outputDir, `${jobId}-${recipe.name}-*`) };
}

/** Denies and site policy. A shepherd's driver sends requests of its own, which are judged now too. */
async function checkPermitted(
  recipe: Recipe,
  sbatch: string[][],
  isShepherd: boolean,
  options: BatchOptions,
): Promise<void> {
  await checkDenies('launch', () => recipe.name);
  const warnings = enforcePolicies([
    { who: isShepherd ? 'The shepherd' : 'The job', command: ['sbatch', ...sbatch.flat()] },
  ]);
  if (isShepherd) {
    const added = [...(options.extraArgs ?? []), ...(options.extraSallocArgs ?? [])].flatMap(
      (text) => splitWords(text) ?? [],
    );
    const backends = recipe.backends.map((backend) => underShepherd(backend, options.partition, added));
    warnings.push(...(await sitePolicyOn({ ...recipe, backends })));
  }
  if (warnings.length > 0 && !options.yes)
    await (await import('../common/confirm.ts')).confirm(
      [...new Set(warnings)].map((text) => ({ about: 'policy', text })),
    );
}

/** The tasks must also fit the job as the command line shapes it. */
function checkFit(recipe: Recipe, options: BatchOptions): void {
  const own = backendOfJob(recipe);
  const { nodes = own.nodes, gpusPerNode } = options;
  if (own.type === 'local') {
    warn(options, "No task uses a Slurm backend, so all of them will run on the job's first node.");
    return;
  }
  const sharing = new Set(recipe.tasks.flatMap(({ backend }) => (traitsOf(backend).batch ? backend.name : [])));
  if (sharing.size > 1)
    warn(options, `The backends ${[...sharing].join(', ')} will share one job, shaped for ${own.name}.`);
  if (gpusPerNode !== undefined && own.gpusPerNode !== undefined && own.gpusPerNode !== gpusPerNode) {
    warn(options, `The recipe's ${counted(own.gpusPerNode, 'GPU')} a node are used, not --gpus-per-node.`);
  }
  if (!recipe.settings.placesAhead) return;
  if (nodes > own.nodes) warn(options, `The job has ${nodes} nodes, but backend "${own.name}" asks for ${own.nodes}.`);
  const inJob = (backend: Backend): Backend =>
    traitsOf(backend).batch
      ? { ...backend, nodes: Math.min(nodes, backend.nodes), gpusPerNode: backend.gpusPerNode ?? gpusPerNode }
      : backend;
  placeTasks({ tasks: recipe.tasks.map((task) => ({ ...task, backend: inJob(task.backend) })) });
}

/** Under a shepherd, the driver asks for the campaign's nodes. */
function allocationFlags(request: RecipeRequest, { account, partition }: BatchOptions): string[] {
  const site = Object.entries({ account, partition }).flatMap(([name, value]) =>
    value ? quote(`--${name}=${value}`) : [],
  );
  const flags = {
    '--extra-salloc-args': [...(request.extraSallocArgs ?? []), ...site],
    '--include-nodes': request.includeNodes ?? [],
    '--exclude-nodes': request.excludeNodes ?? [],
  };
  return Object.entries(flags).flatMap(([flag, values]) => values.map((value) => `${flag}=${value}`));
}

function runFlags(options: BatchOptions): string[] {
  const flags = {
    '--skip-artifact-check': options.skipArtifactCheck,
    '--enable-workflow-monitor': options.enableWorkflowMonitor,
    [`--enable-task-monitor=${options.enableTaskMonitor}`]: options.enableTaskMonitor,
    '--keep-going': options.keepGoing,
    '--no-clean': !options.clean,
    '--yes': options.yes,
    '--verbose': options.verbose,
    [`--log-level=${options.logLevel}`]: options.logLevel,
  };
  return Object.keys(flags).filter((flag) => flags[flag]);
}

export function describeBatched({ path, jobId, isShepherd }: Batched): string {
  if (isShepherd)
    return `Submitted batch job ${jobId} from ${path}\nIt is the campaign's shepherd: "spflow status" follows it, and "spflow cancel" stops it.`;
  return jobId ? `Submitted batch job ${jobId} from ${path}` : `Wrote ${path}`;
}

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
