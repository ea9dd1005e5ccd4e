import type { Duplex } from 'node:stream';
import type { Observation } from '../common/observations.ts';
import type { Settings } from '../recipe/settings.ts';
import type { Backend, NodeAddress } from '../recipe/types.ts';
import type { Invocation } from '../runner/channel.ts';
import type { BatchSystem, BatchTerms } from './batch-system.ts';

/** One `type` of backend. Each has a folder, and a line in index.ts. */
export interface BackendKind<B extends Backend = Backend> {
  traits(backend: B): Traits;
  provider(backend: B, needs: ProviderNeeds): Provider;
  /** Ends what a dead driver acquired. `gone` means that nothing of it is left in which a task could still run. */
  settle(orphan: Orphan): Promise<'gone' | 'unknown'>;
  /** Ends what runs in a dead driver's allocation, for the next to take over. False if it had better be settled. */
  empty?(orphan: Orphan): Promise<boolean>;
  /** For `doctor`: a recipe's backends of this type, or none when there is no recipe. */
  check?(backends: readonly { readonly backend: B; readonly needs: ProviderNeeds }[]): AsyncIterable<Observation>;
  /** Why files that an attempt wrote did not come back to its folder. Each is told once. */
  takeLosses?(taskDir: string): string[];
  readonly batchSystem?: BatchSystem;
}

/** What is known of a backend before anything is acquired. */
export interface Traits {
  /** Its tasks are started from this machine: `-j` sets its CPUs, and a larger request is scaled down to it. */
  readonly isLocal?: boolean;
  /** Its tasks use this machine's GPUs, so the caller's mask applies. */
  readonly isThisMachine?: boolean;
  /** Every task runs in a container, into which this machine's folders are mounted. */
  readonly mountsFiles?: boolean;
  /** Why no shell can be started on its nodes, apart from tasks. */
  readonly whyNoShell?: string;
  /** Only on a batch system, whose nodes are other machines that share this one's files. */
  readonly batch?: BatchTerms;
}

/** One node's share of an allocation. Memory is in bytes, and infinite where the site does not count it. */
export interface Host extends NodeAddress {
  /** The UUIDs of its GPUs in order, where a task might see them under other numbers. */
  readonly gpuIds?: readonly string[];
  readonly cpus: number;
  readonly memory: number;
}

export interface StepShape {
  readonly host: string;
  readonly cpus: number;
  /** 0 reserves none. */
  readonly memory: number;
  readonly gpus: number;
  /** It is to hold many tasks, whose resources only spflow counts. */
  readonly shared?: boolean;
  /** It is an interactive shell, which gets the user's terminal. */
  readonly terminal?: boolean;
}

/** What keeps a task to its size in a shared step, where the batch system does not. */
export interface StepShare {
  /** The task's own variables win over these. */
  readonly env: Readonly<Record<string, string>>;
  /** Above this many bytes it is killed. 0 sets no limit. */
  readonly memory: number;
}

export type AllocationStatus =
  | { readonly state: 'live'; readonly hosts: readonly string[]; readonly endsAt?: number }
  | { readonly state: 'ended'; readonly why: string }
  | { readonly state: 'unknown'; readonly why: string };

/** Capacity that is ours to use. Times are milliseconds since the epoch. */
export interface Allocation {
  /** The batch system's job. A local allocation has none. */
  readonly jobId?: string;
  /** What it was acquired under, where that must label whatever is started in it. */
  readonly token?: string;
  /** On Kubernetes: what the pods of its tasks need to know. */
  readonly cluster?: unknown;
  readonly nodeList: string;
  readonly hosts: readonly Host[];
  readonly endsAt?: number;
  /** How many steps it may have in all its life. */
  readonly mostSteps?: number;
  /** The environment from which to start anything that is to run in this allocation. */
  readonly env: NodeJS.ProcessEnv;
  /** Whether each step gets GPUs of its own, named in its CUDA_VISIBLE_DEVICES. If not, the caller must choose them. */
  readonly assignsGpus: boolean;
  /** How to run `argv` on one host, confined to `shape`, with its stdin and stdout connected to ours. */
  step(shape: StepShape, argv: readonly string[]): Invocation;
  /** For a task or group of this shape in a shared step. */
  shareOf?(shape: StepShape): StepShare;
  /** Sends `signal` to the ranks of a step. A failure is left to the KILL that follows. */
  signalStep?(step: string, signal: NodeJS.Signals): Promise<unknown>;
  /** Connects from inside, where this machine may have no route. `instance` is the one whose probe it is. */
  dial?(instance: string, host: string, port: number, signal: AbortSignal): Promise<Duplex>;
  /** Kills a step whose srun has gone. False when it could not be shown to be over. */
  endStep(step: string): Promise<boolean>;
  status(): Promise<AllocationStatus>;
  /** Asks to give up all other hosts. Only `status` tells whether it has. */
  shrinkTo?(hosts: readonly string[]): Promise<unknown>;
  /** It had given up hosts before it came to us. */
  readonly hasShrunk?: boolean;
  /** Gives it back, unless spflow was started inside it. Rejects when it could not be shown to be gone. */
  release(): Promise<void>;
}

export interface AcquireOptions {
  /** Marks the request as ours. It is in the journal before anything is sent. */
  readonly token: string;
  /** How many steps it may have open at a time. */
  readonly mostOpenSteps: number;
  /** A path in the state that the request may use, and that lasts as long as the request does. */
  readonly markPath: string;
  /** An earlier driver has sent the request, and this is its id. Only for a provider with `handoverTerms`. */
  readonly earlierJob?: string;
  /** Aborting withdraws the request; `acquire` rejects once nothing of it is left in the queue. */
  readonly signal: AbortSignal;
  /** As soon as the request has an id. */
  onSubmitted(jobId: string): void;
  /** Something that the user should know while waiting, such as why the job is pending. */
  onNotice(message: string, phase?: 'unknown'): void;
}

/** Where capacity comes from. */
export interface Provider {
  /** The programs that must be on the PATH. */
  readonly programs: readonly string[];
  /** The job that spflow was started in. `acquire` uses it, and nothing ever cancels it. */
  readonly enclosingJobId?: string;
  /** The command that `acquire` would send; none when it would send nothing. */
  request(token: string): readonly string[] | undefined;
  /** What to tell the user of a request whose size spflow chose. */
  readonly sizeNote?: string;
  /** The same provider with the sizes that the recipe has left to it, for which it asks the cluster. */
  sized?(): Promise<Provider>;
  /**
   * Only if what it acquires lasts a while without a driver: the request, apart from its number of nodes. A later driver
   * with the same can take it over.
   */
  readonly handoverTerms?: string;
  /** When this driver will be replaced by another, in milliseconds since the epoch. Infinite if that is not known. */
  readonly handsOverAt?: number;
  acquire(options: AcquireOptions): Promise<Allocation>;
  /** A bash script that cancels what was acquired under `token`, for when spflow itself no longer can. */
  releaseScript(token: string): string | undefined;
  /** Where `settleOrphan` must look for what was acquired. Plain data for the journal, with no secret. */
  whereabouts?(): unknown;
}

/** What a run asks of its backend. */
export interface ProviderNeeds extends Pick<Settings, 'elastic' | 'survivesOutages'> {
  /** `-j`: the CPUs of a local backend. */
  readonly jobs?: number;
  /** Some of its tasks run in Docker containers. */
  readonly docker?: boolean;
  /** Some task with GPUs has srun options, such as a container, under which they may be numbered anew. */
  readonly gpuIds?: boolean;
  /** The most of each resource that one task needs on one node. */
  readonly largest: { readonly cpus: number; readonly memory: number; readonly gpus: number };
}

/** What the journal knows of an allocation whose driver has died. */
export interface Orphan {
  readonly token: string;
  readonly job?: string;
  readonly whereabouts?: unknown;
}
