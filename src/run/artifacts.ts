import { createWriteStream, mkdirSync, readFileSync, renameSync } from 'node:fs';
import { cp, readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '../common/errors.ts';
import { draftOf, hasEntry, ifPresent, isWithin, statIfPresent, writeWhole } from '../common/files.ts';
import { remove } from '../products/moving.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Artifact, Recipe, Scopes } from '../recipe/types.ts';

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
    if (scheme.startsWith('http') && !hasEntry(path)) await download(artifact, uri, path);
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

async function download(artifact: Artifact, uri: string, path: string): Promise<void> {
  const draft = draftOf(path);
  try {
    const response = await fetch(uri);
    if (!response.ok || !response.body)
      throw new Error(`the server answered ${response.status} ${response.statusText}`);
    mkdirSync(dirname(path), { recursive: true });
    await pipeline(response.body, createWriteStream(draft));
    renameSync(draft, path);
  } catch (error) {
    await remove(draft);
    fail(
      `Artifact "${artifact.name}" cannot be downloaded: ${messageOf((error as Error).cause ?? error)}`,
      artifact.uri.at,
    );
  }
}
