import type { Deadlines } from '../../backends/executor.ts';
import { foldText } from '../../common/digest.ts';
import { contentsOf } from '../../products/contents.ts';
import type { Output } from '../../products/ownership.ts';
import { stampContents } from '../../products/stamp.ts';
import type { AttemptWarning } from '../../runner/protocol.ts';

// Work that is longer than a time limit.

/** An allocation's end can be moved. */
const LOOK_AGAIN_MS = 30_000;

/** Calls `warn` once, ahead of the first deadline. Gives the function that calls it off. */
export function warnInTime(
  { before, timeout }: AttemptWarning,
  deadlines: () => Deadlines,
  warn: () => void,
): () => void {
  const began = Date.now();
  const never = Number.POSITIVE_INFINITY;
  let timer: NodeJS.Timeout | undefined;
  const look = (): void => {
    const { endsAt = never, handsOverAt = never } = deadlines();
    // One that starts again just before a handover has nothing new to save.
    const end = Math.min(endsAt, handsOverAt - began > before * 1000 ? handsOverAt : never);
    const timesOutFirst = timeout !== undefined && began + timeout * 1000 <= end;
    const wait = timesOutFirst ? never : end - Math.min(before * 1000, (end - began) / 2) - Date.now();
    if (wait <= 0) warn();
    else timer = setTimeout(look, Math.min(wait, LOOK_AGAIN_MS));
  };
  look();
  return () => clearTimeout(timer);
}

/** A digest of the checkpoints among the outputs, or nothing if they are empty. Small ones count by their bytes alone. */
export async function progressOf(outputs: readonly Output[]): Promise<number | undefined> {
  let progress: number | undefined;
  for (const { checkpointOf, path } of outputs) {
    const contents = checkpointOf === undefined ? undefined : await contentsOf(path);
    if (!contents) continue;
    const { digest, size, time, files } = await stampContents(contents);
    if (size > 0) progress = foldText(progress ?? 0, String(digest ?? [size, time, files]));
  }
  return progress;
}
