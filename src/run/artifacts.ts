import { readFileSync } from 'node:fs';
import { cp, readdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { messageOf } from '../common/errors.ts';
import { hasEntry, ifPresent, isWithin, statIfPresent, writeWhole } from '../common/files.ts';
import { remove } from '../products/moving.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Scopes } from '../recipe/scopes.ts';
import type { Artifact, Recipe } from '../recipe/types.ts';
import { download } from './downloads.ts';

/** Downloads what is not in the cache, and copies what is to be frozen. Gives the frozen paths. `isInUse`: adopted jobs still read an earlier copy. */
export async function fetchArtifacts(
  recipe: Recipe,
  scopes: Scopes,
  runDir: string,
  isInUse: boolean,
): Promise<Map<Artifact, string>> {
  const frozen = new Map<Artifact, string>();
  if (!isInUse) await remove(join(runDir, 'frozen'));
  const folder = join(runDir, 'frozen', Date.now().toString(36));
  for (const artifact of recipe.artifacts.filter(({ content }) => !content)) {
    const { scheme, uri, path } = scopes.locate(artifact);
    const trouble = scheme.startsWith('http') && !hasEntry(path) ? await download(uri, path) : undefined;
    if (trouble) fail(`Artifact "${artifact.name}" cannot be downloaded: ${trouble}`, artifact.uri.at);
    if (!artifact.freeze) continue;
    const copy = join(folder, artifact.name, basename(path));
    // The state may lie inside the checkout that is being frozen, which `cp` alone would refuse.
    const copyTree = async (from: string, to: string): Promise<void> => {
      if (!isWithin(runDir, from))
        return cp(from, to, { recursive: true, dereference: true, preserveTimestamps: true, filter: isWorthCopying });
      for (const name of from === runDir ? [] : await readdir(from)) await copyTree(join(from, name), join(to, name));
    };
    await copyTree(path, copy).catch((error: unknown) =>
      fail(`Artifact "${artifact.name}" cannot be frozen: ${messageOf(error)}`, artifact.at),
    );
    frozen.set(artifact, copy);
  }
  return frozen;
}

/** Their content may name nodes, so this follows the allocation. What this run's tasks have added to one is kept. */
export function writeInlineArtifacts(recipe: Recipe, scopes: Scopes, runDir: string): void {
  for (const artifact of recipe.artifacts) {
    if (!artifact.content) continue;
    const { path } = scopes.locate(artifact);
    const text = artifact.content.render(scopes.of());
    const present = ifPresent(path, () => readFileSync(path, 'utf8'));
    const isAddedTo =
      isWithin(path, runDir) && (text === '' || !recipe.settings.tracksFiles) && present?.startsWith(text);
    if (present !== text && !isAddedTo) writeWhole(path, text);
  }
}

async function isWorthCopying(path: string): Promise<boolean> {
  return basename(path) !== '.git' && (await statIfPresent(path)) !== undefined;
}
