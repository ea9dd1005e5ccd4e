import { realpath } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { UserError } from '../../common/errors.ts';
import { isWithin, statIfPresent } from '../../common/files.ts';
import { backoff } from '../../common/retry.ts';
import { instanceName, type LinkInto, type Sites, type Stamp, type Stamps } from '../../journal/records.ts';
import type { PathGuard } from '../../plan/path-guard.ts';
import { type Contents, contentsOf } from '../../products/contents.ts';
import { LIFE } from '../../products/lives.ts';
import type { Output, Ownership } from '../../products/ownership.ts';

/** How long a file written on a compute node may take to show on this host, behind a cache that cannot be refreshed. */
const VISIBILITY_MS = 65_000;

/** What an instance has left at one of its paths. */
export interface LeftOutput {
  readonly output: Output;
  readonly contents: Contents | undefined;
  readonly stamp: Stamp | null;
}

/** When an attempt that no driver saw end was over, at the latest. */
export interface Ended {
  readonly at: number;
  /** The state has been copied or brought back since, which keeps modification times at best. */
  readonly isFromCopy: boolean;
}

export async function lookAt(
  ownership: Ownership,
  outputs: readonly Output[],
  checkpointOf?: number,
): Promise<LeftOutput[]> {
  const made: LeftOutput[] = [];
  for (const output of outputs) {
    const contents = !LIFE[output.life].isStamped ? undefined : await contentsOf(output.path);
    made.push({ output, contents, stamp: contents ? { ...(await ownership.stamp(contents)), checkpointOf } : null });
  }
  return made;
}

export function stampsOf(made: readonly LeftOutput[]): Stamps {
  return Object.fromEntries(made.map(({ output, stamp }) => [output.name, stamp]));
}

export function sitesOf(outputs: readonly Output[]): Sites | undefined {
  return outputs.length > 0 ? Object.fromEntries(outputs.map(({ name, site }) => [name, site])) : undefined;
}

export function linksOutside({ output, contents }: LeftOutput): boolean {
  const entries = contents?.entries ?? [];
  return entries.some(({ path, link }) => link && !isWithin(resolve(dirname(path), link.target), output.path));
}

/** The temporary products that these link into. Throws for a final product, which would be lost with them. */
export async function linksOf(guard: PathGuard, made: readonly LeftOutput[]): Promise<LinkInto[]> {
  const links = new Map<string, LinkInto>();
  for (const { output, contents } of made) {
    for (const { path, link } of contents?.entries ?? []) {
      const first = link && resolve(dirname(path), link.target);
      if (!first || isWithin(first, output.path)) continue;
      const into = guard.temporaryHolding(first) ?? guard.temporaryHolding(await realpath(path).catch(() => first));
      if (!into) continue;
      const what = `the temporary product "${into.product}" of ${instanceName(into)}`;
      if (LIFE[output.life].isSetAside)
        throw new UserError(`${path} is a link into ${what}, which will be reclaimed. Copy or move the file instead.`);
      links.set(`${output.name} ${what}`, { ...into, by: output.name });
    }
  }
  return [...links.values()];
}

/** Those of the paths that someone wrote to after the attempt had ended. A dead driver may have written the manifest. */
export async function writtenAfter(paths: Iterable<string>, ended: Ended, manifest?: string): Promise<Set<string>> {
  const written = new Set<string>();
  for (const path of paths) {
    const entries = (await contentsOf(path))?.entries.filter((entry) => entry.path !== manifest) ?? [];
    if (entries.some(({ modifiedAt, changedAt }) => (ended.isFromCopy ? modifiedAt : changedAt) > ended.at))
      written.add(path);
  }
  return written;
}

/** For files that were written on another host. */
export async function untilVisible(paths: readonly string[], patience = VISIBILITY_MS): Promise<void> {
  const deadline = Date.now() + patience;
  for (const path of paths) {
    const delay = backoff(20, 2000);
    while (!(await statIfPresent(path)) && Date.now() < deadline) await pause(delay());
  }
}
