import { realpathSync } from 'node:fs';
import { posix } from 'node:path';
import { isWithin } from '../common/files.ts';
import { orNothing } from '../common/system-errors.ts';
import type { Launch } from './types.ts';

export interface Bind {
  readonly source: string;
  readonly target: string;
  readonly readOnly: boolean;
}

/** Each target once, and parents first, since a later mount hides what is under it. */
export function withAutomaticBinds(declared: readonly Bind[], launch: Launch, startsInCwd: boolean): Bind[] {
  const binds = new Map(declared.map((bind) => [bind.target, bind]));
  const working = startsInCwd ? launch.cwd : launch.env.SFLOW_TASK_OUTPUT_DIR;
  const workingPaths = working === undefined ? [] : withLinkTarget(working);
  for (const mount of [...launch.mounts.flatMap(withLinkTarget), ...workingPaths]) {
    const path = posix.resolve(mount);
    if (path === '/' || binds.has(path)) continue;
    // An automatic mount must not undo a declared `:ro`, except where the task works.
    const parents = declared.filter(({ target }) => isWithin(path, target)).sort(byDepth);
    const readOnly = (parents.at(-1)?.readOnly ?? false) && !workingPaths.some((cwd) => isWithin(cwd, path));
    binds.set(path, { source: path, target: path, readOnly });
  }
  return [...binds.values()].sort(byDepth);
}

/** The short flags split at commas and colons. `--mount` takes one CSV record, whose fields can be quoted. */
export function bindFlags({ source, target, readOnly }: Bind): string[] {
  const fields = ['type=bind', `source=${source}`, `destination=${target}`, ...(readOnly ? ['ro'] : [])];
  return ['--mount', fields.map((text) => (/[,"\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text)).join(',')];
}

/** A link inside a mounted folder stays a link in the container, so what it leads to is needed as well. */
function withLinkTarget(path: string): string[] {
  // It may exist only on the node that runs the task.
  return orNothing(() => [path, realpathSync.native(path)]) ?? [path];
}

const byDepth = (a: Bind, b: Bind): number => a.target.length - b.target.length;
