import pRetry from 'p-retry';

interface Retrying {
  readonly firstMs: number;
  readonly mostMs: number;
  /** Ends a wait, with its reason. A try is always made and its answer kept, since it may be the id of a new job. */
  readonly signal?: AbortSignal;
  /** Told of each failure. It throws to give up. */
  onFailure(error: unknown): void;
}

/** Tries until it succeeds, waiting twice as long each time. Tries count from 1. */
export function retry<T>(attempt: (tries: number) => Promise<T>, retrying: Retrying): Promise<T> {
  const { firstMs, mostMs, signal, onFailure } = retrying;
  const waiting = new AbortController();
  const stop = (): void => waiting.abort(signal?.reason);
  const tryOnce = (tries: number): Promise<T> => {
    signal?.removeEventListener('abort', stop);
    return attempt(tries);
  };
  return pRetry(tryOnce, {
    retries: Number.POSITIVE_INFINITY,
    minTimeout: firstMs,
    maxTimeout: mostMs,
    signal: waiting.signal,
    onFailedAttempt({ error }) {
      onFailure(error);
      signal?.throwIfAborted();
      signal?.addEventListener('abort', stop, { once: true });
    },
  });
}

/** Gives the same waits in turn, in milliseconds, to a loop that polls for a state and has no failure to retry. */
export function backoff(firstMs: number, mostMs: number): () => number {
  let waits = 0;
  return () => Math.min(firstMs * 2 ** waits++, mostMs);
}
