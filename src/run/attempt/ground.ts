import { appendFileSync, closeSync, fstatSync, mkdirSync, openSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { hasEntry, isWithin, statIfPresent } from '../../common/files.ts';
import type { StartRecord } from '../../journal/records.ts';
import type { Places } from '../../plan/places.ts';
import type { Attempt } from '../../schedule/types.ts';
import type { Office } from '../office.ts';
import { asideOf, remove } from '../sweeper.ts';
import { setAside } from './finals.ts';

export type Placed = Pick<StartRecord, 'id' | 'host' | 'job' | 'streamed' | 'queued' | 'slot' | 'read'>;

/** Makes the folders that an instance works and logs in. */
export function makeFolders({ layout: { places } }: Office, { node, replica }: Attempt): void {
  const dir = places.dirOf(node, replica);
  const logs = dirname(places.logOf(node, replica));
  mkdirSync(logs, { recursive: true });
  if (dirname(logs) !== dir) mkdirSync(dir, { recursive: true });
}

/**
 * Journals the start of an attempt, then clears its products and sets its finals aside. `onStart` gets the record
 * before anything is moved, since from then on the attempt has to be concluded. Gives what is left for the runner to clear.
 */
export async function clearGround(
  office: Office,
  attempt: Attempt,
  placed: Placed,
  options: { readonly replacesForeign: boolean; onStart(start: StartRecord): void },
): Promise<string[]> {
  const { journal, layout } = office;
  const { graph, places, guard, standing } = layout;
  const { node, replica, grant } = attempt;
  const stage = graph.stageOf(node);
  const hasSucceeded = stage.rows(replica).successAt.get(graph.unitOf(node)) !== 0;
  const stale: string[] = [];
  const onHost: string[] = [];
  const finals: { path: string; aside?: string }[] = [];
  for (const [product, { life }] of stage.products.entries()) {
    const path = places.productPath(node, replica, product);
    if (life === 'local' && path.startsWith(`${places.groupDir(node)}/`)) onHost.push(path);
    if (life === 'persistent' || life === 'local') continue;
    const exists = hasEntry(path);
    if (exists || life === 'final') guard.check(node, replica, product);
    const mayBeForeign = life === 'final' && exists && !options.replacesForeign;
    if (mayBeForeign && !layout.inspector.hasMade(node, replica, product, await statIfPresent(path))) {
      throw new UserError(
        `${path} was not made by this campaign. Take it over with "spflow adopt", or replace it with --yes.`,
      );
    }
    if (life === 'final') finals.push({ path, aside: exists ? asideOf(path, 'old') : undefined });
    else if (exists) stale.push(path);
  }

  const signs = staleSigns(places, attempt).filter((path) => hasEntry(path) && !guard.isAnothers(path, node));
  const log = places.logOf(node, replica);
  const start: StartRecord = {
    t: 'start',
    ...graph.keyOf(node, replica),
    ...placed,
    at: Date.now(),
    attempt: attempt.number,
    identity: standing.instanceIdentity(node, replica),
    basis: standing.basisOf(node),
    sites: places.sitesOf(node, replica),
    restore: attempt.restore || undefined,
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
  setAside(finals);
  for (const path of stale) await remove(path);
  if (stale.length > 0) makeFolders(office, attempt);
  for (const path of signs) rmSync(path, { force: true });
  journal.flush();
  return onHost;
}

/** An earlier attempt's must not speak for this one. Outside the instance's own folder, a file may well be the user's. */
function staleSigns(places: Places, { node, replica }: Attempt): string[] {
  const stage = places.graph.stageOf(node);
  const isKept = (path: string): boolean =>
    stage.products.some(
      ({ life }, product) => life === 'persistent' && isWithin(path, places.productPath(node, replica, product)),
    );
  const hasOwnFolder = stage.of.parent !== undefined || !places.recipe.campaign;
  const isOwn = (path: string): boolean =>
    (hasOwnFolder && isWithin(path, places.dirOf(node, replica))) ||
    stage.rows(replica).hasSite(places.graph.unitOf(node), places.siteOf(path));
  return places.signsOf(node, replica).filter((path) => isOwn(path) && !isKept(path));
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
