import { randomBytes } from 'node:crypto';
import { readdirSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { batchSystem } from '../backends/index.ts';
import { ifPresent, relativeIfWithin, textIfPresent, writeWhole } from '../common/files.ts';
import { localStamp } from '../common/words.ts';
import { journalPath } from '../journal/history.ts';
import type { Recipe } from '../recipe/types.ts';

export interface Folders {
  /** A plain recipe's run folder; for a campaign, its state. */
  readonly runDir: string;
  readonly stateDir: string;
}

/** The folders that every run of this recipe shares, if they do. `given` moves them. */
export function lastingFolders({ settings }: Recipe, given: string | undefined): Folders | undefined {
  if (!settings.stateDir) return undefined;
  const dir = resolve(given ?? settings.stateDir);
  return { runDir: dir, stateDir: dir };
}

export function plainFolders(runDir: string): Folders {
  return { runDir, stateDir: join(runDir, '.spflow') };
}

/** Named as sflow names it. */
export function newRunFolders({ name, outputDir }: Recipe): Folders {
  const job = batchSystem().enclosingJob();
  return plainFolders(
    join(outputDir, `${job ? `${job}-` : ''}${name}-${localStamp('-')}-${randomBytes(3).toString('hex')}`),
  );
}

export function dryRunFolders({ name, outputDir }: Recipe): Folders {
  return plainFolders(join(outputDir, '_dry_run', name));
}

/** The run of this plain recipe that was last written to. */
export function lastRunFolders({ name, outputDir }: Recipe): Folders | undefined {
  const isRun = (entry: string): boolean => {
    const stem = entry.replace(/-\d{8}-\d{6}-[0-9a-f]{6}$/, '');
    return stem !== entry && (stem === name || stem.replace(/^\d+-/, '') === name);
  };
  const runs = (ifPresent(outputDir, () => readdirSync(outputDir)) ?? []).filter(isRun).flatMap((entry) => {
    const folders = plainFolders(join(outputDir, entry));
    const stats = statSync(journalPath(folders.stateDir), { throwIfNoEntry: false });
    return stats ? [{ folders, at: stats.mtimeMs }] : [];
  });
  return runs.sort((a, b) => b.at - a.at)[0]?.folders;
}

const LAST_RUN = join('.spflow', '.last-run');

/** Lets `status` and the like be typed bare. A folder that cannot be written to only loses that. */
export function rememberRun(cwd: string, stateDir: string): void {
  try {
    // Relative, so that a copy of this folder means its own state.
    writeWhole(join(cwd, LAST_RUN), relativeIfWithin(stateDir, cwd) || '.');
  } catch {}
}

export function rememberedRun(cwd: string): string | undefined {
  const path = join(cwd, LAST_RUN);
  return textIfPresent(path) || undefined;
}
