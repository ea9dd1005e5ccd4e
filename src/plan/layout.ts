import { realpathSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { forEachConcurrently, range } from '../common/collections.ts';
import { ifPresent, isWithin, statIfPresent } from '../common/files.ts';
import type { History } from '../journal/history.ts';
import type { Facts } from '../journal/outline.ts';
import { Ownership } from '../products/ownership.ts';
import { createScopes, placeholderNodes } from '../recipe/scopes.ts';
import type { Diagnostic, Recipe, Scopes, Surroundings, Task, Text } from '../recipe/types.ts';
import { Graph, type UnitTask } from './graph.ts';
import { Identities } from './identities.ts';
import { Contents, isPerUnit } from './inputs.ts';
import { Inspector } from './inspector.ts';
import { Lists } from './lists.ts';
import { FileSets } from './named-files.ts';
import { namesIn } from './named-inputs.ts';
import { outlineOf, type TaskFindings } from './outline.ts';
import { Outputs } from './outputs.ts';
import { PathGuard } from './path-guard.ts';
import { Places } from './places.ts';
import { reachedOf } from './read-facts.ts';
import { type Reading, readingOf } from './reading.ts';
import { Requirements } from './requirements.ts';
import { replicaCount } from './stages.ts';
import { holdsOutput, MarkedScopes } from './untracked.ts';
import { Versions } from './versions.ts';

/** A recipe laid over a journal: the graph, where things are, and the means to compare both with the disk. */
export class Layout {
  readonly graph: Graph;
  readonly identities: Identities;
  /** With artifacts at their sources and placeholder nodes. */
  readonly places: Places;
  readonly outputs: Outputs;
  readonly ownership: Ownership;
  readonly inspector: Inspector;
  readonly versions: Versions;
  readonly requirements: Requirements;
  readonly lists: Lists;
  readonly guard: PathGuard;
  readonly fileSets: FileSets;
  /** The files of the lists that the user keeps. */
  readonly rootLists: string[];

  static async of(recipe: Recipe, history: History, runDir: string): Promise<Layout> {
    const scopes = createScopes(recipe, plannedSurroundings(runDir));
    const contents = new Contents(history);
    const findings = new Map<Task, TaskFindings & SharedInputs & ArtifactInputs>();
    const marked = new MarkedScopes(recipe, runDir);
    for (const task of recipe.tasks) {
      const reading = readingOf(recipe, task, scopes);
      findings.set(task, {
        reading,
        reached: reachedOf(recipe, task, reading, scopes, marked),
        ...(await artifactsOf(recipe, reading, { scopes, runDir }, contents)),
        ...(await sharedInputsOf(recipe, task, scopes, contents)),
      });
    }
    return new Layout(recipe, history, findings, contents, scopes, runDir);
  }

  private constructor(
    readonly recipe: Recipe,
    readonly history: History,
    readonly findings: ReadonlyMap<Task, TaskFindings & SharedInputs & ArtifactInputs>,
    readonly contents: Contents,
    scopes: Scopes,
    runDir: string,
  ) {
    this.graph = new Graph(outlineOf(recipe, scopes, findings, history.state), history.state);
    this.fileSets = new FileSets(recipe, this.graph, history, contents, {
      dataFolders: recipe.artifacts.filter(({ trackLocation }) => trackLocation).map((one) => scopes.locate(one).path),
      isProduct: (path) => this.guard.isProduct(path),
    });
    this.identities = new Identities(this.graph);
    this.places = new Places(recipe, this.graph, scopes, runDir);
    this.requirements = new Requirements(this.places, this.identities, history);
    this.lists = new Lists(this.places, history);
    this.rootLists = this.graph.whole.children.flatMap((kind) => {
      const { source } = this.places.declarationOf(kind);
      return 'file' in source && !kind.lister ? [this.places.listPath(kind, 0, source.file)] : [];
    });
    const inputs = [...findings.values()].flatMap(({ paths }) => paths);
    const files = recipe.campaign ? [...new Set([...recipe.files, ...this.rootLists, ...inputs])] : [];
    this.guard = new PathGuard(this.places, files);
    this.outputs = new Outputs(this.places, this.identities, this.guard, history);
    this.ownership = new Ownership(history);
    this.inspector = new Inspector(this.outputs, this.ownership);
    this.versions = new Versions(this.identities, history);
  }

  /** Journals the digests of a node's own inputs if they have changed, and gives the paths that are missing. */
  async readInputs(unitTask: UnitTask, places = this.places): Promise<{ changed: boolean; missing: string[] }> {
    const { graph, contents } = this;
    const stage = graph.stageOf(unitTask);
    const known = stage.ledger.inputs.get(graph.unitOf(unitTask));
    const digests: Record<string, string> = {};
    const missing: string[] = [];
    for (const text of places.taskOf(stage).inputs.filter(isPerUnit)) {
      const paths = [
        ...new Set(range(replicaCount(stage)).flatMap((replica) => places.inputPath(text, unitTask, replica) ?? [])),
      ];
      const found = await Promise.all(paths.map((path) => contents.digestOf(path)));
      const label = `input ${text.source}`;
      missing.push(...paths.filter((_, index) => found[index] === undefined));
      digests[label] = found
        .map((digest, index) => digest ?? contents.lastDigestOf(paths[index]!) ?? 'missing')
        .join(' ');
    }
    const changed = known ? JSON.stringify(known) !== JSON.stringify(digests) : missing.length === 0;
    if (changed) this.history.record({ t: 'inputs', ...graph.keyOf(unitTask), digests });
    return { changed, missing };
  }

  /** Inputs of work that has never run are left until it does, unless `all`. Says whether any had changed. */
  async observeInputs(all = false): Promise<boolean> {
    const { graph } = this;
    let changed = false;
    for (const stage of graph.stages.filter(({ unitInputs }) => unitInputs)) {
      const unitTasks = graph
        .unitTasksOf(stage)
        .filter((unitTask) => all || stage.ledger.inputs.has(graph.unitOf(unitTask)));
      await forEachConcurrently(unitTasks, async (unitTask) => {
        if ((await this.readInputs(unitTask)).changed) changed = true;
      });
    }
    return changed;
  }

  /** Whether the shared inputs still hold what the plan saw. */
  async isUnchanged(): Promise<boolean> {
    const contents = new Contents(this.history);
    for (const [task, planned] of this.findings) {
      const now = await sharedInputsOf(this.recipe, task, this.places.scopes, contents);
      const { artifacts } = await artifactsOf(this.recipe, planned.reading, this.places, contents);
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
  reading: Reading,
  { scopes, runDir }: Pick<Places, 'scopes' | 'runDir'>,
  contents: Contents,
): Promise<ArtifactInputs> {
  const found = { artifacts: {} as Record<string, string>, artifactFiles: [] as string[] };
  for (const artifact of recipe.campaign ? reading.artifacts : []) {
    const { name, freeze, tracked } = artifact;
    const { scheme, path } = scopes.locate(artifact);
    if (artifact.trackLocation) found.artifacts[`the location of artifact ${name}`] = locationOf(path, recipe);
    if (!tracked || (freeze ? holdsOutput(path, recipe, runDir) : !/^(fs|https?)$/.test(scheme))) continue;
    const digest = (await contents.digestOf(path, freeze)) ?? contents.lastDigestOf(path, freeze);
    if (digest === undefined) continue;
    found.artifacts[`the content of artifact ${name}`] = digest;
    if (!freeze) found.artifactFiles.push(path);
  }
  return found;
}

/** Where a path leads once links are followed. A workspace may be moved whole, so paths inside it count from there. */
function locationOf(path: string, { workspaceDir }: Recipe): string {
  const real = (of: string): string => ifPresent(of, () => realpathSync(of)) ?? of;
  const [target, workspace] = [real(path), real(workspaceDir)];
  return isWithin(target, workspace) ? relative(workspace, target) : target;
}

export function plannedSurroundings(runDir: string): Surroundings {
  return { runDir, nodesOf: placeholderNodes, frozenPath: () => undefined };
}

async function sharedInputsOf(recipe: Recipe, task: Task, scopes: Scopes, contents: Contents): Promise<SharedInputs> {
  const found = {
    contents: {} as Record<string, string>,
    paths: [] as string[],
    implied: [] as string[],
    missing: [] as Diagnostic[],
  };
  const note = (label: string, text: string): void => {
    found.contents[label] = `${found.contents[label] ?? ''} ${text}`.trim();
  };
  const take = async (label: string, what: string, path: string, at: Diagnostic['at']): Promise<void> => {
    const digest = await contents.digestOf(path);
    if (digest === undefined) found.missing.push({ message: `the ${what} ${path} does not exist`, at });
    note(label, digest ?? contents.lastDigestOf(path) ?? 'missing');
    found.paths.push(path);
  };
  for (const text of task.inputs.filter((input) => !isPerUnit(input))) {
    for (const rendered of renderings(text, task, scopes)) {
      const path = resolve(recipe.workspaceDir, rendered);
      await take(`input ${text.source}`, 'input', path, text.at);
      for (const name of task.followInputs ? await namesIn(path, task.followInputs) : []) {
        found.implied.push(join(dirname(path), name));
        note(`input ${name}`, (await contents.digestOf(join(dirname(path), name))) ?? 'missing');
      }
    }
  }
  const isLocal = (image: string): boolean =>
    task.operator.type === 'apptainer' ? !image.includes('://') : /^[^-].*\.sqsh$/.test(image);
  for (const text of task.operator.image) {
    const files = recipe.campaign && !isPerUnit(text) ? [...renderings(text, task, scopes)].filter(isLocal) : [];
    if (files.length === 0) note('image', isPerUnit(text) ? text.source : text.render(scopes.of(task)));
    for (const image of files) {
      const path = resolve(recipe.workspaceDir, image);
      // An unpacked image holds too many files to read on every run, so its place stands for it.
      if ((await statIfPresent(path))?.isDirectory())
        note('image', isWithin(path, recipe.workspaceDir) ? relative(recipe.workspaceDir, path) : image);
      else {
        await take('image', 'container image', path, text.at);
        found.implied.push(path);
      }
    }
  }
  return found;
}

/** A text that reads a swept variable names something else for each replica. */
function renderings(text: Text, task: Task, scopes: Scopes): Set<string> {
  const { replicas } = task;
  const isSwept = !text.constant && replicas && replicas.sweep(0).size > 0;
  const sweeps = isSwept ? replicas.suffixes.map((_, replica) => replicas.sweep(replica)) : [undefined];
  return new Set(sweeps.map((sweep) => text.render(scopes.of(task, sweep))));
}
