import { shortened } from '../../common/words.ts';
import type { EndRecord, StartRecord } from '../../journal/records.ts';
import { tailOf } from '../../probes/reasons.ts';
import { oneLine } from '../../common/wording.ts';

/** A failure in one line. An exit code says little, so its first reason or else the log's last line follows it. */
export async function gistOf(
  end: EndRecord | undefined,
  start: StartRecord | undefined,
  prefixed: boolean,
): Promise<string> {
  const { failure, reasons } = end ?? {};
  const log = start && failure?.cause === 'exit' && { path: start.log, from: start.logFrom, prefixed };
  const words = reasons?.[0]?.text ?? (log ? (await tailOf(log, 1))[0] : undefined);
  const message = failure?.message ?? 'its record was lost in a repair';
  return oneLine(shortened(words ? `${message}: ${words}` : message, 300));
}
