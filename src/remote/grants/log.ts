import { appendFileSync, mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { ExitCode, UserError } from '../../common/errors.ts';
import { hasEntry, textIfPresent } from '../../common/files.ts';
import type { ProcessMark } from '../../common/processes.ts';
import { decodeLine, encodeLine } from '../../journal/lines.ts';
import { LEDGER_DIR } from '../paths.ts';
import { RECORD_FORMAT, refuseNewer, withLock } from '../records.ts';

export type GrantAction = 'launch' | 'relaunch' | 'cancel';

/** A grant, a deny or an approval. An absent limit is none. */
export interface Rule {
  readonly t: 'grant' | 'deny' | 'approval';
  readonly id: string;
  readonly quote: string;
  readonly actions: readonly GrantAction[];
  /** Absent: every target, and for a deny this machine too. */
  readonly targets?: readonly string[];
  readonly names?: readonly string[];
  readonly hash?: string;
  readonly maxLive?: number;
  readonly maxLaunches?: number;
  readonly expires?: number;
  readonly allowsWarnings?: boolean;
}

/** Written before anything is sent. */
export interface GrantUse {
  readonly t: 'use';
  readonly nonce: string;
  readonly action: GrantAction;
  /** A rule's id, or `terminal`. */
  readonly by: string;
  readonly target: string;
  readonly name: string;
  readonly workflow: string;
  readonly sender: ProcessMark;
  readonly hash?: string;
  /** What `watch` needs to launch it again. Absent when a setting looked secret. */
  readonly repeat?: { readonly options: object; readonly setup: string; readonly questions: readonly string[] };
}

/** `unsent` refunds the use. A launch with no outcome is unknown, and counts as live. */
export type LaunchResult = 'started' | 'unsent' | 'ended';

export type GrantEntry =
  | Rule
  | GrantUse
  | { readonly t: 'revoke'; readonly id: string }
  | { readonly t: 'outcome'; readonly nonce: string; readonly outcome: LaunchResult }
  | {
      readonly t: 'refusal';
      readonly action: GrantAction;
      readonly target: string;
      readonly name: string;
      readonly why: string;
    };

const AUDIT_LOG = join(LEDGER_DIR, 'audit.jsonl');
const LOCK = join(LEDGER_DIR, 'lock');

/** What the project's audit log adds up to. The log is all there is, so the two cannot disagree. */
export class GrantLog {
  readonly rules: Rule[] = [];
  readonly launches: GrantUse[] = [];
  readonly revoked = new Set<string>();
  readonly outcomes = new Map<string, LaunchResult>();
  private length = 0;

  /** Any damage stops everything: the damaged line may have been a deny. */
  constructor() {
    const wasWritten = hasEntry(LOCK);
    const log = textIfPresent(AUDIT_LOG);
    if (log === undefined && wasWritten) throw damage('is missing');
    const lines = (log ?? '').split('\n');
    if (lines.pop() !== '') throw damage(`is cut short in line ${lines.length + 1}`);
    for (const line of lines) {
      const entry = decodeLine<GrantEntry & { n: number; format: number }>(Buffer.from(line));
      if (entry) refuseNewer(AUDIT_LOG, entry);
      if (entry?.n !== this.length + 1) throw damage(`is damaged at line ${this.length + 1}`);
      this.take(entry);
    }
  }

  /** Decides and records in one hold of the lock. */
  static change<T>(work: (ledger: GrantLog, record: (entry: GrantEntry) => void) => T): Promise<T> {
    mkdirSync(LEDGER_DIR, { recursive: true });
    if (!hasEntry(LOCK)) appendFileSync(AUDIT_LOG, '');
    return withLock(LOCK, () => {
      const ledger = new GrantLog();
      return work(ledger, (entry) => {
        const line = encodeLine({
          format: RECORD_FORMAT,
          n: ledger.length + 1,
          at: new Date().toISOString(),
          ...entry,
        });
        appendFileSync(AUDIT_LOG, line, { flush: true });
        ledger.take(entry);
      });
    });
  }

  /** The launches that were not refunded. */
  spent(rule: Rule): GrantUse[] {
    return this.launches.filter(({ by, nonce }) => by === rule.id && this.outcomes.get(nonce) !== 'unsent');
  }

  mayBeLive({ nonce }: GrantUse): boolean {
    return (this.outcomes.get(nonce) ?? 'started') === 'started';
  }

  stateOf(rule: Rule): 'active' | 'revoked' | 'expired' | 'used up' {
    if (this.revoked.has(rule.id)) return 'revoked';
    if (rule.expires !== undefined && rule.expires <= Date.now()) return 'expired';
    return this.spent(rule).length >= (rule.maxLaunches ?? Number.POSITIVE_INFINITY) ? 'used up' : 'active';
  }

  private take(entry: GrantEntry): void {
    this.length++;
    if (entry.t === 'revoke') this.revoked.add(entry.id);
    else if (entry.t === 'outcome') this.outcomes.set(entry.nonce, entry.outcome);
    else if (entry.t === 'use' && entry.action !== 'cancel') this.launches.push(entry);
    else if (entry.t !== 'use' && entry.t !== 'refusal') this.rules.push(entry);
  }
}

function damage(how: string): UserError {
  return new UserError(
    `The ledger ${resolve(AUDIT_LOG)} ${how}, so what is denied is unknown, and nothing is launched or cancelled. ` +
      `Restore it, or have the user move ${LEDGER_DIR} aside and state the grants and denies again.`,
    ExitCode.unknown,
  );
}
