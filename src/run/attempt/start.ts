import { appendFileSync, closeSync, fstatSync, mkdirSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import { hasEntry, isWithin } from '../../common/files.ts';
import type { Read, StartRecord } from '../../journal/records.ts';
import { clear, prepareClearing } from '../../products/clearing.ts';
import type { Output } from '../../products/ownership.ts';
import type { Attempt } from '../../schedule/types.ts';
import type { Office } from '../office.ts';

export type Placed = Pick<StartRecord, 'id' | 'host' | 'job' | 'streamed' | 'queued' | 'slot' | 'read'>;

/** Makes the folders that an instance works and logs in. */
export function makeFolders({ layout: { places } }: Office, { unitTask, replica }: Attempt): void {
  const dir = places.dirOf(unitTask, replica);
  const logs = dirname(places.logOf(unitTask, replica));
  mkdirSync(logs, { recursive: true });
  if (dirname(logs) !== dir) mkdirSync(dir, { recursive: true });
}

/**
 * Journals the start of an attempt, then clears its products and sets its finals aside. `onStart` gets the record
 * before anything is moved, since from then on the attempt has to be concluded. Gives what is left for the runner to clear.
 */
export async function clearProducts(
  office: Office,
  attempt: Attempt,
  placed: Placed,
  options: { readonly movesForeign: boolean; onStart(start: StartRecord): void },
): Promise<string[]> {
  const { journal, layout } = office;
  const { graph, places, identities } = layout;
  const { unitTask, replica, grant } = attempt;
  const stage = graph.stageOf(unitTask);
  const hasSucceeded = stage.rows(replica).successAt.get(graph.unitOf(unitTask)) !== 0;
  const onHost = stage.products
    .flatMap(({ life }, product) => (life === 'local' ? places.productPath(unitTask, replica, product) : []))
    .filter((path) => path.startsWith(`${places.groupDir(unitTask)}/`));
  const outputs = layout.outputs.toClear(unitTask, replica);
  const checkpoint = outputs.find(({ checkpointOf, path }) => checkpointOf !== undefined && hasEntry(path));
  const edited = checkpoint && editedSinceLastStart(office, checkpoint, placed.read);
  const clearing = await prepareClearing(office, outputs, { movesForeign: options.movesForeign, resumes: !edited });
  if (edited)
    office.notice(`${graph.nameOf(unitTask, replica)} starts without its checkpoint: its ${edited} has changed.`);
  const { stale, finals } = clearing;
  const log = places.logOf(unitTask, replica);
  const start: StartRecord = {
    t: 'start',
    ...graph.keyOf(unitTask, replica),
    ...placed,
    at: Date.now(),
    attempt: attempt.number,
    identity: identities.instanceIdentity(unitTask, replica),
    basis: identities.basisOf(unitTask),
    sites: layout.outputs.sitesToClaim(unitTask, replica, outputs),
    restore: attempt.restore || undefined,
    checkpointOf: outputs.find(({ checkpointOf }) => checkpointOf)?.checkpointOf,
    lastTry: attempt.lastTry || undefined,
    log,
    logFrom: openSection(log, attempt, layout.recipe.campaign !== undefined),
    cpus: grant.cpus,
    memory: grant.memory || undefined,
    timeout: attempt.timeout,
    finals: finals.length > 0 ? finals : undefined,
  };
  journal.record(start);
  options.onStart(start);
  // Should this machine crash, a lost start record would leave half-made files looking like the earlier success.
  if (hasSucceeded || stale.length + finals.length > 0) await journal.sync();
  await clear(clearing);
  // A product may be the unit's whole folder.
  if (outputs.some(({ path }) => isWithin(log, path))) makeFolders(office, attempt);
  journal.flush();
  return onHost;
}

/** Identity knows only of the files that a success has named, and a checkpoint is mostly left by a failure. */
function editedSinceLastStart(
  { journal, layout }: Office,
  { rows, unit }: Output,
  now: Read | undefined,
): string | undefined {
  const last = layout.history.recordAt<StartRecord>(rows.startAt.get(unit))?.read;
  if (!last || !now) return undefined;
  const { sets } = journal.state.named;
  const [was = {}, is = {}] = [sets.get(last.set), sets.get(now.set)];
  const written = new Set([...(last.outputs ?? []), ...(now.outputs ?? [])]);
  return Object.keys(is).find(
    (label) => label.startsWith('file ') && label in was && was[label] !== is[label] && !written.has(label),
  );
}

/** Attempts share a log. Gives the byte at which this one's output will begin. */
function openSection(log: string, attempt: Attempt, isMarked: boolean): number {
  if (!hasEntry(log)) return 0;
  // Opening it makes NFS fetch its size anew.
  const fd = openSync(log, 'a');
  try {
    const what = attempt.restore ? 'restore' : `attempt ${attempt.number}`;
    if (isMarked && fstatSync(fd).size > 0) appendFileSync(fd, `\n--- ${what}, ${new Date().toISOString()} ---\n`);
    return fstatSync(fd).size;
  } finally {
    closeSync(fd);
  }
}
