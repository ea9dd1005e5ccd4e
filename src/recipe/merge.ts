import { isDeepStrictEqual } from 'node:util';
import { didYouMean } from '../common/nearest.ts';
import { applyCommandLine } from './command-line.ts';
import { formatPosition, Problems } from './diagnostics.ts';
import { extendTasks, withoutTemplates } from './extends.ts';
import { readFiles } from './files.ts';
import { keepWrittenSecrets } from './secret-variables.ts';
import { childOf, type Entry, type MapNode, mapEntries, toPlain, withChild, type YamlNode } from './tree.ts';
import type { Diagnostic, RecipeRequest } from './types.ts';

interface MergedFiles {
  /** In the long form: variables, artifacts, backends, operators, units, tasks, products and floors are mappings. */
  readonly tree: MapNode;
  /** Absolute, in the order merged. */
  readonly files: readonly string[];
  readonly overrides: readonly Diagnostic[];
  readonly warnings: readonly Diagnostic[];
}

/**
 * The files as one tree, with the tasks' templates written out, and `--set`, `--artifact` and `--missable-tasks` applied.
 * It is not yet validated.
 */
export function mergeFiles(request: RecipeRequest): MergedFiles {
  const problems = new Problems();
  const merged = mergeWithRemovals(request, problems);
  problems.throwIfAny();
  return { ...merged, tree: withoutRemovals(withoutTemplates(merged.tree), []) as MapNode };
}

/** What some files declare. They may be only part of a recipe, so their templates are not looked up. */
export function mergeFragments(cwd: string, files: readonly string[]): MapNode {
  return withoutRemovals(mergeSources({ cwd, files }, new Merger(), new Problems()).tree, []) as MapNode;
}

/** As `mergeFiles`, but the templates stay, and so does a null that removed a key, so that validation sees them. */
export function mergeWithRemovals(request: RecipeRequest, problems: Problems): MergedFiles {
  const merger = new Merger();
  const { tree, files } = mergeSources(request, merger, problems);
  const extended = extendTasks(tree, merger);
  for (const { message, at } of merger.misspeltRemovals()) problems.warn(message, at);
  keepWrittenSecrets(extended);
  const given = applyCommandLine(extended, request, problems);
  keepWrittenSecrets(given);
  return { tree: given, files, overrides: merger.overrides, warnings: problems.warnings };
}

function mergeSources(request: RecipeRequest, merger: Merger, problems: Problems): Pick<MergedFiles, 'tree' | 'files'> {
  const sources = readFiles(request, problems);
  const trees = sources.map(({ tree }) => longForm(withoutFiller(tree), problems) as MapNode);
  problems.throwIfAny();
  for (const version of trees.map((tree) => childOf(tree, 'version'))) {
    if (version && version.kind !== 'null' && toPlain(version) !== '0.1') {
      problems.error('"version" must be "0.1". It is the version of the format, not of spflow.', version.at);
    }
  }
  problems.throwIfAny();
  return {
    tree: trees.reduce((earlier, later) => merger.file(earlier, later) as MapNode),
    files: sources.map(({ path }) => path),
  };
}

/** A top-level `x-` key only holds YAML anchors. A heading with nothing under it adds nothing, where `null` removes all. */
function withoutFiller(node: YamlNode, isTop = true): YamlNode {
  if (node.kind !== 'map') return node;
  return mapEntries(node, (value, key) => {
    if (isTop && key === 'workflow') return withoutFiller(value, false);
    const isEmpty = SECTIONS.includes(key) && value.kind === 'null' && value.isBlank;
    return isEmpty || (isTop && key.startsWith('x-')) ? undefined : value;
  });
}

const SECTIONS = ['variables', 'artifacts', 'backends', 'operators', 'storage', 'tasks'];

function withoutRemovals(node: YamlNode, path: readonly string[]): YamlNode | undefined {
  // In a variable's value, null is a value.
  if (path.at(-3) === 'variables' && path.at(-1) === 'value') return node;
  if (node.kind === 'map') return mapEntries(node, (value, key) => withoutRemovals(value, [...path, key]));
  return node.kind === 'null' ? undefined : node;
}

type Rewrite = (node: YamlNode, problems: Problems) => YamlNode;

const keys =
  (rules: Readonly<Record<string, Rewrite>>): Rewrite =>
  (node, problems) =>
    node.kind === 'map'
      ? mapEntries(node, (value, key) => (Object.hasOwn(rules, key) ? rules[key]?.(value, problems) : value))
      : node;

/** `X` stands for `{ key: X }`. */
const short =
  (key: string, kinds: readonly YamlNode['kind'][] = ['scalar']): Rewrite =>
  (value) =>
    kinds.includes(value.kind)
      ? { kind: 'map', entries: new Map([[key, { keyAt: value.at, value }]]), at: value.at, abbreviated: true }
      : value;

/** A list of named items becomes a mapping by name. */
const byName =
  (noun: string, rewrite: Rewrite = (node) => node): Rewrite =>
  (node, problems) => {
    if (node.kind !== 'list' && node.kind !== 'map') return node;
    const entries = new Map<string, Entry>(node.kind === 'map' ? node.entries : []);
    for (const item of node.kind === 'list' ? node.items : []) {
      const name = childOf(item, 'name');
      const twin = name?.kind === 'scalar' && entries.get(name.text);
      if (name?.kind !== 'scalar')
        problems.error(`This ${noun} needs a "name". Write "- name: NAME", or "NAME:" without the dash.`, item.at);
      else if (twin) problems.error(`The ${noun} "${name.text}" is already on line ${twin.keyAt.line}.`, name.at);
      else entries.set(name.text, { keyAt: name.at, value: item });
    }
    return mapEntries({ kind: 'map', entries, at: node.at }, (value, key) => {
      const name = childOf(value, 'name');
      if (name && (name.kind !== 'scalar' || name.text !== key)) {
        problems.error(`This ${noun} is listed as "${key}", so it can have no other name.`, name.at);
      }
      return rewrite(name ? withChild(value as MapNode, ['name'], undefined) : value, problems);
    });
  };

const variables = byName('variable', short('value', ['scalar', 'list']));
const operator = short('name');
const monitor = keys({ window: keys({ start: short('pattern'), end: short('pattern') }) });
const task = keys({
  script: (node) => (node.kind === 'scalar' ? { kind: 'list', items: [node], at: node.at } : node),
  monitor,
  variables,
  operator,
  backend: short('name'),
  products: byName('product', short('path')),
  probes: keys({
    completeness: keys({ floors: byName('floor', short('min')), require: byName('check', short('check')) }),
  }),
});
/** One file with its lists of named things as mappings and its short forms spelt out, so that files merge by key. */
const longForm = keys({
  variables,
  artifacts: byName('artifact', short('uri')),
  backends: byName('backend'),
  operators: byName('operator'),
  storage: byName('storage target'),
  campaign: keys({ units: byName('unit kind', keys({ operator })) }),
  workflow: keys({ variables, operator, monitor, templates: byName('template', task), tasks: byName('task', task) }),
});

/** Lays one tree over another: mappings merge key by key, and anything else replaces. */
export class Merger {
  /** Values that a later file replaced. */
  readonly overrides: Diagnostic[] = [];
  private readonly doubtful = new Map<YamlNode, Diagnostic>();
  private readonly effective = new Set<YamlNode>();

  file(earlier: YamlNode, later: YamlNode): YamlNode {
    return this.merge(earlier, later, [], 'file');
  }

  /** Replacing a template's value is what a task is for, so it gets no notice, and the task's positions win. */
  template(template: YamlNode, task: YamlNode): YamlNode {
    return this.merge(template, task, [], 'template');
  }

  /** The nulls that removed nothing, and whose keys are near others. */
  misspeltRemovals(): Diagnostic[] {
    return [...this.doubtful].flatMap(([removal, warning]) => (this.effective.has(removal) ? [] : warning));
  }

  private merge(earlier: YamlNode, later: YamlNode, path: readonly string[], over: 'file' | 'template'): YamlNode {
    if (earlier.kind !== 'map' || later.kind !== 'map') {
      if (later.kind === 'null') this.effective.add(later);
      if (over === 'file' && earlier.kind !== 'null' && !isDeepStrictEqual(toPlain(earlier), toPlain(later))) {
        const change = later.kind === 'null' ? 'removes' : 'replaces';
        const message = `${path.join('.')} ${change} the value from ${formatPosition(earlier.at)}`;
        this.overrides.push({ message, at: later.at });
      }
      return later;
    }
    const entries = new Map(earlier.entries);
    for (const [key, entry] of later.entries) {
      const old = entries.get(key);
      // The last name that is not null wins, as in sflow.
      if (old && entry.value.kind === 'null' && path.join() === 'workflow' && key === 'name') continue;
      const hint = !old && entry.value.kind === 'null' && didYouMean(key, earlier.entries.keys());
      if (hint) this.doubtful.set(entry.value, { message: `There is no "${key}" to remove.${hint}`, at: entry.keyAt });
      const value = old ? this.merge(old.value, entry.value, [...path, key], over) : entry.value;
      entries.set(key, { keyAt: old && over === 'file' && value !== entry.value ? old.keyAt : entry.keyAt, value });
    }
    const { at } = over === 'file' ? earlier : later;
    return { kind: 'map', entries, at, abbreviated: earlier.abbreviated && later.abbreviated };
  }
}
