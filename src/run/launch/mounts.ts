import { realpathSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { ifPresent, isWithin } from '../../common/files.ts';
import type { Instance, UnitTask } from '../../plan/graph.ts';
import type { Places } from '../../plan/places.ts';

/** More folders than this are replaced by those above them, so that a gather over thousands of units needs few. */
const MOST_FOLDERS = 24;

/** What a container must see under the same path. `artifacts` are their paths as the task is given them. */
export function mountsOf(places: Places, instance: Instance, artifacts: readonly string[]): string[] {
  const { unitTask, stage, unit: own } = instance;
  const { recipe, graph } = places;
  const shared = artifacts.filter(
    (path) => path.startsWith('/') && !path.endsWith('.sqsh') && isFolder(path) !== undefined,
  );
  const dir = places.dirOf(instance);
  if (!recipe.settings.usesUnitDirs)
    return [...new Set([...shared.map(folderAt), recipe.workspaceDir, recipe.outputDir, places.runDir, dir])];

  const paths = new Set([dir]);
  const addFoldersOf = (other: UnitTask): void => {
    paths.add(places.dirOf(graph.instance(other)));
    for (const [product, { life }] of graph.stageOf(other).products.entries()) {
      if (life !== 'local') paths.add(dirname(places.productPath(graph.instance(other), product)));
    }
  };
  addFoldersOf(unitTask);
  graph.forEachDependency(unitTask, addFoldersOf);
  for (const kind of Object.keys(stage.unitSets).flatMap((name) => graph.kindNamed(name) ?? [])) {
    for (const unit of graph.related(stage.of, own, kind)) paths.add(places.unitDir(kind, unit));
  }
  const inputs = places.taskOf(stage).inputs.flatMap((text) => places.inputPath(text, instance) ?? []);
  const all = [
    ...fewerThan(MOST_FOLDERS, paths),
    ...shared,
    ...inputs,
    ...recipe.files,
    recipe.workspaceDir,
    places.runDir,
  ];
  // A link inside a mounted folder leads nowhere unless its target is mounted as well.
  const folders = [
    ...new Set(all.flatMap((path) => [folderAt(path), folderAt(ifPresent(path, () => realpathSync(path)) ?? path)])),
  ];
  const real = [...new Set([...folders, ...folders.map((folder) => realpathSync(folder))])].filter(
    (folder) => folder !== '/',
  );
  const outermost = real.filter((folder) => !real.some((other) => other !== folder && isWithin(folder, other)));
  return stage.group ? [...outermost, places.groupDir(unitTask)] : outermost;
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
