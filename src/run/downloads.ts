import { createWriteStream, mkdirSync, renameSync } from 'node:fs';
import { dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '../common/errors.ts';
import { draftOf, hasEntry, readIfPresent, sha256OfFile, stampOf, statIfPresent, writeWhole } from '../common/files.ts';
import { remove } from '../products/moving.ts';
import { Scopes } from '../recipe/scopes.ts';
import type { Recipe } from '../recipe/types.ts';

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
export async function download(uri: string, path: string): Promise<string | undefined> {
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
