// Nothing tells a token from any other value, so the journal holds settings only under a key that stays in the user's home.

import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeOnce } from '../common/files.ts';
import { configDir } from '../common/package-root.ts';
import { splitSetting } from '../common/secrets.ts';
import { orNothing } from '../common/system-errors.ts';
import type { RecipeRequest } from '../recipe/types.ts';
import type { RunRecord } from './records.ts';

const CIPHER = 'aes-256-gcm';
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

export type Settings = Required<Pick<RecipeRequest, 'set' | 'artifacts'>>;

export function namesOf({ set, artifacts }: Settings): string[] {
  return [...set, ...artifacts].map((setting) => splitSetting(setting)[0]);
}

/** Without a key, as under a home that cannot be written, only their names are kept. */
export function seal(settings: Settings): NonNullable<RunRecord['sealed']> {
  const names = namesOf(settings);
  try {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, keyOrNew(), nonce);
    const body = Buffer.concat([cipher.update(JSON.stringify(settings)), cipher.final()]);
    return { names, data: Buffer.concat([nonce, cipher.getAuthTag(), body]).toString('base64') };
  } catch {
    return { names };
  }
}

/** A run's request as far as this user can read it, and the names of the settings that it lacks. */
export function requestOfRun({ request, sealed, withheld }: RunRecord): { request: RecipeRequest; lacking: string[] } {
  const { data } = sealed ?? {};
  const settings = data === undefined ? undefined : orNothing(() => unseal(data));
  return { request: { ...request, ...settings }, lacking: [...withheld, ...((!settings && sealed?.names) || [])] };
}

function unseal(data: string): Settings {
  const bytes = Buffer.from(data, 'base64');
  const cipher = createDecipheriv(CIPHER, readFileSync(keyPath()), bytes.subarray(0, NONCE_BYTES));
  cipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
  return JSON.parse(Buffer.concat([cipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), cipher.final()]).toString());
}

function keyPath(): string {
  return join(configDir(), 'settings.key');
}

function keyOrNew(): Buffer {
  const path = keyPath();
  if (!existsSync(path)) writeOnce(path, randomBytes(32), { mode: 0o600, flush: true });
  return readFileSync(path);
}
