import { ExitCode, UserError } from '../common/errors.ts';
import { retry } from '../common/retry.ts';

/** The batch system did not answer, or not in a way that proves anything. */
export class Unanswered extends UserError {
  constructor(message: string) {
    super(message, ExitCode.unknown);
  }
}

/** For a `catch` that turns silence into a value, and lets every other error through. */
export function whenUnanswered<T>(fallback: (why: string) => T): (error: unknown) => T {
  return (error) => {
    if (error instanceof Unanswered) return fallback(error.message);
    throw error;
  };
}

/** Asks until there is an answer, ever less often. `onSilence` is told each time, and may throw to give up. */
export async function insist<T>(
  question: () => Promise<T>,
  onSilence: (error: Unanswered) => void,
  signal?: AbortSignal,
): Promise<T> {
  let silence: Unanswered | undefined;
  const onFailure = (error: unknown): void => {
    if (!(error instanceof Unanswered) || signal?.aborted) throw error;
    silence = error;
    onSilence(error);
  };
  return retry(question, { firstMs: 1000, mostMs: 15_000, signal, onFailure }).catch((error: unknown) => {
    throw silence && error === signal?.reason ? silence : error;
  });
}
