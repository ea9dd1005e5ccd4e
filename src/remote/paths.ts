import { readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { hasEntry, ifPresent } from '../common/files.ts';
import { configDir } from '../common/package-root.ts';

// Every run loads this file, to learn whether it needs any other of this folder.

export function namesIn(folder: string): string[] {
  return (ifPresent(folder, () => readdirSync(folder)) ?? []).filter((name) => !name.startsWith('.')).sort();
}

export function packDirs(): string[] {
  const packs = join(configDir(), 'packs');
  return namesIn(packs).map((name) => join(packs, name));
}

// The dots keep these apart from `.spflow/<workflow name>`.
export const LEDGER_DIR = '.spflow/.ledger';
/** What spflow keeps in a target's folder. */
export const REMOTE_DIR = '.spflow/.remote';
export const SYNCED_POLICY = `${REMOTE_DIR}/policy.yaml`;

/** The policies that bind a run started in this folder. One that is named must exist. */
export function policyFiles(): string[] {
  const usual = [...[configDir(), ...packDirs()].map((dir) => join(dir, 'policy.yaml')), resolve(SYNCED_POLICY)];
  return [...(process.env.SPFLOW_POLICY ? [process.env.SPFLOW_POLICY] : []), ...usual.filter(hasEntry)];
}
