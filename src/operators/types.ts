import type { K8sSettings } from '../recipe/kubernetes/operator.ts';
import type { Backend, DockerRunSettings, NodeAddress } from '../recipe/types.ts';
import type { Device } from './gpu-mask.ts';

/** One attempt, as an operator needs to know it. */
export interface Launch {
  /** The instance, as in `psf[2605805]`. */
  readonly name: string;
  /** Rendered shell lines to run before the script. */
  readonly setup: string;
  readonly script: string;
  /** Holds a script that is too long for the environment. The command's own host can read it. */
  readonly scriptFile?: string;
  /** Absent for a plain recipe, whose script's end is its task's. */
  readonly background?: Background;
  /** Seconds between TERM and KILL. */
  readonly grace: number;
  /** Given when it runs on a node of a cluster. */
  readonly sharedFiles?: SharedFiles;
  /** Options for the script's shell: none, `-e`, or `-e -o pipefail`. */
  readonly shellOptions: readonly string[];
  /** What spflow adds to the caller's environment. */
  readonly env: Readonly<Record<string, string>>;
  readonly cwd: string;
  /** Folders and files that a container must see under the same path. */
  readonly mounts: readonly string[];
  artifacts(): Readonly<Record<string, { readonly uri: string; readonly path: string }>>;
  readonly usesGpus: boolean;
  /** Given when the attempt gets an srun step of its own. */
  readonly step?: OwnStep;
  readonly site: Site;
  /** It is an interactive shell, which gets the user's terminal. */
  readonly terminal?: boolean;
  /** A program such as strace, with its arguments, that is to start it on its node. */
  readonly under?: readonly string[];
  /** The script must run in `cwd`, as a campaign's does, even where its operator would start elsewhere. */
  readonly needsCwd: boolean;
  /** Results are read from its output, so a log that lacks its end could give wrong ones. */
  readonly needsWholeLog: boolean;
  /** A path that is free for `Command.failureFile`. */
  readonly failureFile: string;
}

/** What becomes of the processes that a script leaves running. */
export interface Background {
  /** They are waited for while they write one of these. */
  readonly products: readonly string[];
  readonly log: string;
  /** A file in which to name them to the driver. */
  readonly note: string;
  /** Seconds for which they are waited for otherwise. */
  readonly patience: number;
  /** Having to kill them is no failure. */
  readonly isLenient: boolean;
}

/** The paths on which a node's cache and the file server must agree. */
export interface SharedFiles {
  readonly reads: readonly string[];
  /** What an earlier attempt wrote, and the driver has cleared since. */
  readonly stale: readonly string[];
  readonly writes: readonly string[];
}

/** What is allowed on top of a grace, for the TERM to reach a script elsewhere and for word of its end to come back. */
export const RELAY_SECONDS = 2;

/** Where an attempt was placed. */
export interface Site {
  readonly backend: Backend;
  /** The allocation's token, which labels whatever could outlive spflow. */
  readonly token?: string;
  /** The allocation's, for its backend's own operator to read. */
  readonly cluster?: unknown;
  /** What the task's own `resources` name, as granted. `gpus` is the total over its hosts. */
  readonly asked: { readonly cpus?: number; readonly memory?: number; readonly gpus: number };
  readonly hosts: readonly (NodeAddress & { readonly gpuIds?: readonly string[] })[];
  /** The same on each host. */
  readonly gpus: readonly Device[];
}

export interface OwnStep {
  readonly jobId: string;
  readonly hosts: readonly string[];
  readonly cpus?: number;
  /** Those are all the CPUs that the allocation has on its hosts. */
  readonly fillsHosts?: boolean;
  readonly memory?: number;
  /** Each rank prints this on stderr when its script has ended, since srun's exit code proves nothing. */
  readonly completionToken: string;
}

/** What to start. `env` is added to the caller's environment; neither it nor the script is ever in `argv`. */
export interface Command {
  readonly argv: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  /** Before it exits non-zero, the command may write `{cause: 'launch' | 'memory' | 'lost', message}` here, as JSON. */
  readonly failureFile?: string;
  /** The seconds that it needs after TERM, where that is more than its script's grace. */
  readonly grace?: number;
}

/** How one rank's script ended. A step has succeeded when each of its `ranks` has said 0. */
export interface RankEnd {
  readonly rank: number;
  readonly ranks: number;
  readonly status: number;
}

/** The operators that are part of a backend, which lies in a layer above. */
export type ContainerOperator = (settings: DockerRunSettings | K8sSettings, launch: Launch) => Command;
