import { basename, dirname, join, posix, resolve } from 'node:path';
import { UserError } from '../common/errors.ts';
import { expandHome, hasEntry } from '../common/files.ts';
import { alternativesTo } from '../common/nearest.ts';
import { configDir } from '../common/package-root.ts';
import { namesIn, packDirs } from './paths.ts';
import { policyShape, type SitePolicy } from './policy.ts';
import { fields, listOf, readSettings, scalar, text } from './settings-file.ts';

/** What sets the kinds of target apart. */
export const KINDS = {
  slurm: { hasShepherd: true, programs: ['sbatch', 'salloc', 'squeue'] },
  workstation: { hasShepherd: false, programs: [] },
};

export interface Target {
  readonly name: string;
  readonly kind: keyof typeof KINDS;
  readonly host: string;
  readonly transferHost: string;
  readonly sshConfig: string | undefined;
  readonly sshArgs: readonly string[];
  /** Absolute, or relative to the home folder there. */
  readonly dir: string;
  /** One that lies beside the target's file has a `path`, and travels with each request. */
  readonly fragments: readonly { readonly name: string; readonly path?: string }[];
  readonly hook: string;
  readonly shepherdArgs: readonly string[];
  readonly policy: SitePolicy | undefined;
  readonly files: readonly string[];
}

export const HOST = /^\w[\w.@-]*$/;
const host = scalar('a host or user@host, as ssh takes it', (value) => HOST.exec(value)?.[0]);
const targetShape = fields({
  extend: scalar('true or false', (value) => ({ true: true, false: false })[value.toLowerCase()]),
  kind: scalar('slurm or workstation', (value) => (['slurm', 'workstation'] as const).find((kind) => kind === value)),
  host,
  transfer_host: host,
  ssh_config: text,
  ssh_args: listOf(text),
  dir: text,
  fragments: listOf(text),
  hook: listOf(text),
  shepherd_args: listOf(text),
  policy: policyShape,
});

function filesIn(root: string): [name: string, file: string][] {
  const folder = join(root, 'targets');
  return namesIn(folder).flatMap((entry) => {
    const name = /^(.+)\.ya?ml$/i.exec(entry)?.[1];
    return name ? [[name, join(folder, entry)]] : [];
  });
}

export function targetNames(): string[] {
  return [...new Set([configDir(), ...packDirs()].flatMap(filesIn).map(([name]) => name))].sort();
}

export function loadTarget(name: string): Target {
  const layers = layersOf(name);
  const all = layers.map(({ settings }) => settings);
  const files = layers.map(({ file }) => file);
  const merged: (typeof all)[number] = Object.assign({}, ...all);
  const required = <T>(key: string, value: T | undefined): T => {
    if (value !== undefined) return value;
    throw new UserError(`${files.at(-1)}: target "${name}" needs "${key}", which spflow never guesses.`);
  };
  const beside = (file: string, path: string): string => resolve(dirname(file), expandHome(path));
  const policies = all.flatMap(({ policy }) => policy ?? []);
  const partitions = policies.flatMap((policy) => policy.partitions ?? []);
  if (merged.kind === 'workstation' && merged.shepherd_args)
    throw new UserError(`${files.at(-1)}: a workstation has no shepherd, so it takes no shepherd_args.`);
  return {
    name,
    kind: required('kind', merged.kind),
    host: required('host', merged.host),
    transferHost: merged.transfer_host ?? required('host', merged.host),
    sshConfig: layers.flatMap(({ file, settings: { ssh_config: path } }) => (path ? beside(file, path) : [])).at(-1),
    sshArgs: merged.ssh_args ?? [],
    dir: folderOf(required('dir', merged.dir), files.at(-1)),
    fragments: layers.flatMap(({ file, settings: { fragments = [] } }) =>
      fragments.map((name) => (hasEntry(beside(file, name)) ? { name, path: beside(file, name) } : { name })),
    ),
    hook: all.flatMap(({ hook = [] }) => hook).join('\n'),
    shepherdArgs: merged.shepherd_args ?? [],
    policy:
      policies.length > 0
        ? Object.assign({}, ...policies, partitions.length > 0 && { partitions: Object.assign({}, ...partitions) })
        : undefined,
    files,
  };
}

/** A pack's file, the user's, or the one and then the other. */
function layersOf(name: string): { file: string; settings: ReturnType<typeof targetShape> }[] {
  const only = (roots: string[]) => {
    const files = roots.flatMap(filesIn).flatMap(([found, file]) => (found === name ? file : []));
    if (files.length > 1) throw new UserError(`Target "${name}" is defined twice: ${files.join(' and ')}. Remove one.`);
    return files.map((file) => ({ file, settings: readSettings(file, targetShape) }));
  };
  const own = only([configDir()]);
  if (own[0] && !own[0].settings.extend) return own;
  const shared = only(packDirs());
  if (shared[0] && !shared[0].settings.extend) return [...shared, ...own];
  const orphan = shared[0] ?? own[0];
  if (orphan) throw new UserError(`${orphan.file} says "extend", but no pack has a target "${name}" for it to extend.`);
  throw new UserError(
    `There is no target "${name}" in ${join(configDir(), 'targets')} or in a pack.${alternativesTo(name, targetNames()) || ' Write one as docs/remote.md shows.'}`,
  );
}

export function folderOf(written: string, file: string | undefined): string {
  const dir = written.replaceAll('{project}', () => basename(process.cwd()));
  const refuse = (why: string): never => {
    throw new UserError(`${file}: dir ${JSON.stringify(dir)} ${why}.`);
  };
  if (!/^~?\//.test(dir)) refuse('must begin with / or ~/');
  // The target's rsync expands wildcards, however they are quoted.
  if (/[\p{Cc}*?[\]\\]/u.test(dir) || dir.split('/').includes('..'))
    refuse('may hold no "..", wildcard, backslash or control character');
  const path = posix.normalize(dir).replace(/\/+$/, '');
  if (path === '' || path === '~') refuse('must be a folder of its own, not the root or the home folder');
  return path.replace(/^~/, '.');
}
