import type { Mapping, Value } from '../expression/types.ts';
import type { Backend } from './backends.ts';
import type { Conda } from './conda.ts';
import type { Diagnostic, Position, Text } from './diagnostics.ts';
import type { NamedInput } from './inputs.ts';
import type { KindLinks } from './kind-graph.ts';
import type { Monitor } from './monitor.ts';
import type { Operator } from './operators.ts';
import type { OutputPattern, Probe, ResultSource } from './probes.ts';
import type { Completeness, Product } from './products.ts';
import type { Deferred } from './reader.ts';
import type { OwnRequest, Resources } from './resources.ts';
import type { Settings } from './settings.ts';
import type { StorageTarget, Upload, UploadAll } from './storage.ts';
import type { TimeWarning } from './time-warning.ts';

// The parts of a recipe are defined by the functions that read them.

export type { Backend, DockerBackend, KubernetesBackend, LocalBackend, SlurmBackend } from './backends.ts';
export type { Diagnostic, Position, Text } from './diagnostics.ts';
export type { DockerHost, DockerRunSettings } from './docker.ts';
export type { Monitor, MonitorScope } from './monitor.ts';
export type { ApptainerSettings, OperatorSettings, PythonSettings, SrunSettings, SshSettings } from './operators.ts';
export type { OutputPattern, Probe, ProbeCheck, ResultPattern } from './probes.ts';
export type { Completeness, Product, Requirement } from './products.ts';
export type { RecipeRequest } from './request.ts';
export type { ReleaseAfter, Request } from './resources.ts';
export type { StorageTarget, Upload, UploadAll } from './storage.ts';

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
  /** Each line is a script of its own. */
  readonly preflight?: DriverLines;
  readonly onFinish?: DriverLines;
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

export interface UnitKind extends KindLinks {
  readonly at: Position;
  /** A task of the parent kind or, for a kind without `of`, a task without `for_each`. */
  readonly listedBy?: string;

  /** `values`, and those of a `grid`, are as typed. */
  readonly source:
    | { readonly file: Text }
    | { readonly glob: Text }
    | { readonly grid: ReadonlyMap<string, readonly string[]>; readonly at: Position }
    | { readonly cross: Position }
    | { readonly values: readonly string[]; readonly at: Position };
  /** Its first group, or else its whole match, in a unit's name is the id. */
  readonly idPattern?: RegExp;
  /** None if the recipe does not say. */
  readonly idColumns: readonly string[];
  /** Rows with one id are one unit. */
  readonly distinct: boolean;
  /** `<kind>/${{ unit.id }}` unless given. */
  readonly dir: Text;
  /** A unit's x and y on the map of the HTML report. */
  readonly position?: readonly [Text, Text];
  readonly axes?: readonly string[];
  readonly ignore: readonly string[];
  /** A list may hold no unit. */
  readonly allowEmpty?: boolean;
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
  readonly conda?: Conda;
  readonly script: readonly Text[];
  /** The workflow's, the unit kind's and the task's own; the nearest wins. */
  readonly env: ReadonlyMap<string, Text>;
  /** The task's own, which hide the recipe's. */
  readonly variables: ReadonlyMap<string, Variable>;
  readonly failFast: boolean;
  /** Whether processes that outlast the script fail the attempt when they have to be killed. */
  readonly background: 'wait' | 'kill';
  /** Named or not. */
  readonly inputs: readonly Text[];
  /** What `inputs.NAME` reads, where `inputs` is a mapping. */
  readonly namedInputs?: ReadonlyMap<string, NamedInput>;
  /** An instance for which it is false is skipped. */
  readonly when?: Text;
  /** A rerun that makes the same leaves its dependents finished. */
  readonly earlyCutoff: boolean;
  /** Its first group finds the names of further inputs in those that all units share. */
  readonly followInputs?: RegExp;
  readonly backfill: boolean;
  /** False keeps its requests as they are, whatever the campaign says. */
  readonly fitsRequests: boolean;
  /** Its restores are as good as the same. */
  readonly reproducible: boolean;
  readonly onAdopt: readonly Text[];
  readonly resources: Resources;
  readonly timeout?: number;
  /** What differs by instance, and is therefore absent from `resources` and `timeout`. */
  readonly request?: OwnRequest;
  /** `workflow.max_timeout`, which `timeout` already keeps to. */
  readonly maxTimeout?: number;
  readonly retries: { readonly count: number; readonly interval: number; readonly backoff: number };
  readonly timeWarning?: TimeWarning;
  /** Whole seconds between TERM and KILL. */
  readonly grace: number;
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

export interface Replicas {
  readonly sequential: boolean;
  /** What follows `<task>_` in each replica's name: its index, or its sweep values. All differ. */
  readonly suffixes: readonly string[];
  /** The swept variables of one replica; empty without a sweep. */
  sweep(index: number): ReadonlyMap<string, Value>;
  /** The N whose range 1..N the replicas share. */
  readonly split?: Text;
  /** N may be 0, which skips the task. */
  readonly allowEmpty?: boolean;
  /** The file that gives each of those items a weight. */
  readonly weights?: Text;
}

/** What bash runs on the driver, outside any task. */
export interface DriverLines {
  readonly lines: readonly Text[];
  /** The workflow's. Some may have a value only in a task. */
  readonly env: ReadonlyMap<string, Text>;
}

/** What an expression can read beyond the recipe itself. */
export interface Surroundings {
  /** The nodes of each backend, once it is allocated. Placeholders stand for them otherwise. */
  nodesOf?(backend: Backend): readonly NodeAddress[] | undefined;
  /** Relative `file://` artifacts with content are written here. */
  readonly runDir: string;
  /** Where a frozen artifact is used from. */
  frozenPath?(artifact: Artifact): string | undefined;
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
