import { messageOf, UserError } from '../common/errors.ts';
import { checkColumns, checkRefs } from '../plan/check-columns.ts';
import type { Workflow } from '../plan/workflow.ts';
import { RecipeError } from '../recipe/diagnostics.ts';

export interface ListWatch {
  /** Reads the lists now. Says whether they had changed, and throws if one cannot be used. */
  check(): Promise<boolean>;
  close(): Promise<void>;
}

/** Takes up units that are added to the root lists during a run. A list that cannot be read leaves the last good one. */
export async function watchLists(
  workflow: Workflow,
  notice: (message: string) => void,
  onChange: () => void,
  onError: (error: unknown) => void,
): Promise<ListWatch> {
  const { graph, lists, identities } = workflow;
  const unitCount = (): string =>
    graph.whole.children.map((kind) => `${graph.active(kind).length} ${kind.name} units`).join(', ');
  let latest = Promise.resolve(false);
  let trouble: UserError | undefined;
  const lacksAList = (): boolean =>
    graph.listed.some((kind) => !kind.lister && graph.active(kind.parent).some((unit) => !graph.hasList(kind, unit)));
  const read = async (): Promise<boolean> => {
    lists.changed = false;
    trouble = undefined;
    try {
      await lists.observeAll();
      checkRefs(workflow.resolver, (lister) => identities.isCurrent(lister));
      checkColumns(workflow.resolver);
      if (lists.missing[0]) throw new RecipeError(lists.missing.splice(0));
    } catch (error) {
      // A new unit without its own list would be gathered over nothing.
      if (!(error instanceof UserError) || lacksAList()) throw error;
      trouble = error;
      notice(`The list has changed, but cannot be used as it is:\n${messageOf(error)}`);
    }
    if (!lists.changed) return false;
    identities.forget();
    notice(`The list has changed: now ${unitCount()}.`);
    onChange();
    return true;
  };
  const check = (): Promise<boolean> => {
    latest = latest.then(read);
    return latest;
  };
  const { watch } = await import('chokidar');
  // Polling also sees what another host writes over NFS, and waiting for quiet avoids half a line.
  const watcher = watch(workflow.rootLists, {
    usePolling: true,
    interval: 250,
    ignoreInitial: true,
    awaitWriteFinish: { stabilityThreshold: 300 },
  });
  watcher.on('all', () => check().catch(onError)).on('error', () => {});
  const lastCheck = async (): Promise<boolean> => {
    const hasChanged = await check();
    if (trouble && !hasChanged) throw trouble;
    return hasChanged;
  };
  return { check: lastCheck, close: () => watcher.close() };
}
