import { basename, dirname, join, relative, resolve } from 'node:path';
import { forEachConcurrently, getOrCreate } from '../common/collections.ts';
import { addDigests, digestOf, fold } from '../common/digest.ts';
import { isWithin } from '../common/files.ts';
import type { History } from '../journal/history.ts';
import type { Rows } from '../journal/ledger.ts';
import { NO_FILES } from '../journal/named-files.ts';
import type { Facts } from '../journal/outline.ts';
import type { Recipe } from '../recipe/types.ts';
import type { FileHasher } from './file-hasher.ts';
import type { Graph, UnitTask } from './graph.ts';
import { newFiles, PRESENCE, presenceOf } from './new-files.ts';
import { envDigest } from './read-facts.ts';

const FILE = /^file (.*?)(?: beside (\S+))?$/s;
/** A member of every set, by task. Once it has moved, going back to an earlier script cannot revive what stood on that one's files. */
const DEFINITION = 'the definition of ';
/** Before the name of a variable of the caller's that only the launch could compute. */
export const ENV = 'env.';
const COLUMN = /^unit\.(.*) of (\S+) (\S+)$/s;

/**
 * The files that an attempt names are only known at its launch, when its identity is already fixed. So identity does
 * not hold their digests. It holds the unit task's *revision*, a number that moves on whenever one of them is found changed.
 */
export function revisionOf(graph: Graph, unitTask: UnitTask): { revision: number; edited: Facts[] } {
  const { ledger } = graph.stageOf(unitTask);
  const unit = graph.unitOf(unitTask);
  const { edits } = graph.state.named;
  const revision = ledger.revisions.get(unit);
  const edited: Facts[] = [];
  let change = 0;
  for (const rows of edits.size > 0 ? ledger.rows.values() : []) {
    const now = rows.revision.get(unit) === revision ? edits.get(rows.named.get(unit)) : undefined;
    if (!now) continue;
    change = addDigests(change, editDigests.get(now) ?? remember(now));
    edited.push(now);
  }
  return { revision: edited.length > 0 ? fold(revision, change) : revision, edited };
}

/** What to call the edits that `revisionOf` gave. */
export function editLabelsOf(edited: readonly Facts[]): string[] {
  return [...new Set(edited.flatMap(Object.keys))].filter((label) => !label.startsWith(DEFINITION)).slice(0, 10);
}

const editDigests = new WeakMap<Facts, number>();

function remember(edit: Facts): number {
  const digest = digestOf(JSON.stringify(edit));
  editDigests.set(edit, digest);
  return digest;
}

/** `rows` are those of one replica, which the unit task may no longer have. */
type IsChosen = (unitTask: UnitTask, rows: Rows) => boolean;

/** Holds the sets of files that finished work has named against the disk. */
export class FileSets {
  private readonly homes: string[];

  constructor(
    private readonly recipe: Recipe,
    private readonly graph: Graph,
    private readonly history: History,
    private readonly hasher: FileHasher,
    /** Files in `dataFolders` count wherever those lie. */
    private readonly paths: { dataFolders: readonly string[]; isProduct(path: string): boolean },
  ) {
    this.homes = [...new Set(recipe.files.map((file) => resolve(file)))];
  }

  /** A name that survives a move of the workspace or the recipe. Nothing for a path that lies by neither. */
  labelOf(path: string): string | undefined {
    const { workspaceDir } = this.recipe;
    if (isWithin(path, workspaceDir)) return `file ${relative(workspaceDir, path)}`;
    const home = this.homes.find((file) => isWithin(path, dirname(file)));
    if (!home) return this.paths.dataFolders.some((folder) => isWithin(path, folder)) ? `file ${path}` : undefined;
    const label = `file ${relative(dirname(home), path)} beside ${basename(home)}`;
    return this.pathOf(label) === path ? label : `file ${path}`;
  }

  pathOf(label: string): string | undefined {
    const [, path, beside] = FILE.exec(label) ?? [];
    if (path === undefined) return undefined;
    const home = beside && this.homes.find((file) => basename(file) === beside);
    return home ? join(dirname(home), path) : resolve(this.recipe.workspaceDir, label.slice('file '.length));
  }

  /** The label and digest of a column that reaches the unit task through its operator or a product's name. */
  columnOf(unitTask: UnitTask, field: string): [string, string] {
    const { kind, unit } = this.graph.keyOf(unitTask);
    const label = `unit.${field} of ${kind} ${unit}`;
    return [label, this.columnDigest(label) ?? ''];
  }

  /** The number of a set, which is journaled if it is new. */
  numberOf(unitTask: UnitTask, files: Facts): number {
    const labels = Object.keys(files);
    if (labels.length === 0) return NO_FILES;
    const { name, definition, unitFields, of } = this.graph.stageOf(unitTask);
    // So too for a column that has named one of the files.
    const naming = unitFields.filter((field) => {
      const cell = basename(this.graph.fieldOf(of, this.graph.unitOf(unitTask), field) ?? '');
      return cell !== '' && labels.some((label) => label.includes(cell, 'file '.length));
    });
    const columns = Object.fromEntries(naming.map((field) => this.columnOf(unitTask, field)));
    const entries = Object.entries({ ...files, ...columns, [DEFINITION + name]: String(definition) }).sort(
      ([a], [b]) => (a < b ? -1 : 1),
    );
    const { sets, edits } = this.history.state.named;
    let id = digestOf(JSON.stringify(entries));
    // What was read just now must not pass for stale because the plan saw something else.
    while (edits.has(id)) id++;
    if (!sets.has(id)) this.history.record({ t: 'fileset', id, files: Object.fromEntries(entries) });
    return id;
  }

  /** Journals how each set differs from the disk. Says whether there is news of an edit. */
  async observe(): Promise<boolean> {
    const { edits } = this.history.state.named;
    const found = await this.editsOf(this.setsInUse(), () => true);
    let isNews = false;
    for (const id of new Set([...edits.keys(), ...found.keys()])) {
      const now = found.get(id);
      if (JSON.stringify(now) === JSON.stringify(edits.get(id))) continue;
      this.history.record({ t: 'edited', id, now });
      isNews = true;
    }
    return isNews;
  }

  /** The labels of files that differ from what the chosen unit tasks read. Nothing is journaled of them. */
  async changedFiles(isChosen: IsChosen, includes: (path: string) => boolean): Promise<string[]> {
    const found = await this.editsOf(this.setsInUse(), includes);
    const stale = found.size > 0 ? this.setsInUse(isChosen) : [];
    return [...new Set([...stale].flatMap((id) => Object.keys(found.get(id) ?? {})))];
  }

  /** Puts the files that have appeared since the plan down to tasks: those that one set looks for, or any in use. */
  async noteNewFiles(set?: number): Promise<void> {
    const { sets, edits } = this.history.state.named;
    const seen = new Set<string>();
    await forEachConcurrently(set === undefined ? [...this.setsInUse()] : [set], async (id) => {
      for (const [label, known] of Object.entries({ ...sets.get(id), ...edits.get(id) })) {
        if (!label.startsWith(PRESENCE) || seen.has(label + known)) continue;
        seen.add(label + known);
        for (const path of await this.newFilesOf(label, known))
          this.history.record({ t: 'written', label: PRESENCE + this.labelOf(path), by: 1 });
      }
    });
  }

  private async newFilesOf(label: string, known: string): Promise<string[]> {
    const { written } = this.history.state.named;
    const pattern = this.pathOf(label.slice(PRESENCE.length));
    const found = pattern === undefined || written.has(label) ? [] : await newFiles(pattern, known);
    return found.filter((path) => !written.has(PRESENCE + this.labelOf(path)) && !this.paths.isProduct(path));
  }

  /** Takes the files as they are now for what the unit task has read, and leaves its identity as it is. */
  accept(unitTask: UnitTask): void {
    const { graph, history } = this;
    const { ledger } = graph.stageOf(unitTask);
    const unit = graph.unitOf(unitTask);
    const { sets, edits } = history.state.named;
    const before = ledger.revisions.get(unit);
    const { revision } = revisionOf(graph, unitTask);
    for (const [suffix, rows] of revision === before ? [] : ledger.rows) {
      const old = rows.named.get(unit);
      if (old === 0 || rows.revision.get(unit) !== before) continue;
      const set = this.numberOf(unitTask, { ...sets.get(old), ...edits.get(old) });
      history.record({ t: 'named', ...graph.keyOf(unitTask), replica: suffix || undefined, set, revision });
    }
  }

  private setsInUse(isChosen?: IsChosen): Set<number> {
    const { graph } = this;
    const ids = new Set<number>();
    for (const stage of graph.state.named.sets.size > 0 ? graph.stages : []) {
      for (const rows of stage.ledger.rows.values()) {
        let last = NO_FILES;
        for (const unit of graph.known(stage.of)) {
          const id = rows.named.get(unit);
          if (id === last || id <= NO_FILES) continue;
          if (isChosen && !(graph.isActive(stage.of, unit) && isChosen(graph.unitTask(stage, unit), rows))) continue;
          ids.add(id);
          last = id;
        }
      }
    }
    return ids;
  }

  private async editsOf(ids: Iterable<number>, includes: (path: string) => boolean): Promise<Map<number, Facts>> {
    const { sets, written } = this.history.state.named;
    const digests = new Map<string, Promise<string | undefined>>();
    const digestOfLabel = async (label: string, was: string): Promise<string | undefined> => {
      if (label.startsWith(PRESENCE)) return presenceOf(await this.newFilesOf(label, was), was);
      if (label.startsWith(ENV)) return envDigest(label.slice(ENV.length));
      if (label.startsWith(DEFINITION))
        return this.graph.stageNamed(label.slice(DEFINITION.length))?.definition.toString();
      const path = this.pathOf(label);
      if (path === undefined) return this.columnDigest(label);
      if (written.has(label) || !includes(path)) return undefined;
      return (await this.hasher.look(path, false))?.digest ?? this.hasher.lastDigestOf(path, false);
    };
    const found = new Map<number, Facts>();
    await forEachConcurrently([...ids], async (id) => {
      const changed: [string, string][] = [];
      for (const [label, was] of Object.entries(sets.get(id) ?? {})) {
        const now = await getOrCreate(digests, label.startsWith(PRESENCE) ? `${label}/${was}` : label, () =>
          digestOfLabel(label, was),
        );
        if (now !== undefined && now !== was) changed.push([label, now]);
      }
      if (changed.length > 0) found.set(id, Object.fromEntries(changed));
    });
    return found;
  }

  private columnDigest(label: string): string | undefined {
    const [, field = '', kind = '', id = ''] = COLUMN.exec(label) ?? [];
    const of = this.graph.kindNamed(kind);
    const unit = of?.units.find(id);
    return of && unit !== undefined ? digestOf(this.graph.fieldOf(of, unit, field) ?? '').toString(16) : undefined;
  }
}
