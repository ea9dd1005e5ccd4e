import { createWriteStream, mkdirSync, renameSync } from 'node:fs';
import { cp, readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '../common/errors.ts';
import {
  draftOf,
  hasEntry,
  isWithin,
  readIfPresent,
  sha256OfFile,
  stampOf,
  statIfPresent,
  textIfPresent,
  writeWhole,
} from '../common/files.ts';
import { remove } from '../products/moving.ts';
import { fail } from '../recipe/diagnostics.ts';
import { Scopes } from '../recipe/scopes.ts';
import type { Artifact, Recipe } from '../recipe/types.ts';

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
    const present = textIfPresent(path);
    const isAddedTo =
      isWithin(path, runDir) && (text === '' || !recipe.settings.tracksFiles) && present?.startsWith(text);
    if (present !== text && !isAddedTo) writeWhole(path, text);
  }
}

async function isWorthCopying(path: string): Promise<boolean> {
  return basename(path) !== '.git' && (await statIfPresent(path)) !== undefined;
}

/** Brings the cache up to date before a plan counts its content. What cannot be had at all is an error only once work needs it. */
export async function refreshDownloads(recipe: Recipe, runDir: string, notice: (text: string) => void): Promise<void> {
  const scopes = new Scopes(recipe, { runDir });
  for (const artifact of recipe.artifacts.filter(({ content, tracked }) => tracked && !content)) {
    const { scheme, uri, path } = scopes.locate(artifact);
    const trouble = scheme.startsWith('http') ? await download(uri, path) : undefined;
    if (trouble && hasEntry(path))
      notice(`Warning: artifact "${artifact.name}" cannot be checked, so its last download is used: ${trouble}`);
  }
}

/** Gives the reason if it fails. A copy with the right bytes is left untouched, since a large one counts by its time. */
async function download(uri: string, path: string): Promise<string | undefined> {
  const draft = draftOf(path);
  try {
    const response = await fetch(uri);
    if (!response.ok || !response.body)
      throw new Error(`the server answered ${response.status} ${response.statusText}`);
    const version = versionOf(response.headers);
    const note = async (): Promise<string> => {
      const stats = await statIfPresent(path);
      return `${version} ${stats && stampOf(stats)}`;
    };
    if (version && (await readIfPresent(`${path}.version`))?.toString() === (await note())) {
      await response.body.cancel();
      return undefined;
    }
    mkdirSync(dirname(path), { recursive: true });
    await pipeline(response.body, createWriteStream(draft));
    if (!hasEntry(path) || (await sha256OfFile(path)) !== (await sha256OfFile(draft))) renameSync(draft, path);
    if (version) writeWhole(`${path}.version`, await note());
    return undefined;
  } catch (error) {
    return messageOf((error as Error).cause ?? error);
  } finally {
    await remove(draft);
  }
}

/** Nothing if the headers cannot tell two versions apart, as when the file may change again within the same second. */
function versionOf(headers: Headers): string | undefined {
  const [tag, modified, length] = ['etag', 'last-modified', 'content-length'].map((name) => headers.get(name));
  const isTelling = modified ? Date.parse(modified) < Date.parse(headers.get('date') ?? '') : Boolean(tag);
  return isTelling ? JSON.stringify([tag, modified, length]) : undefined;
}
