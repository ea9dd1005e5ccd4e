import type { Recipe } from '../recipe/types.ts';

/** What is examined. A check says nothing of a part that is absent. */
export interface Patient {
  readonly recipe?: Recipe;
  readonly stateDir?: string;
}

export interface Observation {
  readonly verdict: 'ok' | 'warning' | 'problem' | 'unknown';
  readonly message: string;
  readonly remedy?: string;
}

export interface Finding extends Observation {
  readonly check: string;
}

/** One that throws is reported as unknown, after what it had yielded. */
export type Check = (patient: Patient) => AsyncIterable<Observation>;

const withRemedy =
  (verdict: Observation['verdict']) =>
  (message: string, remedy: string): Observation => ({ verdict, message, remedy });

export const ok = (message: string): Observation => ({ verdict: 'ok', message });
export const warning = withRemedy('warning');
export const problem = withRemedy('problem');
export const unknown = withRemedy('unknown');
