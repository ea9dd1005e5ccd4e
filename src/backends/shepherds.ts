import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ifPresent, textIfPresent } from '../common/files.ts';
import { liveness } from '../common/processes.ts';
import { currentHolder, endLease, type Holder, isCopiedFrom } from '../journal/lease.ts';
import type { JobTracker, TrackedJob } from './batch-system.ts';
import { type Cleanup, endSubmissions } from './cleanup.ts';
import { batchSystem, trackJobs } from './index.ts';

/** How long a submission with no answer may still turn up: the submitting command's own patience, and then some. */
const LATE_MS = 180_000;
const FACTS = ['sent', 'job', 'driver', 'withdrawn', 'home'] as const;

/**
 * What is known of one shepherd job. The journal belongs to the driver, so each fact is a file of its own,
 * `shepherds/<token>.<fact>`, which is written once and by one host.
 */
export interface Shepherd {
  readonly token: string;
  readonly sentAt: number;
  /** The job whose successor it is. */
  readonly after: string | undefined;
  readonly job: string | undefined;
  /** `<pid>@<host>` */
  readonly driver: string | undefined;
  /** It is to start nothing, and to have no successor. */
  readonly isWithdrawn: boolean;
}

const folderOf = (stateDir: string): string => join(stateDir, 'shepherds');
const pathOf = (stateDir: string, token: string, fact: string): string => join(folderOf(stateDir), `${token}.${fact}`);

/** The token of the chain's first shepherd, with which those of its successors begin. */
export const chainOf = (token: string): string => token.replace(/_.*/, '');
export const successorTo = (token: string): string => `${chainOf(token)}_${randomBytes(4).toString('hex')}`;

export function noteShepherd(stateDir: string, token: string, fact: (typeof FACTS)[number], text = ''): void {
  mkdirSync(folderOf(stateDir), { recursive: true });
  writeFileSync(pathOf(stateDir, token, fact), text, { flush: true });
}

export function forgetShepherd(stateDir: string, token: string): void {
  for (const fact of FACTS) rmSync(pathOf(stateDir, token, fact), { force: true });
}

/** Oldest first. Those that came along when the state was copied are the original's, and are left out. */
export function shepherdsOf(stateDir: string): Shepherd[] {
  const names = ifPresent(folderOf(stateDir), () => readdirSync(folderOf(stateDir))) ?? [];
  const tokens = names.flatMap((name) => /^(.+)\.sent$/.exec(name)?.[1] ?? []);
  const shepherds = tokens.flatMap((token) => {
    const [sent, job, driver, withdrawn, home] = FACTS.map((fact) => pathOf(stateDir, token, fact)).map((path) =>
      textIfPresent(path),
    );
    const sentAt = statSync(pathOf(stateDir, token, 'sent'), { throwIfNoEntry: false })?.mtimeMs;
    if (sentAt === undefined || isCopiedFrom(home, stateDir, pathOf('', token, 'home'))) return [];
    const isWithdrawn = withdrawn !== undefined;
    return { token, sentAt, after: sent || undefined, job: job || undefined, driver, isWithdrawn };
  });
  return shepherds.sort((a, b) => a.sentAt - b.sentAt);
}

/** One with no id may yet turn up in the queue, so for a while its absence proves nothing. */
export function trackShepherds(
  shepherds: readonly Shepherd[],
  tracker: JobTracker = batchSystem().tracker(),
): Promise<Map<Shepherd, TrackedJob>> {
  const mayTurnUp = ({ job, isWithdrawn, sentAt }: Shepherd): boolean =>
    job === undefined && !isWithdrawn && Date.now() - sentAt < LATE_MS;
  return tracker.track(shepherds.map((one) => (mayTurnUp(one) ? { ...one, ifUnlisted: 'unknown' as const } : one)));
}

/** Marks them all, which holds even when the batch system is away, and then cancels the jobs of the chosen. */
export async function withdrawShepherds(
  stateDir: string,
  shepherds: readonly Shepherd[],
  isChosen: (shepherd: Shepherd) => boolean = () => true,
): Promise<Cleanup> {
  for (const { token } of shepherds) noteShepherd(stateDir, token, 'withdrawn');
  return endSubmissions(shepherds.filter(isChosen), ({ token }) => forgetShepherd(stateDir, token));
}

/** The lease's holder, unless it ran on another host in a shepherd job that the queue lists as ended. */
export async function liveDriver(stateDir: string, { endsDeadLease = false } = {}): Promise<Holder | undefined> {
  const holder = currentHolder(stateDir);
  if (!holder || liveness(holder) !== 'elsewhere') return holder;
  const shepherd = shepherdsOf(stateDir).find(({ driver }) => driver === `${holder.pid}@${holder.host}`);
  const [found] = shepherd ? (await trackJobs([{ ...shepherd, ifUnlisted: 'unknown' }])).values() : [];
  if (found?.is !== 'ended' || !found.job || found.job.endedBy === 'lost_node') return holder;
  if (endsDeadLease) endLease(stateDir, holder);
  return undefined;
}
