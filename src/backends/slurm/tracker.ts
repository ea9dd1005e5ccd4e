import { setTimeout as pause } from 'node:timers/promises';
import { backoff } from '../../common/retry.ts';
import type { JobRef, JobTracker, ListedJob, TrackedJob } from '../batch-system.ts';
import { CLOSING_PATIENCE_MS } from '../executor.ts';
import { Unanswered, whenUnanswered } from '../unanswered.ts';
import { ask, whenSaid } from './client.ts';
import { ENDED_BY, HOPELESS, NO_SUCH_JOB, phaseOfState } from './words.ts';

/** Between two listings that are to prove a job gone. */
const SECOND_LOOK_MS = 1000;
/** One argument of a command holds 128 KiB. */
const MOST_IDS = 5000;

export interface Job extends ListedJob {
  readonly reason: string;
  readonly endsAt?: number;
  readonly owner: number;
  readonly partitions: readonly string[];
  readonly comment: string;
}

/** Over for good, though Slurm may still be killing its processes. */
export const hasEnded = ({ phase }: Job): boolean => phase === 'ending' || phase === 'ended';

export const isOurs = (job: Job, token: string): boolean => job.comment === token && job.owner === process.getuid?.();

/** With several partitions, the reason may be that of only one. */
export const isImpossible = (job: Job): boolean => job.partitions.length === 1 && HOPELESS.test(job.reason);

/** `Slurm job 7 is FAILED (BadConstraints)` */
export function describeJob({ id, state, reason }: Job): string {
  return `Slurm job ${id} is ${state}${reason === 'None' ? '' : ` (${reason})`}`;
}

/**
 * The one judge of what has become of a job. A busy controller may take a request up after our first question, and one
 * that is restarting may leave a job out, so a job that one listing lacks is looked for again.
 */
export class SlurmTracker implements JobTracker<Job> {
  private first: Promise<Listing> | undefined;

  /** `isNarrow`: it is asked only once, so Slurm need list no other jobs. */
  constructor(private readonly looks: { secondLookMs?: number; isNarrow?: boolean } = {}) {}

  async track<Ref extends JobRef>(jobs: readonly Ref[]): Promise<Map<Ref, TrackedJob<Job>>> {
    if (jobs.length === 0) return new Map();
    this.first ??= Listing.of(this.looks.isNarrow ? filtersFor(jobs) : ['--me']);
    const first = await this.first;
    const missing = jobs.filter((ref) => !first.judge(ref));
    const second = await first.again(missing, this.looks.secondLookMs ?? SECOND_LOOK_MS);
    return new Map(jobs.map((ref) => [ref, first.judge(ref) ?? second.judge(ref) ?? { is: 'ended' }]));
  }
}

/** The same for one job, of which Slurm need list no other. */
export async function trackJob(ref: JobRef): Promise<TrackedJob<Job>> {
  return (await new SlurmTracker({ isNarrow: true }).track([ref])).get(ref) ?? { is: 'ended' };
}

/** Nothing when it has left the queue. Throws `Unanswered` when that is unknown. */
export async function findJob(ref: JobRef): Promise<Job | undefined> {
  const found = await trackJob(ref);
  if (found.is === 'unknown') throw new Unanswered(found.why);
  return found.job;
}

/** The loop that polls Slurm. `due` waits for the next round and gives the jobs to ask about, or none to end it. */
export async function* pollJobs<Ref extends JobRef>(
  due: () => Promise<readonly Ref[]>,
  looks?: SlurmTracker['looks'],
): AsyncGenerator<Map<Ref, TrackedJob<Job>>> {
  for (let jobs = await due(); jobs.length > 0; jobs = await due()) yield new SlurmTracker(looks).track(jobs);
}

/** Until Slurm no longer says of any of the jobs that it is running. */
export async function awaitEnd(jobs: readonly JobRef[], pollSeconds: number): Promise<void> {
  const giveUpAt = Date.now() + CLOSING_PATIENCE_MS;
  const delay = backoff(200, 5000);
  let left = jobs;
  for await (const found of pollJobs(async () => left)) {
    left = [...found].flatMap(([ref, { job }]) => (job?.phase === 'running' && Date.now() < giveUpAt ? ref : []));
    if (left.length > 0) await pause(Math.max(delay(), pollSeconds * 1000));
  }
}

/** What squeue said at one time. */
class Listing {
  private readonly at = Date.now();
  private readonly byId: Map<string, Job>;
  private readonly byToken: Map<string, Job>;

  static async of(filters: readonly string[]): Promise<Listing> {
    return Promise.all(filters.map(listJobs)).then(
      (lists) => new Listing(lists.flat()),
      whenUnanswered((why) => new Listing([], why)),
    );
  }

  private constructor(
    jobs: readonly Job[],
    private readonly silence?: string,
  ) {
    this.byId = new Map(jobs.map((job) => [job.id, job]));
    // A request that was sent again may have two jobs, and then the one with most life left counts.
    const life = (job: Job): number => Number(job.phase !== 'ended') + Number(!hasEnded(job));
    const ours = jobs.filter((job) => isOurs(job, job.comment)).sort((a, b) => life(a) - life(b));
    this.byToken = new Map(ours.map((job) => [job.comment, job]));
  }

  /** Nothing when it takes a second look. */
  judge({ token, job: id, ifUnlisted }: JobRef): TrackedJob<Job> | undefined {
    if (this.silence !== undefined) return { is: 'unknown', because: 'silent', why: this.silence };
    const job = id === undefined ? token && this.byToken.get(token) : this.byId.get(id);
    if (!job) {
      if (ifUnlisted !== 'unknown') return ifUnlisted && { is: ifUnlisted };
      return { is: 'unknown', because: 'unlisted', why: 'Slurm has not said whether it took the job' };
    }
    if (token === undefined || isOurs(job, token)) return { is: job.phase === 'ended' ? 'ended' : 'live', job };
    if (job.phase === 'ended') return { is: 'ended' };
    const why = `The comment or owner of job ${id} is not the one recorded, so it was left alone.`;
    return { is: 'unknown', because: 'foreign', why };
  }

  async again(missing: readonly JobRef[], afterMs: number): Promise<Listing> {
    if (missing.length === 0) return this;
    await pause(Math.max(0, this.at + afterMs - Date.now()));
    return Listing.of(filtersFor(missing));
  }
}

/** An id is looked for whoever owns it. */
function filtersFor(jobs: readonly JobRef[]): string[] {
  const ids = jobs.flatMap(({ job }) => job ?? []);
  const filters = ids.length < jobs.length ? ['--me'] : [];
  while (ids.length > 0) filters.push(`--jobs=${ids.splice(0, MOST_IDS).join(',')}`);
  return filters;
}

async function listJobs(filter: string): Promise<Job[]> {
  // `--json` ignores filters before 24.05 and changes shape between versions. The comment goes last: it is free text.
  const format = '--format=%A|%T|%r|%e|%U|%P|%N|%k';
  const rows = await ask('squeue', '--noheader', '--all', '--states=all', filter, format).catch(
    whenSaid(NO_SUCH_JOB, ''),
  );
  return rows.split('\n').flatMap((row): Job[] => {
    const [id = '', state = '', reason = '', end = '', owner, partitions = '', nodeList = '', ...comment] =
      row.split('|');
    if (!/^\d+$/.test(id) || comment.length === 0) return [];
    const endsAt = /^\d+$/.test(end) ? Number(end) * 1000 : undefined;
    const phase = phaseOfState(state);
    const waiting = phase === 'pending' && reason !== 'None' ? `pending: ${reason}` : state.toLowerCase();
    const note = phase === 'running' ? `running on ${nodeList}` : waiting;
    const details = { owner: Number(owner), partitions: partitions.split(','), nodeList, comment: comment.join('|') };
    return [{ id, state, phase, endedBy: ENDED_BY[state], note, reason, endsAt, ...details }];
  });
}
