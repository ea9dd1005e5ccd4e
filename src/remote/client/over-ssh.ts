import { hash } from 'node:crypto';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { stringify } from 'yaml';
import { ExitCode, UserError } from '../../common/errors.ts';
import { expandHome, hasEntry, isWithin, writeWhole } from '../../common/files.ts';
import { configDir, packageRoot } from '../../common/package-root.ts';
import { remark } from '../../common/print.ts';
import { commandLine } from '../../common/shell.ts';
import { splitWords } from '../../recipe/extra-args.ts';
import { loadRecipe } from '../../recipe/load.ts';
import type { Recipe } from '../../recipe/types.ts';
import { type RunOptions, runRequestOf } from '../../run/options.ts';
import { dryRunScopes } from '../../run/preconditions.ts';
import { filesUnder } from '../sources.ts';
import { folderOf, HOST, loadTarget, type Target } from '../targets.ts';
import { launchOn } from './launch.ts';
import { fetchOutput, followReceipt, OUTPUT_DIR, writeReceipt } from './receipts.ts';

// sflow's `--ssh`, as a launch on a target.

export interface SshOptions {
  readonly ssh?: string;
  readonly sshFollow?: 'auto' | 'logs' | 'status' | 'none';
  readonly sshFetch?: 'logs' | 'all' | 'none';
  readonly sshRemoteRoot?: string;
}

/** The driver runs on the host itself. It is followed to its end, and its logs are brought here. */
export async function runOverSsh(files: string[], given: RunOptions & SshOptions): Promise<ExitCode> {
  const { ssh = '', sshFollow, sshFetch = 'logs', sshRemoteRoot, ...options } = given;
  const receipt = await launchWithReceipt(targetOver(ssh, sshRemoteRoot), files, options);
  if (!receipt || sshFollow === 'none' || options.detach) return ExitCode.done;
  remark('Following it. Ctrl-C leaves the run going.');
  const exitCode = await followReceipt(receipt, { interval: 5, tell: remark });
  if (sshFetch !== 'none') await fetchOutput(receipt, { all: sshFetch === 'all', isOptional: true });
  return exitCode;
}

/** Gives the receipt's path, unless it is a dry-run. */
export async function launchWithReceipt(
  target: Target,
  files: string[],
  given: RunOptions,
): Promise<string | undefined> {
  const recipe = loadRecipe(await runRequestOf(files, given));
  const { stateDir: isCampaign } = recipe.settings;
  const workspaceDir = given.workspaceDir && (inThisFolder(recipe.workspaceDir) || '.');
  const bulkInput = given.bulkInput && inThisFolder(resolve(given.bulkInput));
  // As in sflow, --output-dir is where the output comes to on this machine.
  const options = { ...given, workspaceDir, bulkInput, outputDir: isCampaign ? undefined : OUTPUT_DIR };
  const launched = await launchOn(target, files, options, isCampaign ? undefined : await inputsOf(recipe, bulkInput));
  if (!launched) return undefined;
  const { name, nonce, stateDir } = launched;
  const session = `ssh-${new Date().toISOString().replace(/[-:]|\.\d+/g, '')}-${nonce.slice(-6)}`;
  const path = join(recipe.outputDir, session, 'receipt.json');
  writeReceipt(path, {
    target: target.name,
    name,
    nonce,
    folder: isCampaign ? undefined : basename(dirname(stateDir)),
  });
  remark(`Follow it:  ${commandLine(['spflow', 'watch', relative('.', path)])}`);
  return path;
}

/** As in sflow, only a plain recipe's own files and its relative artifacts travel, and not the whole folder. */
async function inputsOf(recipe: Recipe, table: string | undefined): Promise<string[]> {
  const scopes = dryRunScopes(recipe);
  const artifacts = recipe.artifacts.flatMap((artifact) => {
    const { uri, path } = scopes.locate(artifact);
    return !artifact.content && /^(fs|file):\/\/[^/~]/.test(uri) ? inThisFolder(path) : [];
  });
  const isBundled = (file: string): boolean =>
    ['recipes', 'fragments'].some((folder) => isWithin(file, join(packageRoot, folder)));
  const own = recipe.files.filter((file) => !isBundled(file)).map(inThisFolder);
  // A table's columns are checked against the files of all its rows.
  const beside = table ? (await filesUnder([dirname(table)])).filter((file) => /\.ya?ml$/i.test(file)) : [];
  return [...own, ...(table ? [table] : []), ...beside, ...(await filesUnder(artifacts))];
}

function inThisFolder(path: string): string {
  if (isWithin(path, process.cwd())) return relative('.', path);
  throw new UserError(
    `--ssh sends only what lies in this folder, and ${path} does not. Run from a folder that holds it.`,
  );
}

/** An option of ssh whose value is the next word. */
const TAKES_VALUE = /^-[46AaCfGgKkMNnqsTtVvXxYy]*[BbcDEeFIiJLlmOoPpQRSWw]$/;
const TAKES_STDIN = /^-[46AaCGgKkMqsTVvXxYy]*[fNnt]/;

/**
 * The target for `--ssh 'HOST OPTIONS'`. It is written down once, so that every command that takes `--target` reaches
 * its runs, and so that the user can give it a hook.
 */
export function targetOver(connection: string, root = '~/spflow'): Target {
  const words = (splitWords(connection) ?? []).map(expandHome);
  const isValue = (index: number): boolean => TAKES_VALUE.test(words[index - 1] ?? '');
  const hosts = words.flatMap((word, index) => (word.startsWith('-') || isValue(index) ? [] : index));
  const host = words[hosts[0] ?? -1] ?? '';
  if (hosts.length !== 1 || !HOST.test(host))
    throw new UserError("--ssh takes one host and options of ssh, as in --ssh 'me@login -p 2222'.");
  const refused = words.find((word, index) => !isValue(index) && TAKES_STDIN.test(word));
  if (refused) throw new UserError(`--ssh cannot take ${refused}: spflow talks over stdin, without a terminal.`);
  const dir = `${root.replace(/\/+$/, '')}/{project}`;
  folderOf(dir, '--ssh-remote-root');

  const settings = { kind: 'workstation', host, ssh_args: words.filter((_, index) => index !== hosts[0]), dir };
  const name = `ssh-${host.replace(/.*@/, '')}-${hash('sha256', JSON.stringify(settings)).slice(0, 6)}`;
  const file = join(configDir(), 'targets', `${name}.yaml`);
  if (!hasEntry(file)) {
    writeWhole(file, `${stringify(settings)}# hook: [module load nodejs]\n`, { mode: 0o600 });
    remark(`This connection is now the target ${name}: ${file}`);
  }
  return loadTarget(name);
}
