import { hash } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { pickGpus, useGpus } from '../../backends/gpus.ts';
import { batchScript, logFolders, submitShepherd } from '../../backends/slurm/commands.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { hasEntry, writeWhole } from '../../common/files.ts';
import { writeOutput } from '../../common/output-file.ts';
import { packageRoot } from '../../common/package-root.ts';
import { wantsJson } from '../../common/print.ts';
import { commandLine } from '../../common/shell.ts';
import { labelled, paragraphs } from '../../common/wording.ts';
import { dryRunJson, dryRunText } from '../../dry-run/dry-run.ts';
import { plannedScopes } from '../../recipe/compose/resolve.ts';
import { RecipeError } from '../../recipe/diagnostics.ts';
import { setsSecret, withoutDeclaredSecrets } from '../../recipe/secret-variables.ts';
import { startDetached } from '../../run/detach.ts';
import { type Folders, rememberRun } from '../../run/folders.ts';
import { gpusWanted } from '../../run/gpu-wait.ts';
import { checkOptions, foldersFor, type RunOptions, runRequestOf } from '../../run/options.ts';
import { checkExpected, hashOf, setupOf } from '../../run/plan-hash.ts';
import { checkedFor } from '../../run/preconditions.ts';
import { planOnly } from '../../run/propose.ts';
import { sitePolicyOn } from '../guards.ts';
import { REMOTE_DIR } from '../paths.ts';
import { enforcePolicies, shepherdWithinPolicy } from '../policy.ts';
import type { ApprovedRun, Fragment, Launched, RemotePlan, RemoteRun } from '../protocol.ts';
import { withLock } from '../records.ts';
import { KINDS } from '../targets.ts';
import {
  claim,
  isActive,
  type LaunchStatus,
  launchStatuses,
  REMOTE_LOCK,
  tokenOf,
  writeReceipt,
} from './launch-records.ts';
import { sourcesHere, sourceText } from './sync.ts';

// The target's end of `run --target`.

type Prepared = Awaited<ReturnType<typeof prepare>>;

/** Each text gets a name of its own, so that a later edit cannot reach a shepherd that is to read it. */
export function fragmentFiles(fragments: readonly Fragment[]): string[] {
  return fragments.map(({ name, text }) => {
    if (text === undefined) return name;
    const path = join(REMOTE_DIR, 'fragments', `${hash('sha256', text).slice(0, 12)}-${basename(name)}`);
    if (!hasEntry(path)) writeWhole(path, text, { mode: 0o600 });
    return path;
  });
}

async function prepare({ target, fragments, options: given }: RemoteRun) {
  const own = await runRequestOf([], given);
  const request = { ...own, files: [...own.files, ...fragmentFiles(fragments)] };
  const options = { ...given, file: request.files };
  const checked = await checkedFor(request, options);
  const { recipe } = checked;
  checkOptions(recipe, options);
  const local = await planOnly(checked, options, sitePolicyOn);

  const { includeNodes, excludeNodes } = request;
  const job = { sbatchExtraArgs: target.shepherdArgs, includeNodes, excludeNodes };
  const { sbatch, warnings = [] } = KINDS[target.kind].hasShepherd
    ? await shepherdWithinPolicy(recipe, job, plannedScopes(recipe).of())
    : {};
  const cautions = sbatch ? enforcePolicies([{ who: 'The shepherd', command: ['sbatch', ...sbatch.flat()] }]) : [];
  const name = options.name ?? recipe.name;
  const { stamp, digest } = await sourcesHere();
  const proposal = {
    ...local,
    questions: [
      ...local.questions,
      ...cautions
        .filter((text) => !local.questions.some((asked) => asked.text === text))
        .map((text) => ({ about: 'policy' as const, text })),
    ],
    remote: { target: [target, name], sources: [digest, basename(packageRoot)], shepherd: sbatch, warnings },
  };
  return { request, options, checked, proposal, sbatch, name, stamp };
}

export async function planHere(run: RemoteRun, unconfirmed: readonly string[]): Promise<RemotePlan> {
  const launches = await launchStatuses(unconfirmed);
  const { options, checked, proposal, sbatch, name, stamp } = await prepare(run);
  const { target } = run;
  if (!options.dryRun) refuseUnfit(name, proposal, launches);
  const { questions, remote } = proposal;
  const facts = {
    name,
    workflow: checked.recipe.name,
    hash: hashOf(proposal),
    setup: setupOf(proposal),
    setsSecret: (options.set ?? []).some((setting) => setsSecret(setting, checked.recipe)),
    questions,
    launches,
  };
  const shepherd = sbatch && ['sbatch', ...sbatch.flat()];
  const where = { name: target.name, kind: target.kind, host: target.host, dir: process.cwd(), run: name };
  const heading = labelled({
    Run: name,
    Target: `${target.name} (${target.kind}), ${target.host}:${process.cwd()}`,
    Source: stamp && sourceText(stamp),
    Shepherd: shepherd && commandLine(shepherd),
    Warnings: [...checked.recipe.warnings.map(({ message }) => message), ...remote.warnings],
  });
  const shown =
    options.dryRun && wantsJson(options)
      ? { ...(await dryRunJson(proposal, options)), target: { ...where, source: stamp, shepherd: shepherd ?? null } }
      : paragraphs(heading, await dryRunText(proposal, options));
  return { ...facts, shown };
}

function refuseUnfit(name: string, { unmet }: Prepared['proposal'], launches: readonly LaunchStatus[]): void {
  const twin = launches.find((launch) => launch.name === name && isActive(launch));
  if (twin) {
    const code = twin.state === 'unknown' ? ExitCode.unknown : ExitCode.conflict;
    throw new UserError(`The run "${name}" is ${twin.state} already: ${twin.note}. No other was started.`, code);
  }
  if (unmet.length > 0) throw new RecipeError([...unmet]);
}

/** The receipt is on disk before the answer is given, so a launch whose answer is lost can be looked up. */
export async function launchHere(run: ApprovedRun, nonce: string): Promise<Launched> {
  let isClaimed = false;
  try {
    return await withLock(REMOTE_LOCK, async () => {
      const prepared = await prepare(run);
      const { request, options, checked, proposal, sbatch, name } = prepared;
      const launches = await launchStatuses();
      refuseUnfit(name, proposal, launches);
      checkExpected(run.options.expect, hashOf(proposal));
      const folders = foldersFor(checked.recipe, options);
      const { stateDir } = folders;
      const others = launches.filter(isActive);
      const sharer = others.find((other) => other.stateDir === stateDir);
      if (sharer)
        throw new UserError(
          `The run "${sharer.name}" is at work on ${stateDir} already. Wait for it, or cancel it.`,
          ExitCode.conflict,
        );
      const wanted = sbatch || options.waitForGpus !== undefined ? 0 : gpusWanted(checked);
      const held = others.flatMap((other) => other.gpus ?? []);
      const gpus = wanted > 0 ? await pickGpus(wanted, held) : undefined;
      isClaimed = claim({ nonce, name, stateDir, gpus, shepherdFiles: sbatch && checked.recipe.files });
      if (!isClaimed)
        throw new UserError('This launch was given up before it arrived. Launch it again.', ExitCode.conflict);

      if (gpus) useGpus(gpus);
      const receipt = sbatch
        ? { job: await sendShepherd(prepared, folders, nonce) }
        : { pid: (await startDetached(request, options, folders)).pid };
      writeReceipt(nonce, receipt);
      return { ...receipt, stateDir, gpus };
    });
  } catch (error) {
    if (!(error instanceof UserError) || (isClaimed && error.exitCode === ExitCode.unknown)) throw error;
    if (isClaimed) writeReceipt(nonce, { refusal: error.message });
    return { refusal: error.message, code: error.exitCode };
  }
}

async function sendShepherd(prepared: Prepared, { runDir, stateDir }: Folders, nonce: string): Promise<string> {
  const { request, options, checked, sbatch = [] } = prepared;
  const { files, settings } = checked.recipe;
  const script = resolve(REMOTE_DIR, 'launches', `${nonce}.sh`);
  const once = options.force || options.assumeDead ? nonce : undefined;
  const flags = driverFlags({ ...options, once, runDir: settings.stateDir ? undefined : runDir });
  writeOutput(script, batchScript(sbatch, { ...withoutDeclaredSecrets(request, checked.recipe), files }, flags, true), {
    secret: true,
    executable: true,
  });
  for (const folder of logFolders(sbatch)) mkdirSync(folder, { recursive: true });
  const job = await submitShepherd({ stateDir, script, options: sbatch.flat() }, tokenOf(nonce));
  rememberRun(request.cwd, stateDir);
  return job;
}

/** The script takes these from the request, or they were only for the launch. */
const NOT_PASSED_ON = new Set(
  'file set artifact missableTasks workspaceDir outputDir bulkInput row json query name expect detach resume'.split(
    ' ',
  ),
);

function driverFlags(options: RunOptions): string[] {
  return Object.entries(options).flatMap(([key, value]) => {
    if (NOT_PASSED_ON.has(key) || value === undefined || (key === 'clean' && value)) return [];
    const flag = key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    if (typeof value === 'boolean') return value ? `--${flag}` : `--no-${flag}`;
    return [value].flat().map((one) => `--${flag}=${one}`);
  });
}
