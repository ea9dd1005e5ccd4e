import { readdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { forEachConcurrently, getOrCreate } from '../common/collections.ts';
import { isWithin } from '../common/files.ts';
import { Flag } from '../journal/ledger.ts';
import { moved } from '../journal/moves.ts';
import { WHOLE } from '../journal/outline.ts';
import type { EndRecord, StartRecord } from '../journal/records.ts';
import { renamesIn } from '../plan/renames.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { Output } from '../products/ownership.ts';

/** The most entries that are looked at in a unit's folder, and in the workspace. */
const MOST_ENTRIES = { unit: 5000, workspace: 100_000 };

type Sought = Omit<Output, 'path'> & { readonly start: StartRecord | undefined };

/**
 * The products of tasks that have left the recipe. Their paths went with them, and the journal has only a digest of each.
 * So they are looked for by that digest: in their unit's folder, and then in the workspace.
 */
export async function outputsOfDroppedTasks(workflow: Workflow): Promise<{ outputs: Output[]; unfound: number }> {
  const { history, recipe, resolver } = workflow;
  const outputs: Output[] = [];
  const byFolder = new Map<string, Sought[]>();
  for (const sought of soughtIn(workflow)) {
    const { start, site, key } = sought;
    const finals = start?.finals?.map(({ path }) => history.state.moves.reduce(moved, path));
    const path = finals?.find((final) => resolver.siteOf(final) === site);
    const folder = start && key.kind !== WHOLE ? dirname(dirname(start.log)) : recipe.workspaceDir;
    if (path) outputs.push({ ...sought, life: 'final', path });
    else getOrCreate(byFolder, folder, () => []).push(sought);
  }
  const rest = byFolder.get(recipe.workspaceDir) ?? [];
  byFolder.delete(recipe.workspaceDir);
  await forEachConcurrently([...byFolder], async ([folder, sought]) => {
    for (const one of await search(workflow, folder, sought, MOST_ENTRIES.unit, outputs)) rest.push(one);
  });
  // Among so many paths a digest may match by chance, and only a stamp can then tell.
  const stamped = rest.filter(({ rows, name, unit }) => rows.stampAt(name).get(unit) !== 0);
  const unfound = await search(workflow, recipe.workspaceDir, stamped, MOST_ENTRIES.workspace, outputs);
  return { outputs, unfound: unfound.length + rest.length - stamped.length };
}

function* soughtIn({ graph, history }: Workflow): Generator<Sought> {
  const renamed = renamesIn({ graph, history });
  for (const { task, kind, ledger } of history.state.tasks()) {
    if (graph.stageNamed(task)?.kind === kind || renamed.some((one) => one.from === task && one.kind === kind))
      continue;
    const units = history.state.unitsOf(kind);
    for (const [suffix, rows] of ledger.rows) {
      for (const unit of rows.flags.used.keys()) {
        const names = rows.has(unit, Flag.known) ? rows.productNames() : [];
        for (const name of names.filter((one) => rows.site(one).get(unit) !== 0 && rows.gone(one).get(unit) === 0)) {
          // It made nothing there, or what it made is persistent.
          if (history.recordAt<EndRecord>(rows.stampAt(name).get(unit))?.stamps?.[name] === null) continue;
          yield {
            key: { task, kind, unit: units.keyOf(unit), replica: suffix || undefined },
            rows,
            unit,
            name,
            life: 'plain',
            site: rows.site(name).get(unit),
            start: history.recordAt<StartRecord>(rows.startAt.get(unit)),
            checkpointOf: undefined,
            checkPath() {},
            readerAt: () => undefined,
          };
        }
      }
    }
  }
}

/** Level by level, until all are found. Adds them to `found`, and gives the others. */
async function search(
  { resolver }: Workflow,
  top: string,
  sought: readonly Sought[],
  most: number,
  found: Output[],
): Promise<Sought[]> {
  const bySite = new Map<number, Sought[]>();
  for (const one of sought) getOrCreate(bySite, one.site, () => []).push(one);
  const take = (path: string): boolean => {
    const site = resolver.siteOf(path);
    for (const one of bySite.get(site) ?? []) found.push({ ...one, path });
    return bySite.delete(site);
  };
  const folders = take(top) ? [] : [top];
  let seen = 0;
  for (const folder of folders) {
    if (bySite.size === 0 || seen > most) break;
    for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
      const path = join(folder, entry.name);
      seen++;
      if (!take(path) && entry.isDirectory() && entry.name !== '.git' && !isWithin(path, resolver.runDir))
        folders.push(path);
    }
  }
  return [...bySite.values()].flat();
}
