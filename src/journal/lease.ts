import { randomUUID } from 'node:crypto';
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { readdir, unlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { ExitCode, isAbsent, UserError } from '../common/errors.ts';
import { hasEntry, ifPresent, linkIfAbsent } from '../common/files.ts';
import { liveness, markOfThisProcess, type ProcessMark } from '../common/processes.ts';
import { decodeLine, encodeLine } from './lines.ts';

const RENEW_MS = 10_000;
/** Longer than a runner outlives its driver, with room for clocks that differ and for cached file times. */
export const EXPIRY_MS = 300_000;
/** How long a write may rest on the last look at who owns the lease. */
const TRUST_MS = 1000;
const STOP_POLL_MS = 1000;

export interface Holder extends ProcessMark {
  readonly since: number;
  /** The number of its file. */
  readonly lease: number;
  /** The real path of the state in which it took the lease. */
  readonly home?: string;
  /** Tells this holder from one that took the same number after the file was removed. */
  readonly token?: string;
}

/**
 * The right to write a campaign's state. Each holder links a file `lease.<n+1>` into place, which only one can do, on
 * NFS too; the highest number counts. Its time is renewed while it is held and set to 0 when it is given up.
 */
export class Lease {
  private renewedAt = Date.now();
  private lookedAt = Date.now();
  private isLost = false;
  private readonly timer: NodeJS.Timeout;
  private listening: NodeJS.Timeout | undefined;

  private constructor(
    private readonly path: string,
    private readonly token: string,
  ) {
    this.timer = setInterval(() => this.renew(), RENEW_MS).unref();
  }

  static take(stateDir: string): Lease {
    mkdirSync(stateDir, { recursive: true });
    const token = randomUUID();
    const draft = join(stateDir, `claim.${token}`);
    try {
      writeFileSync(
        draft,
        encodeLine({ ...markOfThisProcess(), since: Date.now(), home: realpathSync(stateDir), token }),
      );
      for (;;) {
        const last = Math.max(0, ...leaseNumbers(stateDir));
        const holder = holderOf(stateDir, last);
        if (holder) throw conflict(stateDir, holder);
        const path = join(stateDir, `lease.${last + 1}`);
        if (!linkIfAbsent(draft, path)) continue;
        const numbers = leaseNumbers(stateDir);
        if (Math.max(...numbers) > last + 1) continue;
        for (const older of numbers) if (older <= last) removeLease(join(stateDir, `lease.${older}`));
        return new Lease(path, token);
      }
    } finally {
      rmSync(draft, { force: true });
    }
  }

  /** Throws if another driver may have taken over, as one can while this process is suspended. */
  confirm(): void {
    if (Date.now() - this.lookedAt > TRUST_MS) this.renew();
    if (this.isLost || Date.now() - this.renewedAt > EXPIRY_MS / 2) {
      const message = `The lease ${this.path} ${this.isLost ? 'was removed or taken over' : 'has ended'}, so this driver stops. Run the same command again.`;
      throw new UserError(message, ExitCode.leaseEnded);
    }
  }

  /** Calls `stop` when `askToStop` has been called for this holder. Removing the request is the answer to it. */
  onStopRequest(stop: () => void): void {
    const request = requestPath(this.path);
    const look = async (): Promise<void> => {
      // NFS would remember for a minute that the name was absent, but it checks a folder that is opened.
      if (this.isLost || !(await readdir(dirname(request))).includes(basename(request))) return;
      await unlink(request);
      stop();
    };
    this.listening = setInterval(() => look().catch(() => {}), STOP_POLL_MS).unref();
  }

  release(): void {
    clearInterval(this.timer);
    clearInterval(this.listening);
    ifPresent(this.path, () => this.isOurs() && utimesSync(this.path, 0, 0));
  }

  private renew(): void {
    this.lookedAt = Date.now();
    try {
      if (!this.isOurs() || Date.now() - this.renewedAt < RENEW_MS / 2) return;
      utimesSync(this.path, new Date(), new Date());
      this.renewedAt = Date.now();
    } catch (error) {
      // A successor removes the file. Any other failure only counts once it has lasted.
      if (isAbsent(error)) this.isLost = true;
    }
  }

  /** A file that cannot be decoded proves neither that it is ours nor that it is lost. */
  private isOurs(): boolean {
    const holder = decodeLine<Holder>(readFileSync(this.path).subarray(0, -1));
    if (holder && holder.token !== this.token) this.isLost = true;
    return holder !== undefined && !this.isLost;
  }
}

/** The driver that is at work on this state, if any. */
export function currentHolder(stateDir: string): Holder | undefined {
  const holder = lastHolder(stateDir);
  return holder && !isOriginals(stateDir, holder) ? holder : undefined;
}

/** The driver that is still at work on the state from which this one was copied, if any. */
export function originalsHolder(stateDir: string): Holder | undefined {
  const holder = lastHolder(stateDir);
  return holder && isOriginals(stateDir, holder) ? holder : undefined;
}

/**
 * Whether a state's file is provably a copy: `home`, where it was written, still holds the same bytes in another file.
 * A state that was moved, or that this host knows by another path, is not.
 */
export function isCopiedFrom(home: string | undefined, stateDir: string, name: string): boolean {
  if (!home) return false;
  const [there, here] = [join(home, name), join(stateDir, name)];
  try {
    const [a, b] = [statSync(there, { bigint: true }), statSync(here, { bigint: true })];
    return (a.ino !== b.ino || a.dev !== b.dev) && readFileSync(there).equals(readFileSync(here));
  } catch {
    // The original may be another user's, which proves nothing and must not make the copy unreadable.
    return false;
  }
}

/** For a holder on another host, which no signal reaches. The request is void for any later holder. */
export function askToStop(stateDir: string, { lease }: Holder): void {
  writeFileSync(requestPath(join(stateDir, `lease.${lease}`)), '');
}

export function isAskedToStop(stateDir: string, { lease }: Holder): boolean {
  return hasEntry(requestPath(join(stateDir, `lease.${lease}`)));
}

/** For a holder on another host that is proven dead, so that nobody need wait for its lease to run out. */
export function endLease(stateDir: string, { lease }: Holder): void {
  const path = join(stateDir, `lease.${lease}`);
  ifPresent(path, () => utimesSync(path, 0, 0));
}

function requestPath(lease: string): string {
  return `${lease}.stop`;
}

function removeLease(path: string): void {
  for (const file of [path, requestPath(path)]) rmSync(file, { force: true });
}

function lastHolder(stateDir: string): Holder | undefined {
  return holderOf(stateDir, Math.max(0, ...leaseNumbers(stateDir)));
}

function isOriginals(stateDir: string, { home, lease }: Holder): boolean {
  return isCopiedFrom(home, stateDir, `lease.${lease}`);
}

function holderOf(stateDir: string, number: number): Holder | undefined {
  const path = join(stateDir, `lease.${number}`);
  return ifPresent(path, () => {
    // Opening the file first makes NFS fetch its time anew.
    const holder = decodeLine<Holder>(readFileSync(path).subarray(0, -1));
    const renewedAt = statSync(path).mtimeMs;
    if (!holder || renewedAt === 0) return undefined;
    const life = liveness(holder);
    const isHeld = life === 'alive' || (life === 'elsewhere' && Date.now() - renewedAt < EXPIRY_MS);
    return isHeld ? { ...holder, lease: number } : undefined;
  });
}

function leaseNumbers(stateDir: string): number[] {
  const names = ifPresent(stateDir, () => readdirSync(stateDir)) ?? [];
  return names.filter((name) => /^lease\.\d+$/.test(name)).map((name) => Number(name.slice('lease.'.length)));
}

function conflict(stateDir: string, holder: Holder): UserError {
  const elsewhere = liveness(holder) === 'elsewhere';
  // Recovery would take that driver's runners for a dead one's, and end them.
  if (isOriginals(stateDir, holder)) {
    return new UserError(
      `${stateDir} was copied from ${holder.home} during the run of pid ${holder.pid} on ${holder.host}. ` +
        (elsewhere
          ? `The lease that came with it ends within ${EXPIRY_MS / 60_000} minutes.`
          : 'The copy can be used once that run has ended.'),
      ExitCode.conflict,
    );
  }
  return new UserError(
    `Another spflow is at work on ${stateDir}: pid ${holder.pid} on ${holder.host}, ` +
      `since ${new Date(holder.since).toISOString()}. "spflow status" shows its progress, and "spflow cancel" stops it.` +
      (elsewhere ? ` If it is dead, its lease ends within ${EXPIRY_MS / 60_000} minutes.` : ''),
    ExitCode.conflict,
  );
}
