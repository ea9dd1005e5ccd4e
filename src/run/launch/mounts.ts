import { realpathSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { ifPresent, isWithin } from '../../common/files.ts';
import type { Instance, UnitTask } from '../../plan/graph.ts';
import type { Resolver } from '../../plan/resolver.ts';
import { LIFE } from '../../products/lives.ts';

/** More folders than this are replaced by those above them, so that a gather over thousands of units needs few. */
const MOST_FOLDERS = 24;

/** What a container must see under the same path. `artifacts` are their paths as the task is given them. */
export function mountsOf(resolver: Resolver, instance: Instance, artifacts: readonly string[]): string[] {
  const { unitTask, stage, unit: own } = instance;
  const { recipe, graph } = resolver;
  const shared = artifacts.filter(
    (path) => path.startsWith('/') && !path.endsWith('.sqsh') && isFolder(path) !== undefined,
  );
  const dir = resolver.dirOf(instance);
  if (!recipe.settings.usesUnitDirs)
    return [...new Set([...shared.map(folderAt), recipe.workspaceDir, recipe.outputDir, resolver.runDir, dir])];

  const paths = new Set([dir]);
  const addFoldersOf = (other: UnitTask): void => {
    paths.add(resolver.dirOf(graph.instance(other)));
    for (const [product, { life }] of graph.stageOf(other).products.entries()) {
      if (!LIFE[life].isOnHost) paths.add(dirname(resolver.productPath(graph.instance(other), product)));
    }
  };
  addFoldersOf(unitTask);
  graph.forEachDependency(unitTask, addFoldersOf);
  for (const kind of Object.keys(stage.unitSets).flatMap((name) => graph.kindNamed(name) ?? [])) {
    for (const unit of graph.related(stage.of, own, kind)) paths.add(resolver.unitDir(kind, unit));
  }
  const inputs = resolver.taskOf(stage).inputs.flatMap((text) => resolver.inputPaths(text, instance));
  const all = [
    ...fewerThan(MOST_FOLDERS, paths),
    ...shared,
    ...inputs,
    ...recipe.files,
    recipe.workspaceDir,
    resolver.runDir,
  ];
  // A link inside a mounted folder leads nowhere unless its target is mounted as well.
  const folders = [
    ...new Set(all.flatMap((path) => [folderAt(path), folderAt(ifPresent(path, () => realpathSync(path)) ?? path)])),
  ];
  const real = [...new Set([...folders, ...folders.map((folder) => realpathSync(folder))])].filter(
    (folder) => folder !== '/',
  );
  const outermost = real.filter((folder) => !real.some((other) => other !== folder && isWithin(folder, other)));
  return stage.group ? [...outermost, resolver.groupDir(unitTask)] : outermost;
}

function isFolder(path: string): boolean | undefined {
  return ifPresent(path, () => statSync(path))?.isDirectory();
}

/** The nearest folder that exists. */
function folderAt(path: string): string {
  return isFolder(path) ? path : folderAt(dirname(path));
}

function fewerThan(most: number, folders: ReadonlySet<string>): ReadonlySet<string> {
  if (folders.size <= most) return folders;
  const depthOf = (folder: string): number => folder.split('/').length;
  const deepest = [...folders].reduce((depth, folder) => Math.max(depth, depthOf(folder)), 0);
  return fewerThan(
    most,
    new Set([...folders].map((folder) => (depthOf(folder) === deepest ? dirname(folder) : folder))),
  );
}
