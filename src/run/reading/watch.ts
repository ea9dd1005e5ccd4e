import { resolve } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { forEachConcurrently, getOrCreate, range } from '../../common/collections.ts';
import { foldText } from '../../common/digest.ts';
import { ifKnown } from '../../common/errors.ts';
import { isWithin, relativeIfWithin } from '../../common/files.ts';
import { someOf } from '../../common/words.ts';
import type { Mapping } from '../../expression/index.ts';
import { Flag, type Rows } from '../../journal/ledger.ts';
import type { Facts } from '../../journal/outline.ts';
import { type EndRecord, instanceName, type Read, type StartRecord, type Verdict } from '../../journal/records.ts';
import type { FileState } from '../../plan/file-hasher.ts';
import type { Instance, UnitTask } from '../../plan/graph.ts';
import { ENV } from '../../plan/named-files.ts';
import { PRESENCE } from '../../plan/new-files.ts';
import { computedEnvNames, envDigest } from '../../plan/read-facts.ts';
import type { Resolver } from '../../plan/resolver.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { RecipeError } from '../../recipe/diagnostics.ts';
import type { Artifact } from '../../recipe/types.ts';
import { LaunchContext } from '../launch/context.ts';
import { type NamedFile, type NamedFiles, NameFinder } from './names.ts';

const LOG = /\.(log|out|err)$|[ /._-]logs?([/._-]|$)/i;
/** What people edit, so that a change is never put down to the task on suspicion alone. */
const SOURCE = /\.(py|sh|bash|r|jl|pl|rb|js|m|awk|sql|ipynb|ya?ml|toml|ini|cfg|conf|param)$/i;
/** In a set, in place of the digest of a file that one identity has read in two versions. */
const MIXED = 'two versions';
/** A file's times come from a coarser clock than the journal's. */
const SLACK_MS = 20;
const DECLARED = /^(input|artifact) (.*)$/s;

/** Sees to it that an attempt counts only under what it really read. */
export class InputWatch {
  private finder: NameFinder | undefined;
  private readonly told = new Set<string>();
  /** The digest that each file had when this run first looked. */
  private readonly first = new Map<string, string>();
  /** Digests of the paths that this run's scripts write to. */
  private readonly written = new Set<number>();
  /** Labels that have stayed as they were through a whole attempt, and those whose change time tasks keep moving. */
  private readonly unchanged = new Set<string>();
  private readonly touchedByTasks = new Set<string>();
  /** By instance and label, how many attempts in a row have seen it change. */
  private readonly streaks = new Map<string, number>();
  private readonly folders = new Map<string, { ready: Promise<unknown>; next?: Promise<FileState | undefined> }>();
  private readonly began = Date.now();

  constructor(
    private readonly workflow: Workflow,
    private readonly notice: (message: string) => void,
    /** The copies of frozen artifacts. */
    private readonly frozen: ReadonlyMap<Artifact, string> = new Map(),
  ) {}

  /**
   * What an attempt's start record holds of the files that it is about to read. Nothing when an input is no longer
   * what its identity says, so that it must not start.
   */
  async before(instance: Instance, resolver: Resolver, scope: Mapping): Promise<Read | undefined> {
    const { hasher, fileSets, recipe } = this.workflow;
    const stamps: Record<string, string> = {};
    const declared = this.declaredOf(instance, resolver);
    const names = await this.namesOf(instance, scope, declared);
    const stamp = (label: string, sight: FileState): void => {
      const parts = names.changesModes || this.touchedByTasks.has(label) ? sight.stamp.slice(0, 1) : sight.stamp;
      stamps[label] = parts.map(short).join('.');
    };
    for (const [path, isExact] of recipe.settings.tracksFiles ? declared : []) {
      const label = `${isExact ? 'input' : 'artifact'} ${this.shown(path)}`;
      const sight = await this.look(path, isExact);
      if (!sight) continue;
      this.first.set(path, sight.digest);
      if (sight.digest !== ((await hasher.digestOf(path, isExact)) ?? sight.digest)) {
        this.tell(label);
        return undefined;
      }
      stamp(label, sight);
    }

    const files = { ...this.columnsOf(instance), ...this.environmentOf(instance, scope), ...names.presences };
    const outputs: string[] = [];
    const lastRead = this.lastReadBy(instance);
    for (const file of names.files) {
      const known = hasher.lastDigestOf(file.path, false);
      const sight = await hasher.lookAtFile(file.path, file.stats, false);
      if (known !== undefined && known !== sight.digest && this.noteRestoreWrote(instance, file)) continue;
      files[file.label] = sight.digest;
      if (file.isFrozen) continue;
      stamp(file.label, sight);
      if (file.label in lastRead) this.unchanged.add(file.label);
      const isOutput = !recipe.settings.tracksFiles || this.mayBeOutput(instance, file);
      if (isOutput) outputs.push(file.label);
      else if (getOrCreate(this.first, file.path, () => sight.digest) !== sight.digest) this.tell(file.label);
    }
    return {
      set: fileSets.numberOf(instance.unitTask, this.withEarlier(instance, files)),
      stamps: Object.keys(stamps).length > 0 ? stamps : undefined,
      outputs: outputs.length > 0 ? outputs : undefined,
    };
  }

  /** Why an attempt that has ended well does not count, if something that it read has changed since its start. */
  async after(start: StartRecord): Promise<Verdict['failure']> {
    const { fileSets, history, recipe } = this.workflow;
    const { written } = history.state.named;
    const changed: string[] = [];
    if (start.read) await fileSets.noteNewFiles(start.read.set);
    for (const [label, was] of Object.entries(start.read?.stamps ?? {})) {
      const [, kind, shown = ''] = DECLARED.exec(label) ?? [];
      const path = fileSets.pathOf(label) ?? resolve(recipe.workspaceDir, shown);
      const sight = await this.look(path, kind === 'input');
      const key = `${instanceName(start)} ${label}`;
      const streak = this.streaks.get(key) ?? 0;
      const change = sight && changeOf(was, sight);
      if (change === 'times' && streak > 0) this.touchedByTasks.add(label);
      if (!change || (change === 'times' && (streak > 0 || !recipe.settings.tracksFiles))) {
        this.streaks.delete(key);
        if (!kind && sight) this.unchanged.add(label);
        if (sight && written.has(label) && !this.isWritten(label, path)) history.record({ t: 'written', label });
        continue;
      }
      const isPutBack = this.first.get(path) === sight.digest && streak === 1;
      const isSuspect = !SOURCE.test(path) && !isPutBack && streak > (this.unchanged.has(label) ? 1 : 0);
      if (!kind && (start.read?.outputs?.includes(label) || isSuspect || this.isWritten(label, path))) {
        if (isSuspect)
          this.notice(`${start.task} seems to write its ${label}. If edits to it must count, list it under "inputs".`);
        if (written.get(label) !== start.basis.definition)
          history.record({ t: 'written', label, by: start.basis.definition });
      } else {
        this.streaks.set(key, streak + 1);
        this.tell(label);
        changed.push(label);
      }
    }
    if (changed.length === 0) return undefined;
    return { cause: 'edited', message: `its ${someOf(changed)} changed while it ran` };
  }

  /** Whether finished work stands on something that has changed during the run, which is then told. */
  async hasMissedEdits(): Promise<boolean> {
    const { hasher, fileSets, graph, recipe, identities } = this.workflow;
    if (!recipe.settings.tracksFiles || !this.finder) return false;
    const includes = (path: string): boolean => this.first.has(path) || !this.isFrozen(path);
    const isFinished = (unitTask: UnitTask, rows: Rows): boolean =>
      identities.isCurrent(unitTask) &&
      range(identities.widthOf(unitTask)).some((one) => graph.stageOf(unitTask).rows(one) === rows);
    const labels = [
      ...(await hasher.changedPaths(includes)).map((path) => `input ${this.shown(path)}`),
      ...(await fileSets.changedFiles(isFinished, includes)),
    ];
    for (const label of labels) this.tell(label);
    return labels.length > 0;
  }

  /** Work that was adopted, or that an earlier release ran, is taken to have read its files as they are now. */
  async recordUnrecorded(): Promise<void> {
    const { hasher, fileSets, graph, history, resolver, identities } = this.workflow;
    const context = new LaunchContext(resolver, history, () => ({ hosts: [], gpus: [] }));
    const finder = new NameFinder(this.workflow, new Map());
    const found: [Instance, NamedFile[], Facts][] = [];
    for (const stage of graph.stages) {
      const lacks = (unit: number, replica: number): boolean =>
        stage.rows(replica).named.get(unit) === 0 &&
        stage.rows(replica).identity.get(unit) !== 0 &&
        !stage.rows(replica).has(unit, Flag.skipped);
      const suspects = [...stage.ledger.rows.values()].flatMap(({ named, identity }) =>
        graph.known(stage.of).filter((unit) => named.get(unit) === 0 && identity.get(unit) !== 0),
      );
      const instances = [...new Set(suspects)]
        .map((unit) => graph.unitTask(stage, unit))
        .flatMap((unitTask) =>
          range(resolver.widthOf(unitTask))
            .filter((replica) => lacks(graph.unitOf(unitTask), replica))
            .map((replica) => graph.instance(unitTask, replica)),
        )
        .filter(
          ({ unitTask, replica }) =>
            !graph.isActive(stage.of, graph.unitOf(unitTask)) || identities.isInstanceCurrent(unitTask, replica),
        );
      await forEachConcurrently(instances, async (instance) => {
        const scope = context.scopeOf(instance, { attempt: 1, cpus: 1 });
        const declared = ifKnown(() => this.declaredOf(instance, resolver)) ?? new Map();
        const names = await finder.namesOf(instance, scope, [...declared.keys()]).catch((error: unknown) => {
          if (error instanceof RecipeError) return undefined;
          throw error;
        });
        for (const path of names?.written ?? []) this.written.add(foldText(1, path));
        if (names) found.push([instance, names.files, { ...this.environmentOf(instance, scope), ...names.presences }]);
      });
    }
    await forEachConcurrently(found, async ([instance, named, others]) => {
      const files = { ...this.columnsOf(instance), ...others };
      for (const file of named.filter(({ label, path }) => !this.isWritten(label, path))) {
        if (this.wasWrittenDuring(instance, file, 'successStartAt', 'successAt')) continue;
        files[file.label] = (await hasher.lookAtFile(file.path, file.stats, false)).digest;
      }
      history.record({ t: 'named', ...instance.key, set: fileSets.numberOf(instance.unitTask, files) });
    });
  }

  /** The paths whose content its identity holds, and whether each is read whatever its size. */
  private declaredOf(instance: Instance, resolver: Resolver): Map<string, boolean> {
    const { stage } = instance;
    const task = resolver.taskOf(stage);
    const { artifactFiles = [], implied = [] } = this.workflow.findings.get(task) ?? {};
    const inputs = [
      ...task.inputs.flatMap((text) => resolver.inputPaths(text, instance)),
      ...implied.filter((path) => !this.isFrozen(path)),
    ];
    const exact = inputs.filter((path) => !isWithin(path, resolver.runDir));
    return new Map([
      ...artifactFiles.map((path) => [path, false] as const),
      ...exact.map((path) => [path, true] as const),
    ]);
  }

  private async namesOf(
    instance: Instance,
    scope: Mapping,
    declared: ReadonlyMap<string, boolean>,
  ): Promise<NamedFiles> {
    const { fileSets, history } = this.workflow;
    this.finder ??= new NameFinder(this.workflow, this.frozen);
    const names = await this.finder.namesOf(instance, scope, [...declared.keys()]);
    for (const path of names.written) {
      // Another task may have counted it.
      const label = history.state.files.has(path) && fileSets.labelOf(path);
      const by = instance.stage.definition;
      if (label && !this.hasWriter(label)) history.record({ t: 'written', label, by });
      this.written.add(foldText(1, path));
    }
    return { ...names, files: names.files.filter(({ label, path }) => !this.isWritten(label, path)) };
  }

  private columnsOf({ unitTask, stage }: Instance): Record<string, string> {
    const { fileSets, findings, resolver } = this.workflow;
    const columns = stage.of.parent ? findings.get(resolver.taskOf(stage))?.reached.columns : undefined;
    const others = (columns ?? []).filter((field) => !stage.unitFields.includes(field));
    return Object.fromEntries(others.map((field) => fileSets.columnOf(unitTask, field)));
  }

  /** What `env[unit.COLUMN]` and the like read. The task's definition has the names that all its instances share. */
  private environmentOf({ stage }: Instance, scope: Mapping): Facts {
    const { findings, resolver } = this.workflow;
    const found = findings.get(resolver.taskOf(stage));
    const names = computedEnvNames(found?.reading.texts ?? [], scope);
    const own = names.filter((name) => found?.reached.facts[ENV + name] === undefined);
    return Object.fromEntries(own.map((name) => [ENV + name, envDigest(name)]));
  }

  private isWritten(label: string, path: string): boolean {
    return this.written.has(foldText(1, path)) || this.hasWriter(label);
  }

  /** Once its writer has been edited, a file has to show again that it is written. */
  private hasWriter(label: string): boolean {
    const by = this.workflow.history.state.named.written.get(label);
    return by !== undefined && this.workflow.graph.stages.some(({ definition }) => definition === by);
  }

  /** Whether a change during the attempt is to be put down to the attempt itself. */
  private mayBeOutput(instance: Instance, file: NamedFile): boolean {
    const { label, path, stats, isOutput } = file;
    if (this.workflow.history.state.named.written.has(label)) return true;
    const last = this.wasWrittenDuring(instance, file, 'startAt', 'endAt');
    if (last && (!last.read?.stamps?.[label] || last.read.outputs?.includes(label))) return true;
    if (SOURCE.test(path)) return false;
    const isNew = stats.birthtimeMs > this.began && !this.first.has(path);
    return isOutput || LOG.test(label) || (!this.unchanged.has(label) && (stats.size === 0 || isNew));
  }

  /**
   * Whether a dependency's restore has rewritten this file in its own folder. If that counted as an edit, two readers
   * would outdate each other for ever, since each needs another restore.
   */
  private noteRestoreWrote({ unitTask }: Instance, file: NamedFile): boolean {
    const { graph, history, resolver, recipe } = this.workflow;
    if (SOURCE.test(file.path)) return false;
    graph.forEachDependency(unitTask, (dependency, { to }) => {
      const wrote = (writer: Instance): boolean => {
        const dir = resolver.dirOf(writer);
        if (!isWithin(file.path, dir) || isWithin(recipe.workspaceDir, dir)) return false;
        return this.wasWrittenDuring(writer, file, 'startAt', 'endAt')?.restore === true;
      };
      if (this.hasWriter(file.label) || !graph.instancesOf(dependency, resolver).some(wrote)) return;
      history.record({ t: 'written', label: file.label, by: to.definition });
      if (!this.told.has(`writer ${to.name}`))
        this.notice(`${to.name} seems to write the ${file.label}. Make it a product, so that it is looked after.`);
      this.told.add(`writer ${to.name}`);
    });
    return this.hasWriter(file.label);
  }

  /** The start of that attempt of the instance, if the file was last written while it ran. */
  private wasWrittenDuring(
    instance: Instance,
    { stats }: NamedFile,
    from: 'startAt' | 'successStartAt',
    to: 'endAt' | 'successAt',
  ): StartRecord | undefined {
    const { history } = this.workflow;
    const start = history.recordAt<StartRecord>(instance.cell(from));
    if (!start || stats.mtimeMs < start.at - SLACK_MS) return undefined;
    return stats.mtimeMs <= (history.recordAt<EndRecord>(instance.cell(to))?.at ?? 0) + SLACK_MS ? start : undefined;
  }

  private lastReadBy(instance: Instance): Facts {
    return this.workflow.history.state.named.sets.get(instance.cell('named')) ?? {};
  }

  /** What stands on a restored instance was made from the files as they were at first. */
  private withEarlier(instance: Instance, files: Record<string, string>): Record<string, string> {
    const isRestore = this.workflow.identities.isInstanceCurrent(instance.unitTask, instance.replica);
    for (const [label, digest] of Object.entries(isRestore ? this.lastReadBy(instance) : {}))
      files[label] = label.startsWith(PRESENCE) || (files[label] ?? digest) === digest ? digest : MIXED;
    return files;
  }

  /** Attempts share a look at a folder that begins after they asked, and looks leave the driver most of its time. */
  private async look(path: string, isExact: boolean): Promise<FileState | undefined> {
    const { hasher } = this.workflow;
    const folder = isExact ? this.folders.get(path) : undefined;
    if (!folder) {
      const sight = await hasher.look(path, isExact);
      if (sight && !sight.isFile) this.folders.set(path, { ready: Promise.resolve() });
      return sight;
    }
    folder.next ??= folder.ready.then(() => {
      const began = performance.now();
      const sight = hasher.look(path, true);
      const rest = (): Promise<void> | undefined =>
        performance.now() - began > 2 ? pause(Math.min(performance.now() - began, 1000)) : undefined;
      folder.next = undefined;
      folder.ready = sight.then(rest, rest);
      return sight;
    });
    return folder.next;
  }

  private isFrozen(path: string): boolean {
    return [...this.frozen.keys()].some((artifact) =>
      isWithin(path, this.workflow.resolver.scopes.locate(artifact).path),
    );
  }

  private shown(path: string): string {
    return relativeIfWithin(path, this.workflow.recipe.workspaceDir) || '.';
  }

  private tell(label: string): void {
    const name = label.slice(label.indexOf(' ') + 1);
    if (this.told.has(name)) return;
    this.told.add(name);
    this.notice(`${name} changed during the run. An attempt that overlapped the change does not count.`);
  }
}

function short(digest: number): string {
  return (digest % 36 ** 7).toString(36);
}

/** `times`: only the change time has moved, as when the file was swapped for another and put back. */
function changeOf(was: string, { stamp }: FileState): 'content' | 'times' | undefined {
  const [written, changed, modes] = was.split('.');
  if (written !== short(stamp[0])) return 'content';
  return changed !== undefined && changed !== short(stamp[1]) && modes === short(stamp[2]) ? 'times' : undefined;
}
