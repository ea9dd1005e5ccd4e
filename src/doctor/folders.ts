import { existsSync, mkdtempSync, rmdirSync, statfsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { traitsOf } from '../backends/index.ts';
import { messageOf } from '../common/errors.ts';
import { type Observation, ok, problem, warning } from '../common/observations.ts';
import { formatSize } from '../common/quantities.ts';
import { History } from '../journal/history.ts';
import { observe } from '../plan/plan.ts';
import { Workflow } from '../plan/workflow.ts';
import type { Recipe } from '../recipe/types.ts';
import type { Check } from './types.ts';

/** By statfs(2)'s magic number. A disk may be exported to the nodes from here; memory hardly is. */
const IN_MEMORY = new Map([
  [0x01021994, 'tmpfs'],
  [0x858458f6, 'ramfs'],
]);
const ON_DISK = new Map([
  [0xef53, 'ext4'],
  [0x58465342, 'xfs'],
  [0x9123683e, 'btrfs'],
  [0x2fc12fc1, 'zfs'],
  [0x794c7630, 'overlay'],
]);

export const checkFolders: Check = async function* ({ recipe, stateDir }) {
  const isShared = recipe?.tasks.some(({ backend }) => traitsOf(backend).batch) === true;
  yield judgeFolder('The workspace', recipe?.workspaceDir ?? process.cwd(), isShared);
  if (recipe && !recipe.settings.stateDir) yield judgeFolder('The output folder', recipe.outputDir, isShared);
  else if (stateDir) yield judgeFolder('The state', stateDir, isShared);
  if (!recipe?.settings.usesUnitDirs || !stateDir) return;

  const dirs = await unitDirs(recipe, stateDir);
  for (const [kind, dir] of dirs) yield judgeFolder(`The folder of the first ${kind} unit`, dir, isShared);
  const { diskBudget } = recipe.settings;
  if (diskBudget === undefined) return;
  const folders = dirs.size > 0 ? [...dirs.values()] : [recipe.workspaceDir];
  const free = Math.min(...folders.map((dir) => statfsSync(nearest(dir))).map(({ bavail, bsize }) => bavail * bsize));
  const message = `${formatSize(free)} is free for a disk_budget of ${formatSize(diskBudget)}. Quotas are not counted.`;
  // A campaign that has begun already holds a part of its budget.
  const short = new History(stateDir).exists ? warning : problem;
  yield free >= diskBudget ? ok(message) : short(message, 'Lower disk_budget, free some space, or move the units.');
};

/** That of the first unit of each kind that has one. */
async function unitDirs(recipe: Recipe, stateDir: string): Promise<Map<string, string>> {
  const workflow = await Workflow.of(recipe, new History(stateDir), stateDir);
  await observe(workflow);
  const { graph, resolver } = workflow;
  const dirs = new Map<string, string>();
  for (const kind of graph.kinds.slice(1)) {
    const [first] = graph.active(kind);
    if (first !== undefined) dirs.set(kind.name, resolver.unitDir(kind, first));
  }
  return dirs;
}

function nearest(path: string): string {
  return existsSync(path) ? path : nearest(dirname(path));
}

function judgeFolder(what: string, path: string, isShared: boolean): Observation {
  const existing = nearest(path);
  try {
    // Only a real write meets a quota, or a server that squashes root.
    rmdirSync(mkdtempSync(join(existing, '.spflow-doctor-')));
  } catch (error) {
    return problem(`${what}, ${path}, cannot be written: ${messageOf(error)}`, 'Mend its permissions, or use another.');
  }
  const { type } = statfsSync(existing);
  const local = isShared ? (IN_MEMORY.get(type) ?? ON_DISK.get(type)) : undefined;
  if (!local) return ok(`${what}, ${path}, is writable.`);
  return (IN_MEMORY.has(type) ? problem : warning)(
    `${what}, ${path}, is on this machine's own ${local}, and the nodes must see it.`,
    'Unless it is exported to them at this path, move it to a shared filesystem.',
  );
}
