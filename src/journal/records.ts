import type { ProcessMark } from '../common/processes.ts';
import type { Backend, RecipeRequest } from '../recipe/types.ts';
import { type Facts, type Outline, WHOLE } from './outline.ts';

export const FORMAT = 2;

/** A task on one unit, with all its replicas. */
export interface UnitTaskKey {
  readonly task: string;
  readonly kind: string;
  readonly unit: string;
}

export interface InstanceKey extends UnitTaskKey {
  /** The replica's suffix. */
  readonly replica?: string | undefined;
}

export function instanceName({ task, kind, unit, replica }: InstanceKey): string {
  return `${task}${replica === undefined ? '' : `_${replica}`}${kind === WHOLE ? '' : `[${unit}]`}`;
}

export interface ListedUnit {
  /** Its key, which begins with its parent's in a kind with `shared: false`. */
  readonly id: string;
  /** Left out when it is the id. */
  readonly name?: string;
  readonly columns?: Readonly<Record<string, string>>;
  /** Its place in the list as written, from 1. Left out where several parents may list it. */
  readonly row?: number;
  /** By column of `refs`, the key of the unit that it names. */
  readonly refs?: Readonly<Record<string, string>>;
  /** Under `distinct`, the columns whose rows disagree, each with the lines of two such rows. */
  readonly mixed?: Readonly<Record<string, readonly number[]>>;
  /** With `refs`, the line of its row. */
  readonly line?: number;
}

export interface RunRecord {
  readonly t: 'run';
  readonly id: string;
  readonly at: number;
  readonly driver: ProcessMark;
  readonly stateDir: string;
  /** Of the journal's file. */
  readonly inode?: number;
  /** How to load the recipe again, less the settings that look like secrets, whose names are in `withheld`. */
  readonly request: RecipeRequest;
  readonly withheld: readonly string[];
  /** `set` and `artifacts`, encrypted, if any of them could be a token. `request` then has the others. */
  readonly sealed?: { readonly names: readonly string[]; readonly data?: string };
  /** It was given --only or --until, so it covers a part of the work. */
  readonly partial?: true;
}

/** The state has been moved or copied, together with all that was under `from`. */
export interface MoveRecord {
  readonly t: 'move';
  readonly from: string;
  readonly to: string;
  readonly isCopy: boolean;
}

/** The journal may be a backup, which knows nothing of the runs from `since` to `until`. */
export interface PutBackRecord {
  readonly t: 'put_back';
  readonly at: number;
  readonly since: number;
  readonly until: number;
  readonly inode: number;
  /** What came along with it to this folder need not have kept its times. */
  readonly movedTo?: string;
}

/** What such runs may have changed has been looked at. */
interface CaughtUpRecord {
  readonly t: 'caught_up';
}

/** By product, a digest of the path at which it was made. What is at any other path is not provably ours. */
export type Sites = Readonly<Record<string, number>>;

/** How a product stood when an attempt left it. */
export interface Stamp {
  /** A digest of names, sizes and both times. While it holds, nothing else need be compared. */
  readonly key: number;
  readonly size: number;
  /** Of the last modification of any file. */
  readonly time: number;
  /** Of the content, if that is small. */
  readonly digest?: number;
  /** Of a folder: a digest of its files' names and sizes, and eight characters for each file. */
  readonly shape?: number;
  readonly files?: string;
  /** How often the state had been moved or copied. */
  readonly moves?: number;
  /** It was left by an attempt that did not succeed. */
  readonly unfinished?: true;
  /** Of a checkpoint: the work that it was written for. */
  readonly checkpointOf?: number;
}

/** By product. `null` where nothing was made that could be proven ours: it was absent, or is persistent. */
export type Stamps = Readonly<Record<string, Stamp | null>>;

/** Products stamped anew, as after a copy of the workspace. */
export interface StampRecord extends InstanceKey {
  readonly t: 'stamp';
  readonly stamps: Stamps;
  readonly sites: Sites;
  /** The user has vouched for them, so they are no longer lost. */
  readonly adopted?: true;
}

/** A product of the recording instance, `by`, is or holds a link into this temporary product. */
export interface LinkInto extends InstanceKey {
  readonly product: string;
  readonly by: string;
}

export interface ListRecord {
  readonly t: 'list';
  readonly kind: string;
  readonly parentKind: string;
  readonly parent: string;
  readonly units: readonly ListedUnit[];
  /** Of the file that it was read from, when no task lists it. */
  readonly stamp?: string;
}

export type GenerationCause =
  | 'forced'
  | 'cleaned'
  | 'final_gone'
  | 'floor_raised'
  | 'check_unmet'
  | 'restore_differs'
  | 'adopted'
  | 'read_other_version';

export interface GenerationRecord extends UnitTaskKey {
  readonly t: 'generation';
  readonly at: number;
  readonly generation: number;
  readonly cause: GenerationCause;
  readonly detail?: string;
}

/** While a unit task's identity works out as `from`, it counts as `to`. */
export interface AliasRecord extends UnitTaskKey {
  readonly t: 'alias';
  readonly at: number;
  readonly from: number;
  readonly to: number;
  /** `from` is the identity that rests on the recipe alone, for work adopted without what is upstream of it. */
  readonly byLineage?: true;
  /** The same for other units of the task. */
  readonly others?: readonly UnitAlias[];
}

export type UnitAlias = Pick<AliasRecord, 'unit' | 'from' | 'to' | 'byLineage'>;

/** The one division of 1..`total` that a split's replicas and their gather all see. */
export interface Cut {
  readonly identity: number;
  readonly total: number;
  /** The `count` asked for. There are `min(count, total)` replicas. */
  readonly count: number;
  /** Of a cut by weights: the last item of each replica, and what each weighs. Otherwise their sizes are equal. */
  readonly ends?: readonly number[];
  readonly weights?: readonly number[];
  /** Changes when anything that the split reads is made again. */
  readonly reading: number;
  /** Final products of an earlier cut that this one does not replace; they go once it is complete. */
  readonly obsolete?: readonly string[];
  /** The keys of their stamps. One that no longer has its key is not deleted. */
  readonly obsoleteKeys?: readonly number[];
}

export interface StartRecord extends InstanceKey {
  readonly t: 'start';
  /** `<run>-<runner>.<task>` */
  readonly id: string;
  readonly at: number;
  readonly attempt: number;
  readonly identity: number;
  readonly basis: Basis;
  readonly read?: Read;
  readonly sites?: Sites;
  readonly restore?: true;
  /** With a checkpoint: a digest of its identity and of the versions that it reads. */
  readonly checkpointOf?: number;
  /** A digest of the checkpoints that it begins with. */
  readonly resumes?: number;
  /** Nothing is run: `waive` gives the failed attempt before it a second verdict. */
  readonly takesOver?: true;
  /** It has no retry left. */
  readonly lastTry?: true;
  readonly log: string;
  /** The byte of the log at which this attempt's output begins. */
  readonly logFrom: number;
  readonly host: string;
  readonly cpus: number;
  readonly memory?: number;
  readonly timeout?: number;
  /** Seconds that it may take to end after TERM, unless that is the default. */
  readonly grace?: number;
  /** It was given less than the recipe asks for, so its failure is not yet its own. */
  readonly fitted?: true;
  /** The Slurm job that it runs in. */
  readonly job?: string;
  /** Its output passes through the driver, so no other driver can judge it. */
  readonly streamed?: true;
  /** It runs in a batch job, which outlives the driver, in this slot of the job's runner. */
  readonly queued?: true;
  readonly slot?: number;
  /** Its final products; `aside` is where one that was already there waits. A restore does not keep one that is `spoilt`. */
  readonly finals?: readonly { readonly path: string; readonly aside?: string; readonly spoilt?: true }[];
}

/** The files that an attempt was about to read. */
export interface Read {
  /** The number of the set of files that it names. */
  readonly set: number;
  /** By label, how each named file and each input stood. */
  readonly stamps?: Facts;
  /** Named files that may be its own output. One that changes while it runs is taken to be. */
  readonly outputs?: readonly string[];
}

export type NamedFilesRecord =
  | { readonly t: 'fileset'; readonly id: number; readonly files: Facts }
  | { readonly t: 'edited'; readonly id: number; readonly now?: Facts }
  | { readonly t: 'written'; readonly label: string; readonly by?: number };

/** The parts that an identity was folded from, to tell later which of them changed. */
export interface Basis {
  readonly definition: number;
  readonly upstream: number;
  /** `upstream` without the names and columns that a task with no unit is given. Absent if there are none. */
  readonly bareUpstream?: number;
  readonly generation?: number;
  readonly unit?: Facts;
  /** Moves on with each edit to a file that it names. `edited` has the labels of those that moved it last. */
  readonly revision?: number;
  readonly edited?: readonly string[];
  /** What its `when` gave, unless that was true. */
  readonly when?: 'false' | 'error';
}

export type Cause =
  | 'exit'
  | 'incomplete'
  | 'timeout'
  | 'memory'
  | 'probe'
  | 'launch'
  | 'upload'
  | 'disk_full'
  | 'lost'
  | 'continued'
  | 'edited'
  | 'interrupted';

/** These say nothing about the task itself, so the instance stays pending and pays no retry. */
export const BLAMELESS: ReadonlySet<Cause | undefined> = new Set<Cause>([
  'disk_full',
  'lost',
  'continued',
  'edited',
  'interrupted',
]);

/** Where a script failed, and the command as the recipe has it. */
export interface FailedLine {
  readonly file: string;
  readonly line: number;
  readonly command: string;
}

export interface FloorCount {
  readonly found: number;
  readonly min: number;
  readonly warn?: true;
  /** `min` is this instance's own. */
  readonly varies?: true;
  readonly missing?: readonly string[];
}

/** Of one entry of `require`. The rest is given only when it is not met. */
export interface CheckOutcome {
  readonly met: boolean;
  readonly warn?: true;
  readonly check?: string;
  /** What it read, by the name under which it read it. */
  readonly values?: Readonly<Record<string, string>>;
  /** It is spflow's own warning of a result that is nan, and no entry of `require`. */
  readonly isNan?: true;
  /** Why it could not be evaluated. */
  readonly error?: string;
}

/** A success judged again, by checks that were added or edited since. */
export interface CheckedRecord extends InstanceKey, Pick<Verdict, 'checks' | 'checksKey'> {
  readonly t: 'checked';
}

/** The user's leave for one instance to fall short, while it has this identity. */
export interface Waiver {
  readonly at: number;
  readonly identity: number;
  readonly reason: string;
  /** By floor, the fewest files that pass. */
  readonly floors: Readonly<Record<string, number>>;
  /** By check, the instance's own results with which it may go unmet. */
  readonly checks: Readonly<Record<string, Readonly<Record<string, string>>>>;
}

export interface Reason {
  readonly text: string;
  readonly count: number;
  readonly parts: readonly string[];
}

export interface Verdict {
  /** Absent on success. */
  readonly failure?: { readonly cause: Cause; readonly message: string; readonly line?: FailedLine };
  /** Of an incomplete attempt: whether it failed for its floors or checks, and for nothing else. */
  readonly waivable?: boolean;
  /** The reason of the waiver without which it would have failed. */
  readonly waived?: string;
  readonly checks?: Readonly<Record<string, CheckOutcome>>;
  /** A digest of the checks by which it was judged. */
  readonly checksKey?: number;
  readonly exitCode?: number;
  readonly seconds?: number;
  readonly cpuSeconds?: number;
  readonly peakMemory?: number;
  readonly step?: string;
  /** Of a batch job, which are not known when it is submitted. */
  readonly host?: string;
  readonly job?: string;
  readonly floors?: Readonly<Record<string, FloorCount>>;
  readonly reasons?: readonly Reason[];
  readonly results?: Readonly<Record<string, unknown>>;
  /** The results that would not print as they were matched, such as `210.290`. */
  readonly resultTexts?: Readonly<Record<string, string>>;
  /** The optional products that it did not make. */
  readonly absent?: readonly string[];
  /** Measured sizes of temporary products. */
  readonly bytes?: Readonly<Record<string, number>>;
}

export interface EndRecord extends InstanceKey, Verdict {
  readonly t: 'end';
  readonly at: number;
  readonly identity: number;
  /** Given when there is no start record to hold it: the instance was adopted, or could not be launched. */
  readonly basis?: Basis;
  readonly adopted?: true;
  /** Nothing was run, for this reason. */
  readonly skipped?: 'when' | 'empty_split';
  /** Under `early_cutoff`: the identity of an earlier success that made the same, on which its dependents stand. */
  readonly standsFor?: number;
  readonly sites?: Sites;
  readonly stamps?: Stamps;
  readonly links?: readonly LinkInto[];
  /** Of a restore, the offset of an earlier success: whose products these equal, or else whose they replace. */
  readonly sameAs?: number;
  readonly replaces?: number;
  /** When it was over at the latest, if that was before its verdict. */
  readonly over?: number;
  /** Replaced final products, now to be deleted. */
  readonly trash?: readonly string[];
}

export interface ReclaimRecord extends InstanceKey {
  readonly t: 'reclaim';
  readonly at: number;
  readonly product: string;
  readonly path: string;
  readonly aside: string;
  readonly why: 'read' | 'room' | 'recut' | 'skipped' | 'clean';
}

/** A script that is being run by hand. What was at each of its paths waits at `aside`, to be put back. */
export interface Trial {
  readonly id: string;
  readonly paths: readonly { readonly path: string; readonly aside?: string }[];
}

export interface AllocationRecord {
  readonly t: 'allocation';
  readonly token: string;
  readonly backend: string;
  readonly type: Backend['type'];
  /** What its backend needs to find it again without the recipe. */
  readonly whereabouts?: unknown;
  readonly job?: string;
  /** How it stood when last heard of: a note for people, and its phase for code. Read that with `phaseOf`. */
  readonly note?: string;
  readonly phase?: 'waiting' | 'running' | 'unknown';
  /** If a later driver may take it over: a digest of the request apart from its nodes, and their number. */
  readonly handover?: { readonly terms: number; readonly nodes: number };
  /** For a batch job: its runner, and the instance or group that it is for. */
  readonly runner?: string;
  readonly holds?: string;
}

export function phaseOf({ phase, note, runner }: AllocationRecord): NonNullable<AllocationRecord['phase']> {
  if (note === undefined) return runner ? 'running' : 'waiting';
  // Format 1 has only the note.
  return phase ?? (note.startsWith('running on') ? 'running' : note.startsWith('unknown') ? 'unknown' : 'waiting');
}

/** Of one run on a batch system: held in its allocations and jobs, reserved there by tasks, and used by them. */
export interface CoreSeconds {
  readonly held: number;
  readonly reserved: number;
  readonly used: number;
  /** How much less the tasks would have taken under `fit_requests`. */
  readonly savable: number;
}

export type JournalRecord =
  | { readonly t: 'journal'; readonly format: number }
  | { readonly t: 'plan'; readonly outline: Outline }
  | RunRecord
  | { readonly t: 'finish'; readonly at: number; readonly exitCode: number; readonly coreSeconds?: CoreSeconds }
  | MoveRecord
  | PutBackRecord
  | CaughtUpRecord
  | ListRecord
  | { readonly t: 'file'; readonly path: string; readonly stamp: string; readonly digest: string }
  | (UnitTaskKey & { readonly t: 'inputs'; readonly digests: Facts })
  | NamedFilesRecord
  /** What a success is taken to have read, where its start does not say or an edit was accepted. */
  | (InstanceKey & { readonly t: 'named'; readonly set: number; readonly revision?: number })
  | GenerationRecord
  | AliasRecord
  | (UnitTaskKey & { readonly t: 'cut'; readonly cut: Cut })
  | StartRecord
  | EndRecord
  | CheckedRecord
  | (InstanceKey & { readonly t: 'waiver'; readonly waiver: Waiver })
  | (InstanceKey & { readonly t: 'lost'; readonly at: number; readonly product: string; readonly detail: string })
  | ReclaimRecord
  | StampRecord
  /** Floors that were added or edited after the success, as counted since. */
  | (InstanceKey & {
      readonly t: 'counted';
      readonly found: Readonly<Record<string, number>>;
      readonly least?: Readonly<Record<string, number>>;
    })
  /** With a stamp it is a failed attempt's final product. Without, it is kept until the user deletes it. */
  | { readonly t: 'aside'; readonly path: string; readonly stamp?: Stamp }
  /** `undone`: the product of a reclaim was never moved, and is still in its place. */
  | { readonly t: 'swept'; readonly path: string; readonly undone?: true }
  /** Without `trial`, the open one has ended. */
  | { readonly t: 'trial'; readonly trial?: Trial }
  /** All that is known of the task `from` now belongs to `to`. */
  | { readonly t: 'rename'; readonly kind: string; readonly from: string; readonly to: string }
  | AllocationRecord
  | { readonly t: 'released'; readonly token: string }
  /** Written by a repair: the whole state, in the snapshot's form. */
  | { readonly t: 'restate'; readonly data: unknown; readonly numbers: string };

/** Takes records into the state: for good in a run, only in memory in a plan. */
export interface Recorder {
  record(record: JournalRecord): void;
}
