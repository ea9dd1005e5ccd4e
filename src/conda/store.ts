import { hash } from 'node:crypto';
import { statSync } from 'node:fs';
import { homedir, machine } from 'node:os';
import { join, resolve } from 'node:path';
import { ifPresent } from '../common/files.ts';
import { quote } from '../common/shell.ts';
import type { Conda, CondaFile } from '../recipe/conda.ts';
import type { Recipe } from '../recipe/types.ts';

/** Where one environment is kept. Every campaign of this user that asks for the same packages finds it here. */
export interface Stored {
  readonly dir: string;
  /** A link to the build that succeeded. It is made last, so nothing half built is ever used. */
  readonly link: string;
  /** Activates it, with bash alone. */
  readonly script: string;
}

export function storedAt({ contents, folders }: CondaFile): Stored {
  const { SPFLOW_CONDA_DIR: own, XDG_CACHE_HOME: cache } = process.env;
  const key = hash('sha256', JSON.stringify([process.platform, machine(), contents, folders])).slice(0, 16);
  const dir = resolve(own || join(cache || join(homedir(), '.cache'), 'spflow', 'conda'), key);
  return { dir, link: join(dir, 'env'), script: join(dir, 'activate.sh') };
}

export function isBuilt(conda: CondaFile): boolean {
  const { link, script } = storedAt(conda);
  return [script, join(link, 'conda-meta')].every((path) => ifPresent(path, () => statSync(path)));
}

/** Each once, however many tasks or files ask for it. */
export function environmentsOf({ tasks }: Recipe): Conda[] {
  return [...new Map(tasks.flatMap(({ conda }) => (conda ? [[storedAt(conda).dir, conda]] : []))).values()];
}

/** A command for the task's shell. It fails the task even without `fail_fast`, or other programs would be run. */
export function activationOf(conda: CondaFile): string {
  const hint = `The conda environment of ${conda.path} cannot be seen from here. "spflow run" builds it, in a folder that every node must see (SPFLOW_CONDA_DIR).`;
  return `. ${quote(storedAt(conda).script)} || { echo ${quote(hint.replaceAll('\n', ' '))} >&2; exit 1; }`;
}
