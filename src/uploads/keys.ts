import { posix } from 'node:path';
import { UserError } from '../common/errors.ts';
import type { StorageTarget } from '../recipe/types.ts';

export function addressOf({ bucket }: StorageTarget, key: string): string {
  return `s3://${bucket}/${key}`;
}

/** Joins the parts with single slashes. */
export function keyOf(...parts: readonly string[]): string {
  const path = parts.filter(Boolean).join('/');
  const segments = path.split('/').filter((segment) => segment !== '' && segment !== '.');
  if (segments.includes('..')) throw new UserError(`the key "${path}" may not hold ".."`);
  return segments.join('/');
}

/** Whether `to` says where files go, and leaves their names as they are. */
export function isFolderKey(to: string): boolean {
  return to === '' || to.endsWith('/');
}

/** `a/out.csv` becomes `a/out_bench_0.csv`. */
export function withSuffixes(key: string, suffixes: readonly string[]): string {
  const extension = posix.extname(key);
  const added = suffixes.map((suffix) => `_${suffix.replaceAll('/', '_')}`).join('');
  return key.slice(0, key.length - extension.length) + added + extension;
}
