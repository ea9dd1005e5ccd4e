import type { Counts } from '../../plan/overview.ts';
import type { Blocked } from '../blocked.ts';
import type { DrawnState } from '../counts.ts';
import type { FailureFields } from '../failures.ts';
import type { CheckRow, LossRow, PartRow, ReasonRow } from '../report/losses.ts';
import type { RequestRow } from '../report/requests.ts';
import type { Grid } from '../report/results.ts';
import type { TaskRow, UnitRow } from '../report/totals.ts';
import type { Status } from '../status.ts';
import type { InstanceFields } from '../view.ts';
import type { Frame, Route } from '../visualize/layout.ts';
import type { WaiverRow } from '../waivers.ts';

/** All that the page knows. It is embedded as JSON, and is what a target sends back. Times are epoch milliseconds. */
export interface PageData {
  readonly workflow: string;
  readonly writtenAt: number;
  readonly selectors: readonly string[];
  readonly status: Pick<Status, 'state' | 'state_dir' | 'temporary'>;
  readonly total: Counts;
  readonly tasks: readonly TaskRow[];
  readonly kinds: readonly KindData[];
  /** Absent when it is too large to lay out. */
  readonly graph?: TaskGraph;
  readonly past: TimelineData;
  /** As many as the limit admits. `total.failed` counts them all. */
  readonly failures: readonly CardData[];
  /** Failures outside the selection that block some of it. They are among `failures`, and not in `total`. */
  readonly blockers: number;
  /** Likewise, of `total.warned`. */
  readonly warnings: readonly CardData[];
  /** As the recipe has them, for the tasks that have a card. */
  readonly scripts: readonly (readonly [task: string, script: string])[];
  readonly reasons: readonly ReasonRow[];
  /** Those of instances that succeeded. */
  readonly checks: readonly CheckRow[];
  readonly waivers: readonly WaiverRow[];
  readonly losses: readonly LossRow[];
  readonly parts: readonly (PartRow & { readonly unitCount: number })[];
  readonly results: readonly TaskResults[];
  readonly requests: readonly RequestRow[];
  readonly betterRequests: string;
}

export interface KindData {
  readonly name: string;
  /** Of units, each in the worst state of its instances. */
  readonly counts: Counts;
  /** Only with a `position`. */
  readonly map?: UnitMap;
}

export interface UnitMap {
  readonly axes: readonly [x: string, y: string];
  /** The many units that stand alike share one of these. */
  readonly statuses: readonly UnitStatus[];
  readonly units: readonly (readonly [id: string, x: number, y: number, status: number])[];
  /** Those that are left off, with alike problems grouped. */
  readonly unplaced: readonly { readonly problem: string; readonly count: number; readonly ids: readonly string[] }[];
}

export type UnitStatus = Pick<UnitRow, 'done' | 'total' | 'task' | 'detail' | 'blocked_by'> & {
  readonly state: DrawnState;
};

export interface TaskGraph {
  readonly width: number;
  readonly height: number;
  readonly boxes: readonly (Frame & { readonly task: string; readonly label: string })[];
  readonly arrows: readonly (Omit<Route, 'label'> & { readonly dashed: boolean })[];
}

/** The runs lie side by side on one row of bins, without the time between them. */
export interface TimelineData {
  readonly runs: readonly RunData[];
  /** Runs that did something and are too old to be shown. */
  readonly earlier: number;
  readonly bins: number;
  readonly lanes: readonly Lane[];
  /** The most in each bin. Absent when no task has a temporary product. */
  readonly disk?: { readonly bytes: readonly number[]; readonly products: readonly number[] };
}

export interface RunData {
  readonly from: number;
  readonly to: number;
  readonly firstBin: number;
  readonly bins: number;
  readonly ending: number | 'running' | 'died';
  readonly budget?: number;
}

export interface Lane {
  readonly task: string;
  readonly attempts: number;
  readonly firstBin: number;
  /** The mean number of instances that ran, in each bin from the first. */
  readonly running: readonly number[];
  readonly failed: readonly (readonly [bin: number, attempts: number])[];
}

export interface TaskResults extends Grid {
  readonly task: string;
  /** Instances, of which `rows` has as many as the limit admits. */
  readonly total: number;
}

/** An instance that failed, or that succeeded with a warning. */
export interface CardData extends InstanceFields, Partial<FailureFields> {
  readonly state: 'failed' | 'warned';
  readonly message: string;
  /** Its name without its replica, which is how a blocked unit names it. */
  readonly unitTask: string;
  /** Of a crossed unit, each of its parts as `KIND=ID`. */
  readonly factors: readonly string[];
  readonly at?: number;
  readonly shortfalls: readonly string[];
  readonly waiveWith?: string;
  readonly rerunWith?: string;
  readonly reasons: readonly string[];
  /** The places in `PageData.reasons` of the rows that count it. */
  readonly reasonRows: readonly number[];
  readonly lines: readonly string[];
  readonly blocks?: Blocked;
}
