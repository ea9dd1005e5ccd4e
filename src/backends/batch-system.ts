import type { AllocationRecord } from '../journal/records.ts';
import type { Backend } from '../recipe/types.ts';
import type { Size } from '../schedule/types.ts';
import type { AdoptedJob, Executor, QueueOptions } from './executor.ts';

/** What a backend with a queue of jobs, such as Slurm, has beside its `BackendKind`. None of it needs a recipe. */
export interface BatchSystem {
  /** As messages call it. */
  readonly name: string;
  /** The program by which a machine is known to have it. */
  readonly program: string;
  /** The job that spflow was started in. */
  enclosingJob(): string | undefined;
  tracker(): JobTracker;
  /** Cancels the jobs and waits until none of their processes can be left. Rejects with `Unanswered` otherwise. */
  cancel(jobs: readonly JobRef[]): Promise<void>;
  /** Waits a while for jobs that are about to end by themselves, with at least `pollSeconds` between two questions. */
  awaitEnd(jobs: readonly JobRef[], pollSeconds: number): Promise<void>;
  exitCheck(onSilence?: (why: string) => void, pace?: Pace): ExitCheck;
  /** What its programs meant by the lines that they wrote about a step or a job. */
  readComplaints(words: string): Complaints;
  /** Whether a line of a step's output is one of those, and not the task's. */
  isOwnLine(line: string): boolean;
}

/** The least time between two questions, until `signal` says that the run is stopping. */
export interface Pace {
  readonly seconds: number;
  readonly signal: AbortSignal;
}

/** What a backend's settings in the recipe ask of its batch system. */
export interface BatchTerms {
  /** The time limit of one allocation or job. */
  readonly seconds: number | undefined;
  readonly mostAllocations: number;
  /** In one allocation at a time, if the recipe says. */
  readonly mostSteps: number | undefined;
  /** The least seconds between two questions about its jobs, if the recipe says. */
  readonly pollInterval: number | undefined;
  /** A request may not be for fewer nodes than the backend has. */
  readonly hasFixedSize: boolean;
  /** With `mode: jobs`, where each instance or group gets a job of its own. */
  readonly queue?: QueueTerms;
}

export interface QueueTerms {
  readonly mostJobs: number;
  readonly submitInterval: number;
  /** The same backend as one that holds allocations, for the tasks that cannot run in such a job. */
  withAllocations(): Backend;
  /** The time limit of a job whose work has this timeout. Without one, the job has the backend's time. */
  secondsFor(timeout: number | undefined): number | undefined;
  /** The command that would submit a job. */
  request(shape: Size, seconds: number | undefined, token: string): string[];
  /** `adopted` is by the name of what each job holds. A job is removed from it when it is taken up. */
  open(options: QueueOptions, adopted: Map<string, AdoptedJob>): Promise<Executor>;
}

/** A job to ask about: by its id, or else by its token. Given both, the job must carry the token. */
export interface JobRef extends Partial<Pick<AllocationRecord, 'token' | 'job'>> {
  /** What it means if the queue does not list it. Unless the caller can say, that takes a second look. */
  readonly ifUnlisted?: 'ended' | 'unknown';
}

/** A job as the queue lists it. */
export interface ListedJob {
  readonly id: string;
  /** The batch system's own word, for messages. Code reads `phase`. */
  readonly state: string;
  /** `ending`: it is over for good, though its processes may still be being killed. */
  readonly phase: 'pending' | 'running' | 'other' | 'ending' | 'ended';
  /** `lost_node` may have left processes running where the batch system cannot reach them. */
  readonly endedBy?: 'cancel' | 'lost_node' | 'cluster';
  readonly nodeList: string;
  /** How it stands, for people. */
  readonly note: string;
}

/**
 * What has become of a job. It has `ended` only if the queue lists it so, or has twice been seen without it.
 * `silent`: the batch system did not answer. `unlisted`: see `ifUnlisted`. `foreign`: its id has another token or owner.
 */
export type TrackedJob<Job extends ListedJob = ListedJob> =
  | { readonly is: 'live'; readonly job: Job }
  | { readonly is: 'ended'; readonly job?: Job }
  | {
      readonly is: 'unknown';
      readonly job?: undefined;
      readonly because: 'silent' | 'unlisted' | 'foreign';
      readonly why: string;
    };

/** All its answers begin from one listing of the queue, made when it is first asked. */
export interface JobTracker<Job extends ListedJob = ListedJob> {
  track<Ref extends JobRef>(jobs: readonly Ref[]): Promise<Map<Ref, TrackedJob<Job>>>;
}

export interface JobExit {
  readonly job: string;
  /** Milliseconds since the epoch, on its node. */
  readonly at: number;
  /** The job is spflow's own batch job, which completes only when its runner leaves. */
  readonly isBatch: boolean;
  /** Its runner, or that runner's record. */
  readonly runner: { readonly terminatedAt: number | undefined };
}

/** `signalled` says how the job ended. `forgotten`: it is no longer listed. `unknown`: no answer came in time. */
export type ExitFinding =
  { readonly is: 'clean' | 'forgotten' | 'unknown' } | { readonly is: 'signalled'; readonly state: string };

/**
 * A task may answer TERM with exit 0. Called after the exit, this tells whether its job was being signalled. It asks
 * until that can be told or, once `givesUp` holds, a few times more.
 */
export type ExitCheck = (exit: JobExit, givesUp: () => boolean) => Promise<ExitFinding>;

export interface Complaints {
  readonly outOfMemory: boolean;
  /** The step lost its node or its job, or was not let in. */
  readonly cutOff: boolean;
  readonly cancelled: boolean;
  readonly timeLimit: boolean;
  /** The allocation has had all the steps that it may have. */
  readonly noMoreSteps: boolean;
  readonly hostUnreachable: boolean;
  /** A step was refused because its hosts are not ready for any, unless it asked for more memory than they have. */
  readonly hostsNotReady: boolean;
  /** The lines that are worth showing. */
  readonly lines: readonly string[];
}

/** A symbol, so that it stays out of the JSON. */
export const RUNS_ON = Symbol('runs on');

export interface JobStatus {
  readonly job: string | null;
  /** `orphaned`: it has no driver and may still be running. */
  readonly state: 'live' | 'orphaned' | 'ended' | 'unknown';
  readonly note: string;
  /** Only while its note says that it runs: its nodes, if the queue has named them. */
  readonly [RUNS_ON]?: string;
}

export interface Submissions {
  readonly allocations: readonly (JobStatus & { readonly backend: string; readonly holds: string | null })[];
  readonly shepherds: readonly (JobStatus & { readonly after: string | null })[];
}
