import { realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { ifPresent, isWithin } from '../common/files.ts';
import { orNothing } from '../common/system-errors.ts';
import { Flag } from '../journal/ledger.ts';
import { LIFE } from '../products/lives.ts';
import type { Output } from '../products/ownership.ts';
import type { Instance } from './graph.ts';
import { mostReplicas } from './stages.ts';
import type { Workflow } from './workflow.ts';

export interface Maker {
  readonly instance: Instance;
  readonly output: Output;
}

/**
 * The instance whose product is or holds each path, among those that have run. The journal has a digest of each product's
 * path, so only the paths that match one are worked out.
 */
export function makersOf({ graph, resolver, outputs }: Workflow, paths: readonly string[]): Map<string, Maker> {
  const sites = new Set<number>();
  for (const path of paths) for (let at = path; at !== '/'; at = dirname(at)) sites.add(resolver.siteOf(at));
  const byPath = new Map<string, Maker>();
  for (const stage of paths.length > 0 ? graph.stages : []) {
    const width = mostReplicas(stage);
    for (const [product, { name, life }] of stage.products.entries()) {
      for (let replica = 0; replica < width && !LIFE[life].isOnHost; replica++) {
        const rows = stage.rows(replica);
        const recorded = rows.site(name);
        for (const unit of graph.known(stage.of)) {
          const site = recorded.get(unit);
          if (site === 0 ? !rows.has(unit, Flag.known) : !sites.has(site)) continue;
          const instance = graph.instance(graph.unitTask(stage, unit), replica);
          const output = outputs.product(instance, product);
          const rival = byPath.get(output.path)?.instance.cell('successAt') ?? -1;
          if (instance.cell('successAt') > rival) byPath.set(output.path, { instance, output });
        }
      }
    }
  }
  const makerOf = (path: string): Maker | undefined =>
    byPath.get(path) ?? (path === '/' ? undefined : makerOf(dirname(path)));
  return new Map(paths.flatMap((path) => [makerOf(path) ?? []].flat().map((maker) => [path, maker])));
}

/** The path as the recipe would spell it, where it reaches the workspace through other links. */
export function inWorkspace({ recipe: { workspaceDir } }: Workflow, path: string): string {
  if (isWithin(path, workspaceDir)) return path;
  const [real, workspace] = [realFolderOf(path), ifPresent(workspaceDir, () => realpathSync(workspaceDir))];
  return workspace && isWithin(real, workspace) ? workspaceDir + real.slice(workspace.length) : path;
}

/** With the links above it resolved, as far as they exist. */
export function realFolderOf(path: string): string {
  const folder = dirname(path);
  if (folder === path) return path;
  return join(orNothing(() => realpathSync(folder)) ?? realFolderOf(folder), basename(path));
}
