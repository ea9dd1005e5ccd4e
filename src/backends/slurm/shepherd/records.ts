import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isFinal, isOurs, type Job } from '../queue.ts';
import { ifPresent } from '../../../common/files.ts';
import { isCopiedFrom } from '../../../journal/lease.ts';

/** How long a submission with no answer may still turn up: sbatch's own patience, and then some. */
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
export const chainOf = (token: string): string => token.split('_')[0]!;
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
      ifPresent(path, () => readFileSync(path, 'utf8')),
    );
    const sentAt = statSync(pathOf(stateDir, token, 'sent'), { throwIfNoEntry: false })?.mtimeMs;
    if (sentAt === undefined || isCopiedFrom(home, stateDir, pathOf('', token, 'home'))) return [];
    const isWithdrawn = withdrawn !== undefined;
    return { token, sentAt, after: sent || undefined, job: job || undefined, driver, isWithdrawn };
  });
  return shepherds.sort((a, b) => a.sentAt - b.sentAt);
}

/** Its row in a listing of this user's jobs. */
export function rowOf({ token, job }: { token: string; job?: string }, queue: readonly Job[]): Job | undefined {
  return queue.find((row) => isOurs(row, token) && row.id === (job ?? row.id));
}

/** Without a `queue`, Slurm has not answered. */
export function fateOf(shepherd: Shepherd, queue: readonly Job[] | undefined): Job | 'gone' | 'unknown' {
  if (!queue) return 'unknown';
  const row = rowOf(shepherd, queue);
  if (row) return isFinal(row) ? 'gone' : row;
  const mayTurnUp = shepherd.job === undefined && !shepherd.isWithdrawn && Date.now() - shepherd.sentAt < LATE_MS;
  return mayTurnUp ? 'unknown' : 'gone';
}
