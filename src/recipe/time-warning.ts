import type * as Format from './generated/format.ts';
import type { DraftProduct } from './products.ts';
import type { Reader } from './reader.ts';

const SIGNALS = ['SIGUSR1', 'SIGUSR2', 'SIGTERM', 'SIGINT'] as const;
const DEFAULT_BEFORE_SECONDS = 60;
/** Their scripts run out of reach of the runner, which sends the signal. */
const ELSEWHERE = /^(ssh|docker_run|k8s)/;

export type TimeWarning = NonNullable<ReturnType<typeof readTimeWarning>>;

/** How a task with a checkpoint wants to hear that its allocation or job is about to end. */
export function readTimeWarning(spec: Format.Task, products: readonly DraftProduct[], operator: string, read: Reader) {
  const { warn_signal: named, warn_before: ahead } = spec;
  const signal = read.parse(named, 'USR1, USR2, TERM or INT', (text) =>
    SIGNALS.find((name) => name === text.toUpperCase().replace(/^(SIG)?/, 'SIG')),
  );
  const before = read.duration(ahead) ?? DEFAULT_BEFORE_SECONDS;
  if (ahead && !named) read.problems.error('"warn_before" needs "warn_signal".', ahead.at);
  if (named && !products.some(({ checkpoint }) => checkpoint))
    read.problems.error(
      '"warn_signal" needs a product with "checkpoint: true", from which the task can go on.',
      named.at,
    );
  if (named && ELSEWHERE.test(operator))
    read.problems.error(`"warn_signal" cannot reach a script under the operator ${operator}.`, named.at);
  return signal && { signal, before };
}
