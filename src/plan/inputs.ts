import { realpathSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { forEachConcurrently, range } from '../common/collections.ts';
import { digestOf } from '../common/digest.ts';
import { ifPresent, isWithin, readIfPresent, relativeIfWithin, statIfPresent } from '../common/files.ts';
import { packageRoot } from '../common/package-root.ts';
import type { Mapping } from '../expression/index.ts';
import type { History } from '../journal/history.ts';
import type { Facts } from '../journal/outline.ts';
import { imagePathOf } from '../recipe/operators.ts';
import type { Scopes } from '../recipe/scopes.ts';
import type { Diagnostic, Recipe, Task, Text } from '../recipe/types.ts';
import { FileHasher } from './file-hasher.ts';
import type { UnitTask } from './graph.ts';
import { type InputEntry, inputEntriesOf, pathsIn, prepareGlobs } from './input-paths.ts';
import type { TaskInputs } from './outline.ts';
import { reachedOf } from './read-facts.ts';
import { isPerUnit, readingOf, type TaskReads } from './reading.ts';
import type { Resolver } from './resolver.ts';
import { replicaCount } from './stages.ts';
import { holdsOutput, MarkedScopes } from './untracked.ts';

/** A larger file is data, which names no others. */
const MOST_BYTES_FOLLOWED = 1 << 20;

export type InputsByTask = ReadonlyMap<Task, TaskInputs & SharedInputs & ArtifactInputs>;

/** What each task reads on all its units alike. */
export async function inputsByTask(
  recipe: Recipe,
  scopes: Scopes,
  runDir: string,
  hasher: FileHasher,
): Promise<InputsByTask> {
  const found = new Map<Task, TaskInputs & SharedInputs & ArtifactInputs>();
  const marked = new MarkedScopes(recipe, runDir);
  await prepareGlobs(recipe);
  for (const task of recipe.tasks) {
    const reading = readingOf(recipe, task, scopes);
    found.set(task, {
      reading,
      reached: reachedOf(recipe, task, reading, scopes, marked),
      ...(await artifactsOf(recipe, reading, { scopes, runDir }, hasher)),
      ...(await sharedInputsOf(recipe, task, scopes, hasher)),
    });
  }
  return found;
}

/** Holds the declared inputs against the disk. */
export class Inputs {
  constructor(
    private readonly resolver: Resolver,
    private readonly history: History,
    private readonly planned: InputsByTask,
    private readonly hasher: FileHasher,
  ) {}

  /** Journals the digests of a unit task's own inputs if they have changed, and gives the paths that are missing. */
  async read(unitTask: UnitTask, resolver = this.resolver): Promise<{ changed: boolean; missing: string[] }> {
    const { hasher } = this;
    const { graph } = resolver;
    const { stage, unit } = graph.instance(unitTask);
    const instances = range(replicaCount(stage)).map((replica) => graph.instance(unitTask, replica));
    const known = stage.ledger.inputs.get(unit);
    const digests: Record<string, string> = {};
    const missing: string[] = [];
    for (const text of resolver.taskOf(stage).inputs.filter(isPerUnit)) {
      const entries = distinct(instances.flatMap((instance) => resolver.inputEntries(text, instance)));
      const found = await Promise.all(entries.map((entry) => digestOfEntry(entry, hasher, resolver.recipe)));
      const paths = entries.map(({ path }) => path);
      missing.push(...paths.filter((_, index) => found[index] === undefined));
      digests[`input ${text.source}`] = paths
        .map((path, index) => found[index] ?? hasher.lastDigestOf(path) ?? 'missing')
        .join(' ');
    }
    const changed = known ? JSON.stringify(known) !== JSON.stringify(digests) : missing.length === 0;
    if (changed) this.history.record({ t: 'inputs', ...graph.keyOf(unitTask), digests });
    return { changed, missing };
  }

  /** Inputs of work that has never run are left until it does. Says whether any had changed. */
  async observe(): Promise<boolean> {
    const { graph } = this.resolver;
    let changed = false;
    for (const stage of graph.stages.filter(({ unitInputs }) => unitInputs)) {
      const unitTasks = graph.unitTasksOf(stage).filter((unitTask) => stage.ledger.inputs.has(graph.unitOf(unitTask)));
      await forEachConcurrently(unitTasks, async (unitTask) => {
        if ((await this.read(unitTask)).changed) changed = true;
      });
    }
    return changed;
  }

  /** Whether the shared inputs still hold what the plan saw. */
  async areUnchanged(): Promise<boolean> {
    const { recipe, scopes } = this.resolver;
    const hasher = new FileHasher(this.history);
    for (const [task, planned] of this.planned) {
      const now = await sharedInputsOf(recipe, task, scopes, hasher);
      const { artifacts } = await artifactsOf(recipe, planned.reading, this.resolver, hasher);
      if (JSON.stringify([now.contents, artifacts]) !== JSON.stringify([planned.contents, planned.artifacts]))
        return false;
    }
    return true;
  }
}

interface SharedInputs {
  readonly contents: Facts;
  readonly paths: readonly string[];
  /** What counts as an input without being listed as one: container images, and the files that inputs name. */
  readonly implied: readonly string[];
  readonly missing: readonly Diagnostic[];
}

interface ArtifactInputs {
  readonly artifacts: Facts;
  /** Those that tasks read in place. */
  readonly artifactFiles: readonly string[];
}

/** A plain recipe hands every artifact to every task, so there one counts only where a script names it. */
async function artifactsOf(
  recipe: Recipe,
  reading: TaskReads,
  { scopes, runDir }: Pick<Resolver, 'scopes' | 'runDir'>,
  hasher: FileHasher,
): Promise<ArtifactInputs> {
  const found = { artifacts: {} as Record<string, string>, artifactFiles: [] as string[] };
  for (const artifact of recipe.settings.tracksFiles ? reading.artifacts : []) {
    const { name, freeze, tracked } = artifact;
    const { scheme, path } = scopes.locate(artifact);
    if (artifact.trackLocation) found.artifacts[`the location of artifact ${name}`] = locationOf(path, recipe);
    if (!tracked || (freeze ? holdsOutput(path, recipe, runDir) : !/^(fs|https?)$/.test(scheme))) continue;
    const digest = (await hasher.digestOf(path, freeze)) ?? hasher.lastDigestOf(path, freeze);
    if (digest === undefined) continue;
    found.artifacts[`the content of artifact ${name}`] = digest;
    if (!freeze) found.artifactFiles.push(path);
  }
  return found;
}

/** Where a path leads once links are followed. A workspace may be moved whole, and so may spflow with its demos' data. */
function locationOf(path: string, { workspaceDir }: Recipe): string {
  const real = (of: string): string => ifPresent(of, () => realpathSync(of)) ?? of;
  const [target, workspace, bundled] = [real(path), real(workspaceDir), real(join(packageRoot, 'recipes'))];
  if (isWithin(target, workspace)) return relative(workspace, target);
  return isWithin(target, bundled) ? `spflow's ${relative(bundled, target)}` : target;
}

async function sharedInputsOf(recipe: Recipe, task: Task, scopes: Scopes, hasher: FileHasher): Promise<SharedInputs> {
  const found = {
    contents: {} as Record<string, string>,
    paths: [] as string[],
    implied: [] as string[],
    missing: [] as Diagnostic[],
  };
  const note = (label: string, text: string): void => {
    found.contents[label] = `${found.contents[label] ?? ''} ${text}`.trim();
  };
  const take = async (label: string, what: string, entry: InputEntry, at: Diagnostic['at']): Promise<void> => {
    const { path } = entry;
    const digest = await digestOfEntry(entry, hasher, recipe);
    if (digest === undefined) found.missing.push({ message: `the ${what} ${path} does not exist`, at });
    note(label, digest ?? hasher.lastDigestOf(path) ?? 'missing');
    for (const one of pathsIn([entry])) found.paths.push(one);
  };
  for (const text of task.inputs.filter((input) => !isPerUnit(input))) {
    for (const entry of distinct(scopesFor(text, task, scopes).flatMap((one) => inputEntriesOf(recipe, text, one)))) {
      await take(`input ${text.source}`, 'input', entry, text.at);
      for (const path of pathsIn([entry])) {
        for (const name of task.followInputs ? await namesIn(path, task.followInputs) : []) {
          found.implied.push(join(dirname(path), name));
          note(`input ${name}`, (await hasher.digestOf(join(dirname(path), name))) ?? 'missing');
        }
      }
    }
  }
  const localPath = (image: string): string | [] =>
    (task.operator.type === 'apptainer' ? imagePathOf(image) : /^[^-].*\.sqsh$/.exec(image)?.[0]) ?? [];
  for (const text of task.operator.image) {
    const files =
      recipe.settings.tracksFiles && !isPerUnit(text) ? [...renderings(text, task, scopes)].flatMap(localPath) : [];
    if (files.length === 0) note('image', isPerUnit(text) ? text.source : text.render(scopes.of(task)));
    for (const image of files) {
      const path = resolve(recipe.workspaceDir, image);
      // An unpacked image holds too many files to read on every run, so its place stands for it.
      if ((await statIfPresent(path))?.isDirectory())
        note('image', isWithin(path, recipe.workspaceDir) ? relative(recipe.workspaceDir, path) : image);
      else {
        await take('image', 'container image', { path }, text.at);
        found.implied.push(path);
      }
    }
  }
  return found;
}

/** A text that reads a swept variable names something else for each replica. */
function scopesFor(text: Text, task: Task, scopes: Scopes): Mapping[] {
  const { replicas } = task;
  const isSwept = !text.constant && replicas && replicas.sweep(0).size > 0;
  const sweeps = isSwept ? replicas.suffixes.map((_, replica) => replicas.sweep(replica)) : [undefined];
  return sweeps.map((sweep) => scopes.of(task, sweep));
}

function renderings(text: Text, task: Task, scopes: Scopes): Set<string> {
  return new Set(scopesFor(text, task, scopes).map((scope) => text.render(scope)));
}

function distinct(entries: readonly InputEntry[]): InputEntry[] {
  return [...new Map(entries.map((entry) => [entry.path, entry])).values()];
}

/** A glob counts by the names and contents of its files. It is remembered like a file, for when all are purged. */
async function digestOfEntry(
  { path, matches }: InputEntry,
  hasher: FileHasher,
  { workspaceDir }: Recipe,
): Promise<string | undefined> {
  if (!matches) return hasher.digestOf(path);
  const digests = new Map<string, string | undefined>();
  await forEachConcurrently(matches, async (match) => void digests.set(match, await hasher.digestOf(match)));

  const listing = JSON.stringify(matches.map((match) => [relativeIfWithin(match, workspaceDir), digests.get(match)]));
  return hasher.remember(path, '', digestOf(listing).toString(16));
}

/** For `follow_inputs`: what an input names, and what that names in turn, as paths from the input's folder. */
async function namesIn(input: string, pattern: RegExp): Promise<string[]> {
  const everywhere = new RegExp(pattern, `${pattern.flags}g`);
  const names = new Set<string>();
  const paths = new Set([input]);
  for (const path of paths) {
    const stats = await statIfPresent(path);
    const text = stats?.isFile() && stats.size <= MOST_BYTES_FOLLOWED ? await readIfPresent(path) : undefined;
    for (const [, name] of text?.toString().matchAll(everywhere) ?? []) {
      if (!name) continue;
      names.add(name);
      paths.add(join(dirname(input), name));
    }
  }
  return [...names];
}
