/** One result of a check, such as those of `doctor`. */
export interface Observation {
  readonly verdict: 'ok' | 'warning' | 'problem' | 'unknown';
  readonly message: string;
  readonly remedy?: string;
}

const withRemedy =
  (verdict: Observation['verdict']) =>
  (message: string, remedy: string): Observation => ({ verdict, message, remedy });

export const ok = (message: string): Observation => ({ verdict: 'ok', message });
export const warning = withRemedy('warning');
export const problem = withRemedy('problem');
export const unknown = withRemedy('unknown');
