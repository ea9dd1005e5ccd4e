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
