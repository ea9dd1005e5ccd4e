import { realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';

/** The installed package: the folder above the bundle, which holds recipes/ and fragments/. */
export const packageRoot: string = dirname(import.meta.dirname);

export function configDir(): string {
  const { SPFLOW_CONFIG_DIR: own, XDG_CONFIG_HOME: shared } = process.env;
  return resolve(own || join(shared || join(homedir(), '.config'), 'spflow'));
}

/** The `spflow` that was called. */
export function launcher(): string {
  return process.argv[1]!;
}

/** The launcher's real path without `.cjs`. The build's other files are this with other endings. */
export function launcherStem(): string {
  return realpathSync(launcher()).replace(/\.cjs$/, '');
}
