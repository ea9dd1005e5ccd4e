import type { Observation } from '../common/observations.ts';
import type { Recipe } from '../recipe/types.ts';

/** What is examined. A check says nothing of a part that is absent. */
export interface Subject {
  readonly recipe?: Recipe;
  readonly stateDir?: string;
}

export interface Finding extends Observation {
  readonly check: string;
}

/** One that throws is reported as unknown, after what it had yielded. */
export type Check = (subject: Subject) => AsyncIterable<Observation>;
