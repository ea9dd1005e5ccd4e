// A trial is a script run by hand, by `shell --rerun` or `audit`. It counts for nothing, and leaves each product as it was.
import { renameSync } from 'node:fs';
import { refresh } from '../common/file-cache.ts';
import { hasEntry } from '../common/files.ts';
import { commandLine } from '../common/shell.ts';
import { contentsFrom, contentsOf } from './contents.ts';
import { makeDurable } from './finals.ts';
import { hiddenNameFor, keep, type Mover, remove } from './moving.ts';

/** Whatever is at these paths, ours or not, waits under a hidden name until `endTrial`. */
export async function beginTrial({ journal }: Mover, id: string, paths: readonly string[]): Promise<void> {
  const entries = paths.map((path) => ({ path, aside: hasEntry(path) ? hiddenNameFor(path, 'old') : undefined }));
  journal.record({ t: 'trial', trial: { id, paths: entries } });
  await journal.sync();
  for (const { path, aside } of entries) if (aside) renameSync(path, aside);
}

/** A line of shell that deletes what the open trial has made so far, so that its script can run once more. */
export function trialClearingLine({ journal }: Mover): string {
  return commandLine(['rm', '-rf', '--', ...(journal.state.trial?.paths ?? []).map(({ path }) => path)]);
}

/**
 * Puts back what was there before, and gives the names under which the trial's own files are kept. Safe to repeat after
 * a kill, but then never with `discard`: what is at the paths by then may be anyone's.
 */
export async function endTrial(mover: Mover, made: 'keep' | 'discard'): Promise<string[]> {
  const { journal } = mover;
  const { trial } = journal.state;
  const kept: string[] = [];
  if (!trial) return kept;
  for (const { path, aside } of trial.paths) {
    // It was never moved, or is back already.
    if (aside && !hasEntry(aside)) continue;
    // The script may have run on another host.
    await refresh(path);
    const contents = await contentsOf(path).catch(() => 'unreadable' as const);
    const isEmpty = contents !== 'unreadable' && contents?.entries.length === 0;
    if (contents && (made === 'discard' || isEmpty)) await remove(path);
    else if (contents) kept.push(keep(mover, path));
    if (!aside) continue;
    renameSync(aside, path);
    await makeDurable(path, contentsFrom(false, []));
  }
  journal.record({ t: 'trial' });
  await journal.sync();
  return kept;
}
