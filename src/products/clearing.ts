import { renameSync } from 'node:fs';
import { hasEntry } from '../common/files.ts';
import type { StartRecord } from '../journal/records.ts';
import { LIFE } from './lives.ts';
import { hiddenNameFor, keep, keepGained, type Mover, remove } from './moving.ts';
import { type ForeignPath, ForeignPathsError, type Output, outermost, type PathStatus } from './ownership.ts';

export type Finals = NonNullable<StartRecord['finals']>;

/** What of ours is in an attempt's way. */
interface Clearing {
  readonly stale: readonly string[];
  readonly finals: Finals;
}

/**
 * Moves what is not ours out of an attempt's way, which takes `movesForeign` unless it only lies in a folder of ours.
 * Call it before the start is journaled: from then on, all that is at these paths counts as the attempt's.
 * Unless it `resumes`, no checkpoint survives.
 */
export async function prepareClearing(
  mover: Mover,
  outputs: readonly Output[],
  { movesForeign, resumes }: { readonly movesForeign: boolean; readonly resumes: boolean },
): Promise<Clearing> {
  const found: [Output, PathStatus][] = [];
  for (const output of outputs) if (LIFE[output.life].isSetAside || hasEntry(output.path)) output.checkPath();
  for (const output of outermost(outputs)) found.push([output, await mover.ownership.examine(output)]);
  const foreign = found.flatMap(([{ path }, finding]) => (finding.is === 'foreign' ? [{ path, ...finding }] : []));
  if (foreign.length > 0 && !movesForeign) throw new ForeignPathsError(foreign);

  const stale: string[] = [];
  const finals: Finals[number][] = [];
  for (const [output, finding] of found) {
    const { path, life } = output;
    if (resumes && (await survives(mover, output))) continue;
    if (finding.is === 'foreign' && hasEntry(path))
      mover.notice(`${path} ${finding.detail}, and is now ${keep(mover, path)}.`);
    const isOurs = finding.is === 'intact' || finding.is === 'spoilt';
    if (isOurs) keepGained(mover, output, finding.gained);
    const spoilt = finding.is === 'spoilt' || undefined;
    if (LIFE[life].isSetAside) finals.push({ path, aside: isOurs ? hiddenNameFor(path, 'old') : undefined, spoilt });
    // After a kill, an old checkpoint that outlasted the start would pass for this attempt's.
    else if (isOurs && output.checkpointOf !== undefined) await remove(path);
    else if (isOurs) stale.push(path);
  }
  return { stale, finals };
}

/** For the chunks of an old cut: one that stayed would be gathered with the new ones. */
export async function moveForeign(mover: Mover, outputs: readonly Output[], movesForeign: boolean): Promise<void> {
  const foreign: ForeignPath[] = [];
  for (const output of outputs) {
    const finding = await mover.ownership.examine(output);
    if (finding.is !== 'foreign') continue;
    output.checkPath();
    foreign.push({ path: output.path, detail: finding.detail });
  }
  if (foreign.length > 0 && !movesForeign) throw new ForeignPathsError(foreign);
  for (const { path, detail } of foreign)
    if (hasEntry(path)) mover.notice(`${path} ${detail}, and is now ${keep(mover, path)}.`);
}

/** Call once the start is safe in the journal. */
export async function clear({ stale, finals }: Clearing): Promise<void> {
  for (const { path, aside } of finals) if (aside) renameSync(path, aside);
  for (const path of stale) await remove(path);
}

async function survives({ ownership }: Mover, output: Output): Promise<boolean> {
  const { checkpointOf } = output;
  return (
    checkpointOf !== undefined &&
    ownership.stampFor(output)?.checkpointOf === checkpointOf &&
    ownership.isAsLeft(output)
  );
}
