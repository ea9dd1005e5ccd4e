import type { Cause, ReclaimRecord } from '../journal/records.ts';
import type { Instance, InstanceId, UnitTask } from '../plan/graph.ts';
import type { Stage } from '../plan/stages.ts';

export interface Size {
  /** 0 reserves none. */
  readonly cpus: number;
  readonly memory: number;
  readonly gpus: number;
}

/** A size on each of some hosts. */
export interface Room extends Size {
  readonly hostCount: number;
  /** What will do where a host has less than the size. */
  readonly least?: Size;
  /** The hosts that it may use, given how many there are. */
  readonly allowedHosts?: (count: number) => readonly number[];
  /** A place that the plan has fixed. */
  readonly pinned?: (replica: number) => { readonly nodes: readonly number[]; readonly gpus: readonly number[] };
}

/** The parts of what an instance asks for that `fit_requests` may lower. */
export interface Request extends Pick<Size, 'cpus' | 'memory'> {
  readonly timeout?: number;
}

/** What one instance of a stage asks for. */
export interface Needs extends Room {
  readonly backend: string;
  /** The backends whose nodes it names, which must be held while it starts. */
  readonly names: readonly string[];
  readonly timeout?: number;
  readonly retries: { readonly count: number; readonly interval: number; readonly backoff: number };
  readonly maxParallel?: number;
  /** Only if it can go on from a checkpoint: how long before the end of an allocation it saves one. */
  readonly saveSeconds?: number;
  /** Its size depends on the unit, and is known only for a unit whose turn has come. */
  readonly varies?: boolean;
  /** Which of them can be lowered without changing what it makes. */
  readonly fittable?: Readonly<Record<keyof Request, boolean>>;
}

/** How much of a backend may be asked for. */
export interface Supply {
  readonly nodes: number;
  readonly mostAllocations: number;
  /** What one node will have, if a request for the tail of the work may be for fewer. */
  readonly node?: Pick<Size, 'cpus' | 'memory'>;
  /** If such a request may also be for a part of each node: the least that will hold any task's last retry. */
  readonly leastNode?: Pick<Size, 'cpus' | 'memory'>;
  /** No task counts on an allocation's nodes staying as they are. */
  readonly mayShrink?: boolean;
}

/** Without `cpus` and `memory`, each node has the backend's. */
export interface AllocationSize extends Partial<Pick<Size, 'cpus' | 'memory'>> {
  readonly nodes: number;
}

export interface Policy {
  /** With `unit`, what the instances on that unit ask for, which is known once the tasks before them have ended. */
  needsOf(stage: Stage, unit?: number): Needs;
  supplyOf(backend: string): Supply;
  readonly keepGoing: boolean;
  readonly clean: boolean;
  readonly diskBudget?: number;
  /** Give back an allocation, and stop a service, once nothing needs it, instead of at the end. */
  readonly elastic: boolean;
  readonly fitsRequests?: boolean;
  /** The successes of earlier runs that tell what the stage uses, oldest first. */
  measuredOf?(stage: Stage): readonly Instance[];
}

/** Times are seconds on the clock that `tick` is given. */
export interface Capacity {
  readonly hosts: readonly { readonly cpus: number; readonly memory: number; readonly gpus?: number }[];
  /** A request larger than a host is scaled down to it, instead of being impossible. */
  readonly scalesDown?: boolean;
  /** Its CPUs are paid for as long as they are held. */
  readonly isBilled?: boolean;
  /** Another like it can be had when it ends. */
  readonly renewable?: boolean;
  /** An earlier run has had part of its time, so it is neither as good as a new one, nor to blame if it yields nothing. */
  readonly isUsed?: boolean;
  readonly endsAt?: number;
  /** It is a queue that takes this many requests at a time, none larger than its one host. */
  readonly mostJobs?: number;
}

/** What an attempt or a group was given. */
export interface Grant {
  readonly hosts: readonly number[];
  readonly cpus: number;
  readonly memory: number;
  readonly gpus: readonly number[];
}

/** The share of one host that a group has for one unit. */
export interface GroupGrant {
  readonly group: string;
  readonly unit: number;
  readonly grant: Grant;
  /** The sum of its levels' timeouts, if all have one. */
  readonly timeout?: number;
}

export interface Attempt extends InstanceId {
  readonly instance: Instance;
  /** Counts from 1 in each run. */
  readonly number: number;
  readonly restore: boolean;
  /** It may still end as `lost` or `unread` without that counting as a failure. */
  readonly hasFreeRetry: boolean;
  /** It has no retry left. */
  readonly lastTry: boolean;
  readonly allocation: number;
  readonly groupGrant?: GroupGrant;
  /** Its group's job has spent time on a retry or on waiting, so the job's time limit is not this attempt's. */
  readonly isDelayed?: boolean;
  readonly grant: Grant;
  readonly timeout?: number;
  /** It, or its group, was given less than the recipe asks for. These are the CPUs that it would have had. */
  readonly fittedFrom?: { readonly cpus: number };
}

/**
 * `unread`: a product that it was about to read had gone, which is now in the journal, and it did not start.
 * `foreign`: something that is not ours lies where it was to read or write, and it did not start.
 * `postponed`: the driver's host had no process or open file for it, or its own hosts took no step for now.
 * `undelivered`: it has finished, but the storage takes no upload, so its verdict is left to the next run.
 */
export type Outcome = 'succeeded' | 'unread' | 'foreign' | 'undelivered' | 'postponed' | Cause;

/** `edited`: something that the plan stands on has changed. `barren`: an allocation ended having finished nothing. `expired`: the only one there will be has ended, or is about to. */
export type Ending =
  | 'done'
  | 'failed'
  | 'stopped'
  | 'disk_full'
  | 'undelivered'
  | 'edited'
  | 'foreign'
  | 'no_room'
  | 'unplaceable'
  | 'barren'
  | 'expired';

export type Preparation = 'read_inputs' | 'cut' | 'skip';

export type Action =
  /** Answered by `granted`, or by `halt` if it cannot be had. */
  | ({ readonly type: 'acquire'; readonly allocation: number; readonly backend: string } & AllocationSize)
  /** Give back these hosts, on which nothing runs. Answered by `shrunk`. */
  | { readonly type: 'shrink'; readonly allocation: number; readonly hosts: readonly number[] }
  /** Also withdraws a request that has not been granted. */
  | { readonly type: 'release'; readonly allocation: number }
  /** Journal the unit task's inputs, a new cut, or that it is skipped. Answered by `prepared`. */
  | { readonly type: Preparation; readonly unitTask: UnitTask }
  /** Answered by `ended`; for a service, by `ready` before that. */
  | { readonly type: 'start'; readonly attempt: Attempt }
  | { readonly type: 'stop'; readonly attempt: Attempt }
  /** Answered by `waited`, unless the run ends first. */
  | { readonly type: 'wait'; readonly attempt: Attempt; readonly seconds: number }
  /** Remove the group's folder. Answered by `groupReleased`. */
  | { readonly type: 'release_group'; readonly groupGrant: GroupGrant }
  /** To be journaled before the next action is asked for. Answered by `reclaimed`. */
  | ({ readonly type: 'reclaim'; readonly why: ReclaimRecord['why'] } & Stored)
  | { readonly type: 'finish'; readonly ending: Ending };

/** One temporary product of one instance. */
export interface Stored extends InstanceId {
  readonly product: number;
}
