import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, openSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { ExitCode, messageOf, UserError } from '../common/errors.ts';
import { hasEntry, ifPresent, isOnPath, writeWhole } from '../common/files.ts';
import { remark } from '../common/print.ts';
import { formatDuration } from '../common/quantities.ts';
import { quote } from '../common/shell.ts';
import { cleanLine } from '../common/wording.ts';
import { currentHolder, Lease } from '../journal/lease.ts';
import { conceal } from '../recipe/concealed.ts';
import { type Conda, readCondaFile } from '../recipe/conda.ts';
import { RecipeError } from '../recipe/diagnostics.ts';
import type { Recipe } from '../recipe/types.ts';
import { environmentsOf, isBuilt, storedAt } from './store.ts';

const POLL_MS = 500;
const LINES_SHOWN = 20;
const BUILD_NAME = /^build-[0-9a-f]{8}$/;
/** Runs its arguments, and ends its whole process group once stdin closes, as it does however spflow ends. */
const WHILE_CONNECTED = 'exec 3<&0 </dev/null; { read -r <&3; kill -KILL 0; } & "$@" 3<&-';

export const NO_BUILDER = 'None of micromamba, mamba and conda is on the PATH';

/** A shell that was set up for conda has only a function of that name, and the program's path in a variable. */
export function findBuilder(): string | undefined {
  const { MAMBA_EXE, CONDA_EXE } = process.env;
  return ['micromamba', 'mamba', MAMBA_EXE, 'conda', CONDA_EXE].find((program) => program && isOnPath(program));
}

/** Builds those of the recipe's environments that are not built yet. */
export async function buildEnvironments(recipe: Recipe): Promise<void> {
  for (const conda of environmentsOf(recipe).filter((one) => !isBuilt(one))) {
    const builder = findBuilder();
    if (!builder) throw refusal(conda, `${NO_BUILDER}, so this environment cannot be built. Install or load one.`);
    const lease = await awaitLease(conda);
    try {
      if (!isBuilt(conda)) await build(conda, builder, lease);
    } finally {
      lease.release();
    }
  }
}

async function awaitLease(conda: Conda): Promise<Lease> {
  const { dir } = storedAt(conda);
  for (let isTold = false; ; await pause(POLL_MS)) {
    try {
      const holder = currentHolder(dir);
      if (!holder) return Lease.take(dir);
      if (!isTold) remark(`Waiting for pid ${holder.pid} on ${holder.host}, which is building ${conda.path}.`);
      isTold = true;
    } catch (error) {
      if (error instanceof UserError && error.exitCode === ExitCode.conflict) continue;
      throw refusal(conda, `Cannot build in ${dir}: ${messageOf(error)} Name another folder in SPFLOW_CONDA_DIR.`);
    }
  }
}

/** An environment cannot be moved once made. Each try has a new folder, out of reach of an earlier one's stragglers. */
async function build(conda: Conda, builder: string, lease: Lease): Promise<void> {
  const { dir, link, script } = storedAt(conda);
  rmSync(link, { force: true });
  for (const name of readdirSync(dir).filter((one) => BUILD_NAME.test(one))) await discard(join(dir, name));
  const [prefix, log] = [join(dir, `build-${randomBytes(4).toString('hex')}`), join(dir, 'build.log')];
  remark(`Building the conda environment of ${conda.path} with ${basename(builder)}. Its log is ${log}`);
  const began = Date.now();
  const problem = await create(conda, builder, prefix, log);
  if (problem) {
    await discard(prefix);
    const output = conceal(readFileSync(log, 'utf8')).split('\n').map(cleanLine).filter(Boolean).slice(-LINES_SHOWN);
    throw refusal(conda, `This environment could not be built (${problem}).`, output);
  }
  if (readCondaFile(conda.path).contents !== conda.contents) {
    await discard(prefix);
    throw new UserError(`${conda.path} was edited while it was built. Run the same command again.`, ExitCode.conflict);
  }
  lease.confirm();
  writeWhole(script, activationScript(prefix, conda.variables), { flush: true });
  symlinkSync(prefix, link);
  remark(`Built it in ${formatDuration((Date.now() - began) / 1000)}.`);
}

/** Gives what went wrong, if anything did. */
async function create(
  { path, isYaml }: Conda,
  builder: string,
  prefix: string,
  log: string,
): Promise<string | undefined> {
  const verb = isYaml && basename(builder) !== 'micromamba' ? ['env', 'create'] : ['create'];
  const output = openSync(log, 'w', 0o600);
  const child = spawn(
    'bash',
    ['--norc', '-c', WHILE_CONNECTED, 'conda', builder, ...verb, '-p', prefix, '--file', path],
    {
      cwd: dirname(path),
      // Older condas have no --yes for "env create". What the user's own Python has must not pass for installed.
      env: {
        ...process.env,
        CONDA_ALWAYS_YES: 'true',
        MAMBA_ALWAYS_YES: 'true',
        PYTHONNOUSERSITE: '1',
        PYTHONPATH: undefined,
      },
      stdio: ['pipe', output, output],
      detached: true,
    },
  );
  closeSync(output);
  const [code, signal] = await once(child, 'exit');
  child.stdin?.destroy();
  if (code !== 0) return `${basename(builder)} ${code === null ? `was killed by ${signal}` : `exited with ${code}`}`;
  return hasEntry(join(prefix, 'conda-meta')) ? undefined : `${basename(builder)} installed nothing`;
}

/** What cannot be removed now is tried again by the next build. */
async function discard(prefix: string): Promise<void> {
  await rm(prefix, { recursive: true, force: true }).catch(() => {});
}

function refusal({ at }: Conda, message: string, output: readonly string[] = []): RecipeError {
  return new RecipeError([
    { message, at },
    ...output.map((text) => ({ message: `  ${text}` })),
    { message: 'Nothing was started.' },
  ]);
}

/** Does what `conda activate` does, for nodes and containers that have no conda. `own` are the file's variables. */
function activationScript(prefix: string, own: Readonly<Record<string, string>>): string {
  const filesIn = (folder: string, ending: string): string[] => {
    const path = join(prefix, 'etc/conda', folder);
    const names = ifPresent(path, () => readdirSync(path)) ?? [];
    return names.flatMap((name) => (name.endsWith(ending) ? join(path, name) : [])).sort();
  };
  const ofPackages = filesIn('env_vars.d', '.json').map((path) => JSON.parse(readFileSync(path, 'utf8')));
  // Without the first, what "pip install --user" left in the home folder would go before the environment's packages.
  const variables = Object.assign({ PYTHONNOUSERSITE: '1', CONDA_PREFIX: prefix }, ...ofPackages, own);
  return [
    `[ -d ${quote(join(prefix, 'conda-meta'))} ] || return 1`,
    `export PATH=${quote(join(prefix, 'bin'))}:"$PATH"`,
    ...Object.entries(variables).map(([name, value]) => `export ${quote(`${name}=${value}`)}`),
    // Packages write these for a shell without -e or -u.
    '_sp_options=$-; set +u',
    ...filesIn('activate.d', '.sh').map((path) => `. ${quote(path)} || :`),
    'case $_sp_options in *u*) set -u ;; esac',
    '',
  ].join('\n');
}
