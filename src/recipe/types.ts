import type { Mapping, Reference, Value } from '../expression/types.ts';
import type { K8sSettings, KubeRequest, KubernetesSettings } from './kubernetes/types.ts';
import type { Settings } from './settings.ts';

/** Where a value was set. `line` and `column` count from 1. A command-line flag is a file named like `--set`. */
export interface Position {
  readonly file: string;
  readonly line: number;
  readonly column: number;
  readonly sourceLine: string;
}

export interface Diagnostic {
  readonly message: string;
  readonly at?: Position;
}

/** A compiled template that knows where it was written. It supplies `recipe.dir`, and fails with a `RecipeError`. */
export interface Text {
  readonly source: string;
  readonly constant: boolean;
  readonly references: readonly Reference[];
  readonly at: Position;
  render(scope: Mapping): string;
  evaluate(scope: Mapping): Value;
  /** The place in the file of an index into `source`. */
  locate(offset: number): Position;
}

/** Settings that may read what is only known at launch, such as node addresses or the unit. */
export interface Deferred<T> {
  readonly texts: readonly Text[];
  resolve(scope: Mapping): T;
}

/** What the command line adds to the files. Plain data, so that it can be stored and repeated. */
export interface RecipeRequest {
  /** Names and relative paths resolve against this folder. */
  readonly cwd: string;
  readonly files: readonly string[];
  /** `NAME=VALUE` */
  readonly set?: readonly string[];
  /** `NAME=URI` */
  readonly artifacts?: readonly string[];
  readonly missableTasks?: readonly string[];
  readonly workspaceDir?: string;
  readonly outputDir?: string;
  readonly includeNodes?: readonly string[];
  readonly excludeNodes?: readonly string[];
  readonly extraSallocArgs?: readonly string[];
  readonly extraDockerArgs?: readonly string[];
  readonly kube?: KubeRequest;
}

/** Merged and checked. Paths are absolute, sizes are bytes and durations are seconds. */
export interface Recipe {
  readonly name: string;
  /** In the order merged, includes among them. */
  readonly files: readonly string[];
  /** Values that a later file replaced. */
  readonly overrides: readonly Diagnostic[];
  readonly warnings: readonly Diagnostic[];
  /** Each `--set` that a campaign cannot read. It stops a run, and not a command that reads an earlier one's state. */
  readonly unreadSettings: readonly Diagnostic[];
  readonly workspaceDir: string;
  readonly outputDir: string;
  readonly timeout?: number;
  /** Top-level variables, with the workflow's over them. */
  readonly variables: ReadonlyMap<string, Variable>;
  readonly artifacts: readonly Artifact[];
  /** Only backends that are declared, and a local one when none is. */
  readonly backends: readonly Backend[];
  /** The enabled ones, in the order declared. They hold no cycle, the implied wait for a `listed_by` task included. */
  readonly tasks: readonly Task[];
  /** Only for the word in a message and the field in the journal. What a run does follows from `settings`. */
  readonly isCampaign: boolean;
  readonly settings: Settings;
  /** A kind comes after the kind it is `of`. A plain recipe has none. */
  readonly kinds: readonly UnitKind[];
  readonly preflight?: Preflight;
  readonly storage: readonly StorageTarget[];
  readonly uploadAll?: UploadAll;
  readonly monitor?: Monitor;
}

export interface Variable {
  readonly name: string;
  readonly at: Position;
  readonly tracked: boolean;
  readonly secret: boolean;
  /** Its value comes from `--set`. */
  readonly isGiven: boolean;
  /** Its value as written, a list or a mapping as JSON. */
  readonly source: string;
  /** Every template in its value; none for a literal. */
  readonly texts: readonly Text[];
  readonly domain: readonly Value[];
  /** The variable of an outer scope that this one hides, and that its own name means inside its value. */
  readonly hides?: Variable;
  /** Where it is declared, which decides what the names in its value mean. */
  readonly level: 'top' | 'workflow' | 'task';
  /** Its value, converted to its type and checked against its domain. `Scopes` supplies the scope. */
  evaluate(scope: Mapping): Value;
}

export interface Artifact {
  readonly name: string;
  readonly at: Position;
  readonly uri: Text;
  readonly content?: Text;
  readonly freeze: boolean;
  readonly trackLocation?: boolean;
  /** Whether its content enters identity. */
  readonly tracked: boolean;
}

export type Backend = LocalBackend | SlurmBackend | DockerBackend | KubernetesBackend;

export interface BackendBase {
  readonly name: string;
  readonly at?: Position;
  readonly nodes: number;
  readonly gpusPerNode?: number;
  /** Of one node. */
  readonly cpus?: number;
  readonly memory?: number;
}

export interface LocalBackend extends BackendBase {
  readonly type: 'local';
}

export interface SlurmBackend extends BackendBase {
  readonly type: 'slurm';
  readonly account?: string;
  readonly partition?: string;
  /** As Slurm spells it. */
  readonly time?: string;
  readonly jobName: string;
  readonly includeNodes: readonly string[];
  readonly excludeNodes: readonly string[];
  /** One argument each, the command line's already merged in. */
  readonly extraArgs: readonly string[];
  readonly maxSteps: number;
  readonly mode: 'allocation' | 'jobs';
  readonly maxAllocations: number;
  readonly maxJobs: number;
  readonly submitInterval: number;
}

export interface DockerBackend extends BackendBase {
  readonly type: 'docker';
  /** What the node lists leave of the pool. With none, every node is this machine. */
  readonly hosts: readonly DockerHost[];
  readonly image?: string;
  readonly mounts: readonly string[];
  readonly workdir?: string;
  /** One argument each. */
  readonly extraArgs: readonly string[];
}

export interface KubernetesBackend extends BackendBase, KubernetesSettings {}

export interface DockerHost extends NodeAddress {
  readonly dockerHost?: string;
  readonly context?: string;
  /** It has this machine's files under the same paths. */
  readonly sharesFiles: boolean;
}

export interface UnitKind {
  readonly name: string;
  readonly at: Position;
  readonly of?: string;
  /** Whether an id that two parents list is one unit. Left out when the recipe does not say. */
  readonly shared?: boolean;
  /** A task of the parent kind or, for a kind without `of`, a task without `for_each`. */
  readonly listedBy?: string;
  /** `values` are as typed. */
  readonly source: { readonly file: Text } | { readonly values: readonly string[]; readonly at: Position };
  /** Its first group, or else its whole match, in a unit's name is the id. */
  readonly idPattern?: RegExp;
  readonly idColumn?: string;
  /** `<kind>/${{ unit.id }}` unless given. */
  readonly dir: Text;
  /** A unit's x and y on the map of the HTML report. */
  readonly position?: readonly [Text, Text];
  readonly ignore: readonly string[];
}

export interface Dependency {
  readonly task: string;
  readonly at: Position;
  /** From `after`: it orders the two and stays out of identity. */
  readonly orderOnly: boolean;
}

export interface Task {
  readonly name: string;
  readonly at: Position;
  readonly forEach?: string;
  /** From `depends_on`, `required_by`, `read_by` and `after`, joined across disabled tasks; each task once. */
  readonly dependencies: readonly Dependency[];
  readonly allowFailed: boolean;
  readonly backend: Backend;
  readonly operator: Operator;
  /** The workflow's, the unit kind's, then the task's own. */
  readonly setup: readonly Text[];
  readonly script: readonly Text[];
  /** The workflow's, the unit kind's and the task's own; the nearest wins. */
  readonly env: ReadonlyMap<string, Text>;
  /** The task's own, which hide the recipe's. */
  readonly variables: ReadonlyMap<string, Variable>;
  readonly failFast: boolean;
  /** Whether processes that outlast the script fail the attempt when they have to be killed. */
  readonly background: 'wait' | 'kill';
  readonly inputs: readonly Text[];
  /** Its first group finds the names of further inputs in those that all units share. */
  readonly followInputs?: RegExp;
  readonly backfill: boolean;
  /** Its restores are as good as the same. */
  readonly reproducible: boolean;
  readonly onAdopt: readonly Text[];
  readonly resources: Resources;
  readonly timeout?: number;
  readonly retries: { readonly count: number; readonly interval: number; readonly backoff: number };
  readonly maxParallel?: number;
  readonly group?: string;
  readonly replicas?: Replicas;
  readonly ports: readonly { readonly port: number; readonly name?: string }[];
  readonly products: readonly Product[];
  readonly completeness?: Completeness;
  /** A task with a readiness probe is a service. */
  readonly readiness: readonly Deferred<Probe>[];
  readonly failure: readonly Deferred<Probe>[];
  readonly outputs: readonly OutputPattern[];
  readonly result?: ResultSource;
  readonly uploads: readonly Upload[];
  readonly monitor?: Monitor;
}

export type ReleaseAfter = 'workflow_completion' | 'task_ready' | 'task_completion';

export interface Resources {
  readonly at?: Position;
  readonly cpus?: number;
  readonly memory?: number;
  readonly nodes?: {
    readonly count?: number;
    /** These and `exclude` may count from the end, as negative numbers. */
    readonly indices?: readonly number[];
    readonly exclude: readonly number[];
    readonly releaseAfter?: ReleaseAfter;
  };
  readonly gpus?: {
    readonly count?: number;
    readonly indices?: readonly number[];
    readonly releaseAfter?: ReleaseAfter;
  };
}

export interface Replicas {
  readonly sequential: boolean;
  /** What follows `<task>_` in each replica's name: its index, or its sweep values. All differ. */
  readonly suffixes: readonly string[];
  /** The swept variables of one replica; empty without a sweep. */
  sweep(index: number): ReadonlyMap<string, Value>;
  /** The N whose range 1..N the replicas share. */
  readonly split?: Text;
}

export interface Product {
  readonly name: string;
  readonly at: Position;
  readonly path: Text;
  /** A temporary product whose only reader was disabled is `plain`, and so is one that would be a task's only yield. One in `group.dir` is `local`. */
  readonly life: 'plain' | 'temporary' | 'final' | 'persistent' | 'local';
  /** It survives attempts under one identity, and a success need not leave it. */
  readonly checkpoint?: true;
  readonly size?: number;
  /** The tasks of `read_by`, or else the task's direct dependents. */
  readonly readers: readonly string[];
}

export interface Completeness {
  readonly floors: readonly Floor[];
  readonly require: readonly Requirement[];
  /** Its first group, in a file's name, is the part. */
  readonly part?: RegExp;
  readonly reasons?: { readonly logs: readonly Text[]; readonly patterns: readonly RegExp[] };
  readonly manifest?: Text;
}

export interface Floor {
  readonly name: string;
  readonly glob: Text;
  readonly min: number;
  readonly warn: boolean;
}

export interface Requirement {
  readonly name: string;
  readonly check: Text;
  readonly warn: boolean;
}

export interface Preflight {
  /** Each is a script of its own. */
  readonly lines: readonly Text[];
  /** The workflow's. Some may have a value only in a task. */
  readonly env: ReadonlyMap<string, Text>;
}

export interface Probe {
  readonly check: ProbeCheck;
  readonly delay: number;
  /** The deadline of a readiness probe, from launch; 0 means none. */
  readonly timeout: number;
  readonly eachCheckTimeout: number;
  readonly interval: number;
  readonly successThreshold: number;
  readonly failureThreshold: number;
}

export type ProbeCheck =
  | { readonly type: 'tcp_port'; readonly port: number; readonly host?: string; readonly onNode: 'first' | 'each' }
  | {
      readonly type: 'http_get' | 'http_post';
      readonly url: string;
      readonly headers: Readonly<Record<string, string>>;
      readonly body?: string;
    }
  | { readonly type: 'log_watch'; readonly pattern: RegExp; readonly matchCount: number; readonly logger?: string };

export interface OutputPattern {
  /** In the format of Python's `parse`. */
  readonly pattern: string;
  readonly source: string;
  readonly at: Position;
}

export type ResultSource = { readonly file: Text } | { readonly patterns: readonly ResultPattern[] };

export interface ResultPattern {
  readonly name: string;
  readonly regex: RegExp;
  readonly group?: string | number;
  readonly type: 'auto' | 'string' | 'int' | 'float' | 'bool' | 'json';
  readonly unit?: string;
  readonly aggregate: 'first' | 'last' | 'list' | 'count' | 'min' | 'max' | 'avg' | 'sum';
  readonly required: boolean;
}

export interface StorageTarget {
  readonly name: string;
  readonly at: Position;
  readonly type: 's3';
  readonly bucket: string;
  readonly region?: string;
  /** As written; empty for none. */
  readonly prefix: string;
  readonly endpointUrl?: string;
  readonly addressingStyle: 'auto' | 'virtual' | 'path';
  readonly storageClass?: string;
}

export interface UploadAll {
  readonly at: Position;
  readonly target: StorageTarget;
  /** It may also read `workflow.run_id` and `workflow.output_dir`. */
  readonly to?: Text;
  readonly onError: 'warn' | 'fail';
}

/** Its texts read what the task's script reads, and `task.backend`, `task.operator` and `task.assigned_nodes`. */
export interface Upload extends UploadAll {
  readonly from: Text;
}

export type MonitorScope = 'cpu' | 'gpu' | 'memory' | 'disk' | 'network';

export interface Monitor {
  readonly at: Position;
  /** The built-in scopes that are on, each with the seconds between its samples. */
  readonly scopes: ReadonlyMap<MonitorScope, number>;
  /** What to ask nvidia-smi for, in place of the usual fields. */
  readonly gpuFields?: readonly string[];
  /** Its lines read the recipe's own contexts, and nothing of a launch. */
  readonly custom?: { readonly script: readonly Text[]; readonly interval: number };
  readonly resources: Pick<Resources, 'nodes' | 'gpus'>;
  /** Enabled tasks, or replicas of them, whose nodes and GPUs are watched in place of the monitor's own. */
  readonly usedByTasks: readonly string[];
  /** Empty when the detailed report is off. */
  readonly formats: readonly ('csv' | 'svg' | 'png')[];
  /** Lines of the task's log between which to report. */
  readonly window?: { readonly start?: RegExp; readonly end?: RegExp };
}

/** A named operator with the task's overrides applied. An implicit one is called `default_<backend>`. */
export interface Operator extends Deferred<OperatorSettings> {
  readonly name: string;
  readonly type: OperatorSettings['type'];
  /** The templates that name its container image, which enters identity. */
  readonly image: readonly Text[];
  /** The other settings that change what its program does, and so enter identity. */
  readonly effects: ReadonlyMap<string, readonly Text[]>;
}

export type OperatorSettings =
  | { readonly type: 'bash' }
  | PythonSettings
  | DockerRunSettings
  | SshSettings
  | ApptainerSettings
  | SrunSettings
  | K8sSettings;

export interface PythonSettings {
  readonly type: 'python';
  readonly pythonExec: string;
  readonly extraArgs: readonly string[];
}

export interface ApptainerSettings {
  readonly type: 'apptainer';
  /** An absolute path, or a URI. */
  readonly image: string;
  /** `SOURCE[:TARGET[:ro]]` */
  readonly binds: readonly string[];
  readonly home?: string;
  readonly cleanEnv: boolean;
  readonly extraArgs: readonly string[];
}

/** The backend's defaults and the command line's options are merged in. */
export interface DockerRunSettings {
  readonly type: 'docker_run';
  readonly image: string;
  readonly workdir?: string;
  /** `SOURCE:TARGET[:FLAGS]`, where a source is an absolute path or the name of a volume. */
  readonly mounts: readonly string[];
  readonly gpus?: string;
  readonly passEnvs: boolean;
  readonly remove: boolean;
  readonly extraArgs: readonly string[];
}

export interface SshSettings {
  readonly type: 'ssh';
  readonly host: string;
  readonly user?: string;
  readonly port?: number;
  readonly identityFile?: string;
  readonly extraArgs: readonly string[];
}

export interface SrunSettings {
  readonly type: 'srun';
  /** Only the fields that the recipe sets, under their recipe names (`ntasks_per_node`), numbers as text. */
  readonly fields: Readonly<Record<string, string | boolean>>;
  readonly containerMounts: readonly string[];
  readonly extraArgs: readonly string[];
}

/** What an expression can read beyond the recipe itself. */
export interface Surroundings {
  /** The nodes of each backend: placeholders in a plan, real ones once allocated. */
  nodesOf(backend: Backend): readonly NodeAddress[];
  /** Relative `file://` artifacts with content are written here. */
  readonly runDir: string;
  /** Where a frozen artifact is used from. */
  frozenPath(artifact: Artifact): string | undefined;
}

export interface NodeAddress {
  readonly name: string;
  readonly address: string;
  readonly gpus?: number;
}

export interface ArtifactLocation {
  /** `fs`, `file`, `http`, ... */
  readonly scheme: string;
  readonly uri: string;
  /** Absolute for `fs`, `file` and `http(s)` (the download cache), otherwise the URI. Never the frozen copy. */
  readonly path: string;
}

/** Evaluates variables and artifacts on first use, and remembers them. */
export interface Scopes {
  /** `variables`, their bare names, `artifacts`, `backends`, `workflow`, `workspace` and `env`. */
  of(task?: Task, sweep?: ReadonlyMap<string, Value>): Mapping;
  /** A variable as a script's environment and the identity see it. */
  variableText(name: string, task?: Task, sweep?: ReadonlyMap<string, Value>): string;
  locate(artifact: Artifact): ArtifactLocation;
}
