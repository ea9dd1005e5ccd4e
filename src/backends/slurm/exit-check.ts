import { setTimeout as pause } from 'node:timers/promises';
import type { ExitCheck, ExitFinding, JobExit, Pace } from '../batch-system.ts';
import { whenUnanswered } from '../unanswered.ts';
import { ask } from './client.ts';
import { FINAL_STATES } from './words.ts';

// Slurm signals a job's processes one by one, and a task may answer TERM with exit 0 before its runner has heard
// anything. But the controller changes the job's state, or sets its PreemptTime, before any signal leaves.

/** Slurm's times are whole seconds, on another host's clock. */
const CLOCK_MARGIN_MS = 2000;
/** So many queries may come close together, and after that one a second. */
const BURST = 10;
const QUERY_MS = 1000;
const SHORTEST_GAP_MS = 50;

interface Row {
  readonly state: string;
  readonly endsAt: number;
  readonly preemptedAt: number;
}

/** Tells whether Slurm was signalling a job when a task of it exited. One query serves all who are waiting. */
export class SignalCheck {
  private next: Promise<Map<string, Row> | undefined> | undefined;
  private last: Promise<unknown> = Promise.resolve();
  private paidUntil = 0;
  private askedAt = 0;
  private isSilent = false;

  constructor(
    private readonly onSilence: (why: string) => void = () => {},
    private readonly pace?: Pace,
  ) {}

  readonly check: ExitCheck = async (exit, givesUp) => {
    const finding = await this.askQueue(exit, givesUp);
    // `scancel --signal` changes no state, and only the runner can tell of it.
    const isTerminated = exit.at + CLOCK_MARGIN_MS > (exit.runner.terminatedAt ?? Number.POSITIVE_INFINITY);
    return isTerminated && finding.is !== 'signalled' ? { is: 'signalled', state: 'being signalled' } : finding;
  };

  private async askQueue(exit: JobExit, givesUp: () => boolean): Promise<ExitFinding> {
    for (let chances = 20, misses = 0; chances > 0; chances -= Number(givesUp())) {
      const rows = await this.nextListing();
      if (!rows && givesUp()) break;
      const row = rows?.get(exit.job);
      // A controller that is restarting may leave a job out once.
      if (rows && !row && ++misses > 1) return { is: 'forgotten' };
      const finding = row && findingOf(exit, row);
      if (finding) return finding;
    }
    return { is: 'unknown' };
  }

  /** A listing that has yet to begin, since an earlier one proves nothing. */
  private nextListing(): Promise<Map<string, Row> | undefined> {
    if (this.next) return this.next;
    const listing = this.last.then(async () => {
      const { seconds = 0, signal } = this.pace ?? {};
      if (seconds > 0)
        await pause(Math.max(0, this.askedAt + seconds * 1000 - Date.now()), undefined, { signal }).catch(() => {});
      const now = Date.now();
      const gap = this.isSilent ? 2 * QUERY_MS : SHORTEST_GAP_MS;
      await pause(Math.max(0, this.askedAt + gap - now, this.paidUntil - BURST * QUERY_MS - now));
      this.askedAt = Date.now();
      this.paidUntil = Math.max(this.paidUntil, this.askedAt) + QUERY_MS;
      this.next = undefined;
      const rows = await listRows().catch(
        whenUnanswered((why) => (this.isSilent ? undefined : void this.onSilence(why))),
      );
      this.isSilent = rows === undefined;
      return rows;
    });
    this.next = listing;
    this.last = listing.catch(() => {});
    return listing;
  }
}

/** Nothing while it cannot be told yet. */
function findingOf({ at, isBatch }: JobExit, { state, endsAt, preemptedAt }: Row): ExitFinding | undefined {
  const isBefore = (time: number): boolean => at + CLOCK_MARGIN_MS <= time;
  if (preemptedAt > 0) return isBefore(preemptedAt) ? { is: 'clean' } : { is: 'signalled', state: 'PREEMPTED' };
  if (state === 'RUNNING' || state === 'SUSPENDED' || (isBatch && state === 'COMPLETED')) return { is: 'clean' };
  const hasEnded = state === 'COMPLETING' || FINAL_STATES.includes(state);
  if (hasEnded && isBefore(endsAt)) return { is: 'clean' };
  // COMPLETING hides whether a batch job was cancelled or ended by itself.
  const isPassing = state === 'COMPLETING' ? isBatch : !hasEnded && !/^(PENDING|REQUEUE|SPECIAL_EXIT)/.test(state);
  return isPassing ? undefined : { is: 'signalled', state };
}

async function listRows(): Promise<Map<string, Row>> {
  const fields = '--Format=JobID:|,State:|,EndTime:|,PreemptTime:|';
  const text = await ask('squeue', '--noheader', '--all', '--states=all', '--me', fields);
  const time = (field = ''): number => (/^\d+$/.test(field) ? Number(field) * 1000 : 0);
  return new Map(
    text.split('\n').map((line) => {
      const [id = '', state = '', end, preempted] = line.split('|').map((field) => field.trim());
      return [id, { state, endsAt: time(end), preemptedAt: time(preempted) }];
    }),
  );
}
