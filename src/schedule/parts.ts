import type { Demand } from '../plan/demand.ts';
import type { Admission } from './admission.ts';
import type { Progress } from './progress.ts';
import type { Store } from './store.ts';
import type { Action, Ending, Policy } from './types.ts';

/** What the scheduler's parts share. */
export interface Parts {
  readonly demand: Demand;
  readonly progress: Progress;
  readonly store: Store;
  readonly admission: Admission;
  readonly policy: Policy;
  emit(action: Action): void;
  halt(ending: Ending): void;
  /** Something that a queued task counted on may have gone. */
  disturb(): void;
}
