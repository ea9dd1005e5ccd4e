import { stringify } from 'yaml';
import { isWithin } from '../common/files.ts';
import type { Instance } from '../plan/graph.ts';
import type { Workflow } from '../plan/workflow.ts';
import { escapeRegex } from '../recipe/python-regex.ts';
import type { Text } from '../recipe/types.ts';

/** The paths of the instance's `inputs`, and of what they imply, such as its image. */
export function inputPathsOf({ resolver, findings }: Workflow, instance: Instance): string[] {
  const task = resolver.taskOf(instance.stage);
  return [
    ...task.inputs.flatMap((text) => resolver.inputPaths(text, instance)),
    ...(findings.get(task)?.implied ?? []),
  ];
}

/** With the artifacts whose content counts, and those of which the recipe says that it does not. */
export function declaredInputsOf(workflow: Workflow, instance: Instance): string[] {
  const { resolver, findings, recipe } = workflow;
  const found = findings.get(resolver.taskOf(instance.stage));
  const folders = [...(found?.reading.artifacts ?? [])]
    .filter(({ freeze, tracked }) => freeze || !tracked)
    .map((artifact) => resolver.scopes.locate(artifact).path)
    .filter((path) => !isWithin(recipe.workspaceDir, path));
  return [...inputPathsOf(workflow, instance), ...(found?.artifactFiles ?? []), ...folders];
}

/** The task's `inputs` with these paths added, as one line of YAML that fits each of its units. */
export function inputsLine(workflow: Workflow, instance: Instance, paths: readonly string[]): string {
  const { inputs, namedInputs } = workflow.resolver.taskOf(instance.stage);
  const added = paths.map((path) => withIdsAsExpressions(workflow, instance, path));
  const sources = (texts: readonly Text[]): string[] => texts.map(({ source }) => source);
  let name = 'other';
  while (namedInputs?.has(name)) name += '_';
  const named = [...(namedInputs ?? [])].map(([key, { texts, isList }]) => [
    key,
    isList ? sources(texts) : texts[0]?.source,
  ]);
  const all = namedInputs ? { ...Object.fromEntries(named), [name]: added } : [...sources(inputs), ...added];
  return `inputs: ${stringify(all, { collectionStyle: 'flow', flowCollectionPadding: false, lineWidth: 0 }).trim()}`;
}

/** The ids of the unit, and of those that it names, such as the members of a cross. */
function withIdsAsExpressions({ graph }: Workflow, { stage: { of }, unit }: Instance, path: string): string {
  if (!of.parent) return path;
  const fields = new Map<string, string>();
  for (const name of of.named.keys()) {
    const other = graph.namedUnit(of, unit, name);
    if (other) fields.set(other.kind.units.idOf(other.unit), `unit.${name}.id`);
  }
  fields.set(of.units.idOf(unit), 'unit.id');
  const ids = [...fields.keys()].sort((a, b) => b.length - a.length).map(escapeRegex);
  return path.replace(
    RegExp(`(?<![A-Za-z\\d])(${ids.join('|')})(?![A-Za-z\\d])`, 'g'),
    (id) => `\${{ ${fields.get(id)} }}`,
  );
}
