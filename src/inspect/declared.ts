import { stringify } from 'yaml';
import { isWithin } from '../common/files.ts';
import type { Instance } from '../plan/graph.ts';
import type { Workflow } from '../plan/workflow.ts';
import { escapeRegex } from '../recipe/python-regex.ts';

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
export function inputsLine({ resolver }: Workflow, { stage, unit }: Instance, paths: readonly string[]): string {
  const id = stage.of.parent && RegExp(`(?<![A-Za-z\\d])${escapeRegex(stage.of.units.idOf(unit))}(?![A-Za-z\\d])`, 'g');
  const added = paths.map((path) => (id ? path.replace(id, () => '${{ unit.id }}') : path));
  const inputs = [...resolver.taskOf(stage).inputs.map(({ source }) => source), ...added];
  return `inputs: ${stringify(inputs, { collectionStyle: 'flow', flowCollectionPadding: false, lineWidth: 0 }).trim()}`;
}
