import { applyCommandLine } from './command-line.ts';
import { Problems } from './diagnostics.ts';
import { extendTasks, withoutTemplates } from './extends.ts';
import { readFiles } from './files.ts';
import { longForm } from './long-form.ts';
import { Merger } from './merger.ts';
import { keepWrittenSecrets } from './secret-variables.ts';
import { childOf, type MapNode, mapEntries, type Node, toPlain } from './tree.ts';
import type { Diagnostic, RecipeRequest } from './types.ts';

export interface MergedFiles {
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
  return {
    tree: given,
    files,
    overrides: merger.overrides,
    warnings: problems.warnings,
  };
}

function mergeSources(request: RecipeRequest, merger: Merger, problems: Problems): Pick<MergedFiles, 'tree' | 'files'> {
  const sources = readFiles(request, problems);
  const trees = sources.map(({ tree }) => longForm(tree, problems));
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

function withoutRemovals(node: Node, path: readonly string[]): Node | undefined {
  // In a variable's value, null is a value.
  if (path.at(-3) === 'variables' && path.at(-1) === 'value') return node;
  if (node.kind === 'map') return mapEntries(node, (value, key) => withoutRemovals(value, [...path, key]));
  return node.kind === 'null' ? undefined : node;
}
