import type { Deadlines } from '../../backends/executor.ts';
import type { Stamp, StartRecord } from '../../journal/records.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { contentsOf } from '../../products/contents.ts';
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

/** Whether an attempt that is over has left a checkpoint other than the one that it began with. */
export async function hasSavedProgress(workflow: Workflow, instance: Instance, start: StartRecord): Promise<boolean> {
  for (const output of workflow.outputs.claimedBy(start, instance)) {
    const now = output.checkpointOf === undefined ? undefined : await contentsOf(output.path);
    if (!now || now.entries.every(({ size }) => size === 0)) continue;
    const before = workflow.ownership.stampFor(output);
    if (!before || before.checkpointOf !== start.checkpointOf || differ(before, await stampContents(now))) return true;
  }
  return false;
}

/** The same bytes written again are no progress, where a digest can tell. */
function differ(a: Stamp, b: Stamp): boolean {
  if (a.digest !== undefined && b.digest !== undefined) return a.digest !== b.digest;
  return a.size !== b.size || a.time !== b.time || a.files !== b.files;
}
