import { realpathSync, type Stats } from 'node:fs';
import { dirname } from 'node:path';
import { ifKnown } from '../../common/errors.ts';
import { isWithin } from '../../common/files.ts';
import { orNothing } from '../../common/system-errors.ts';
import { lazyMapping, type Mapping, overlay, toText } from '../../expression/index.ts';
import type { Instance } from '../../plan/graph.ts';
import { isGlob, matchesOf, PRESENCE, presenceOf, statOfWord } from '../../plan/new-files.ts';
import { ScriptWords, UNCOUNTED } from '../../plan/script-words.ts';
import { MarkedScopes } from '../../plan/untracked.ts';
import type { Workflow } from '../../plan/workflow.ts';
import type { Artifact, Text } from '../../recipe/types.ts';

const LAUNCH_CONTEXTS = new Set([
  'unit',
  'units',
  'replica',
  'products',
  'group',
  'inputs',
  'results',
  'task',
  'backends',
]);

export interface NamedFile {
  readonly label: string;
  /** Where the attempt finds it, which may be in a frozen copy. */
  readonly path: string;
  readonly stats: Stats;
  readonly isFrozen: boolean;
  /** Its place in the script suggests that it is written. */
  readonly isOutput: boolean;
}

export interface NamedFiles {
  readonly files: NamedFile[];
  /** The members of its set that stand for globs and absent files. */
  readonly presences: Record<string, string>;
  /** Paths that the shell itself writes to. */
  readonly written: string[];
  readonly changesModes: boolean;
}

/** Finds the files of the user's that an instance's script, setup, environment and operator name. */
export class NameFinder {
  private readonly marked: MarkedScopes;
  private readonly sources: [copy: string, source: string][];
  private readonly products = new Map<string, boolean>();

  constructor(
    private readonly workflow: Workflow,
    frozen: ReadonlyMap<Artifact, string>,
    /** The first call works out every path of the campaign, which a look at one instance can do without. */
    private readonly isProduct = (path: string): boolean => workflow.guard.isProduct(path),
  ) {
    const { recipe, resolver } = workflow;
    this.marked = new MarkedScopes(recipe, resolver.runDir, frozen);
    this.sources = [...frozen].map(([artifact, copy]) => [copy, resolver.scopes.locate(artifact).path]);
  }

  /** `scope` is the one that it is launched with. `counted` are paths that identity already holds. */
  async namesOf(instance: Instance, scope: Mapping, counted: readonly string[]): Promise<NamedFiles> {
    const { fileSets, resolver, recipe } = this.workflow;
    const { uses, changesModes } = this.wordsOf(instance, scope);
    const written = [...uses].flatMap(([path, use]) => (use === 'written' ? path : []));
    const declared = new Set(counted);
    const files = new Map<string, NamedFile>();
    const presences: Record<string, string> = {};
    const ownDir = resolver.taskOf(instance.stage).forEach && resolver.dirOf(instance);
    for (const [pattern, use] of uses) {
      const [copy, source] = this.sources.find(([folder]) => isWithin(pattern, folder)) ?? [];
      const origin = (path: string): string => (copy ? source + path.slice(copy.length) : path);
      const isOurs = !copy && isWithin(pattern, recipe.settings.stateDir ? resolver.runDir : recipe.outputDir);
      if (use === 'written' || isOurs || !fileSets.labelOf(origin(pattern))) continue;
      const present: string[] = [];
      let [isThere, isCounted] = [false, false];
      for (const path of await matchesOf(pattern)) {
        const found = await statOfWord(path);
        isThere ||= path === pattern && found !== undefined;
        if (found?.isFile() && !this.isMade(instance, path)) present.push(path);
        const stats = uses.get(path) === 'written' ? undefined : found;
        const label = stats?.isFile() && fileSets.labelOf(origin(path));
        if (!stats || !label || isUnder(origin(path), declared) || this.isMade(instance, path)) continue;
        files.set(label, { label, path, stats, isFrozen: copy !== undefined, isOutput: use === 'output' });
        isCounted = true;
      }
      // Any word of a script may be a file in its unit's folder, and looking for those would cost a plan much for each instance.
      const isWatched = ownDir && isWithin(pattern, ownDir) ? isCounted && isGlob(pattern) : use === 'read';
      if (
        recipe.settings.tracksFiles &&
        isWatched &&
        !isThere &&
        !isUnder(origin(pattern), declared) &&
        !this.isMade(instance, pattern)
      )
        presences[PRESENCE + fileSets.labelOf(origin(pattern))] = presenceOf(present);
    }
    return { files: [...files.values()], presences, written, changesModes };
  }

  private wordsOf(instance: Instance, launch: Mapping): ScriptWords {
    const { replica, stage } = instance;
    const { resolver, recipe } = this.workflow;
    const task = resolver.taskOf(stage);
    const marked = this.marked.of(task, task.replicas?.sweep(replica));
    const scope = overlay(
      lazyMapping(
        () => [],
        (key) => (LAUNCH_CONTEXTS.has(key) ? launch.get(key) : undefined),
      ),
      marked,
    );
    const render = (text: Text): string =>
      ifKnown(() => text.render(scope)) ?? ifKnown(() => text.render(launch)) ?? UNCOUNTED;
    const env = new Map([...task.env].map(([name, text]) => [name, render(text)]));
    const dir = resolver.dirOf(instance);
    const given = (name: string): string | undefined => {
      if (env.has(name)) return env.get(name);
      if (name === 'SFLOW_WORKSPACE_DIR') return recipe.workspaceDir;
      if (name === 'SFLOW_TASK_OUTPUT_DIR') return dir;
      const valueIn = (from: Mapping) =>
        (from.get('variables') as Mapping).get(name) ??
        ((from.get('artifacts') as Mapping).get(name) as Mapping | undefined)?.get('path');
      const value = ifKnown(() => valueIn(marked)) ?? valueIn(launch);
      return value === undefined ? undefined : toText(value);
    };
    const words = new ScriptWords(recipe.settings.usesUnitDirs ? dir : process.cwd(), given, process.env);
    for (const value of env.values()) words.value(value);
    for (const [key, texts] of task.operator.effects) {
      for (const text of texts) key === 'python_exec' ? words.program(render(text)) : words.value(render(text));
    }
    words.shell(task.setup.map(render).join('\n'));
    const script = task.script.map(render).join('\n');
    if (task.operator.type === 'python') words.python(script);
    else words.shell(script);
    return words;
  }

  /** A product, a link to one, or a log or a list that spflow keeps. */
  private isMade(instance: Instance, path: string): boolean {
    const { resolver, recipe } = this.workflow;
    if (!recipe.settings.usesUnitDirs) return false;
    if (path.endsWith('.log') && dirname(path) === dirname(resolver.logOf(instance))) return true;
    if (this.products.size > 1000) this.products.clear();
    if (!this.products.has(path)) this.products.set(path, this.isProduct(path) || this.isProduct(realPathOf(path)));
    return this.products.get(path) === true || resolver.sideFilesOf(instance).includes(path);
  }
}

function isUnder(path: string, folders: ReadonlySet<string>): boolean {
  return folders.size > 0 && path !== '/' && (folders.has(path) || isUnder(dirname(path), folders));
}

function realPathOf(path: string): string {
  return orNothing(() => realpathSync.native(path)) ?? path;
}
