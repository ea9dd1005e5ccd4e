import picomatch from 'picomatch';
import { alternativesTo } from '../common/nearest.ts';
import { couldBeToken, isTokenLike, splitSetting } from '../common/secrets.ts';
import { orNothing } from '../common/system-errors.ts';
import { keepUnrecorded } from './concealed.ts';
import { fail, type Problems } from './diagnostics.ts';
import { TASKS } from './extends.ts';
import { isTemplate, textOf } from './text.ts';
import {
  childOf,
  type MapNode,
  mapEntries,
  type Scalar,
  scalarAt,
  scalarsIn,
  withChild,
  type YamlNode,
} from './tree.ts';
import type { Diagnostic, Position, RecipeRequest } from './types.ts';
import { parseYaml } from './yaml-file.ts';

const SCOPES = [['variables'], ['workflow', 'variables']];

/** The merged tree after `--set`, `--artifact`, the flags that add monitors, and `--missable-tasks`. */
export function applyCommandLine(merged: MapNode, request: RecipeRequest, problems: Problems): MapNode {
  let tree = merged;
  for (const argument of request.set ?? []) {
    tree = problems.attempt(() => setVariable(tree, assignment('--set', argument, request.cwd), problems)) ?? tree;
  }
  for (const argument of request.artifacts ?? []) {
    tree = problems.attempt(() => setArtifact(tree, assignment('--artifact', argument, request.cwd))) ?? tree;
  }
  if (request.enableWorkflowMonitor) tree = withMonitor(tree, ['workflow']);
  const tasks = namesIn(childOf(tree, ...TASKS));
  for (const name of (request.enableTaskMonitor ?? []).flatMap((list) => list.split(/[\s,]+/).filter(Boolean))) {
    if (tasks.includes(name)) tree = withMonitor(tree, [...TASKS, name]);
    else problems.error(`--enable-task-monitor: there is no task "${name}".${alternativesTo(name, tasks)}`);
  }
  const missable = (request.missableTasks ?? []).filter(Boolean);
  return missable.length > 0 ? dropMissingTasks(tree, picomatch(missable)) : tree;
}

/** One that the recipe has already is left as it is. */
function withMonitor(tree: MapNode, path: readonly string[]): MapNode {
  const owner = childOf(tree, ...path);
  if (owner?.kind !== 'map' || childOf(owner, 'monitor')?.kind === 'map') return tree;
  return withChild(tree, [...path, 'monitor'], { kind: 'map', entries: new Map(), at: owner.at });
}

interface Assignment {
  readonly name: string;
  readonly at: Position;
  readonly value: Scalar;
}

function assignment(flag: string, argument: string, cwd: string): Assignment {
  const at = { file: flag, line: 1, column: 1, sourceLine: argument };
  const split = argument.indexOf('=');
  if (split < 1) fail(`${flag} takes NAME=${flag === '--set' ? 'VALUE' : 'URI'}.`, at);
  const text = argument.slice(split + 1);
  // Unlike in YAML, nothing on a command line means null.
  const plain = !/^(|~|null)$/i.test(text);
  return { name: argument.slice(0, split).trim(), at, value: scalarAt(text, { ...at, column: split + 2 }, cwd, plain) };
}

function setVariable(tree: MapNode, { name, at, value }: Assignment, problems: Problems): MapNode {
  if (isTokenLike(value.text)) keepUnrecorded(value.text);
  const declared = SCOPES.map((scope) => [...scope, name]).filter((path) => childOf(tree, ...path)?.kind === 'map');
  if (declared.length === 0) {
    const names = SCOPES.flatMap((scope) => namesIn(childOf(tree, ...scope)));
    const hint = alternativesTo(name, names);
    fail(
      `The recipe and its workflow declare no variable "${name}".${hint || ' Declare it under "variables".'}`,
      couldBeToken(value.text) ? { ...at, sourceLine: `${name}=...` } : at,
    );
  }
  // A workflow variable that is computed from the top-level one keeps its expression.
  const isComputed = (path: string[]): boolean =>
    scalarsIn(childOf(tree, ...path, 'value') ?? value).some(({ text }) => text.includes('${{'));
  const given = structured(value, problems);
  return declared
    .filter((path, index) => index === 0 || !isComputed(path))
    .reduce((changed, path) => {
      const variable = childOf(tree, ...path) as MapNode;
      if (given.kind !== 'list' || takesList(variable, isSwept(tree, name))) {
        return withChild(changed, [...path, 'value'], given);
      }
      const first = given.items[0] ?? fail(`The list of values for "${name}" is empty.`, value.at);
      return withChild(withChild(changed, [...path, 'domain'], given), [...path, 'value'], first);
    }, tree);
}

/** Whether a list is the variable's value, rather than a new domain. */
function takesList(variable: MapNode, swept: boolean): boolean {
  if (childOf(variable, 'domain')?.kind === 'list' || swept) return false;
  const type = childOf(variable, 'type');
  const isList = childOf(variable, 'value')?.kind === 'list' || (type?.kind === 'scalar' && type.text === 'list');
  return isList || variable.abbreviated === true;
}

function isSwept(tree: MapNode, name: string): boolean {
  return namesIn(childOf(tree, ...TASKS)).some((task) => {
    const swept = childOf(tree, ...TASKS, task, 'replicas', 'variables');
    return swept && scalarsIn(swept).some(({ text }) => text === name);
  });
}

/** A JSON list or object as a tree, with its numbers as typed. Anything else stays one scalar. */
function structured(value: Scalar, problems: Problems): YamlNode {
  if (!/^\s*[[{]/.test(value.text) || !orNothing(() => JSON.parse(value.text))) return value;
  return parseYaml({ name: value.at.file, dir: value.dir, text: value.text.trim() }, problems);
}

function setArtifact(tree: MapNode, { name, at, value }: Assignment): MapNode {
  const names = namesIn(childOf(tree, 'artifacts'));
  if (!names.includes(name)) fail(`The recipe declares no artifact "${name}".${alternativesTo(name, names)}`, at);
  const changed = withChild(tree, ['artifacts', name, 'uri'], value);
  return value.text.startsWith('file://') ? changed : withChild(changed, ['artifacts', name, 'content'], undefined);
}

function dropMissingTasks(tree: MapNode, isMissable: (name: string) => boolean): MapNode {
  const tasks = childOf(tree, ...TASKS);
  if (tasks?.kind !== 'map') return tree;
  const present = new Set(namesIn(tasks));
  const isMissing = (node: YamlNode): boolean =>
    node.kind === 'scalar' && !present.has(node.text) && isMissable(node.text);

  function withoutLoggers(node: YamlNode): YamlNode {
    if (node.kind === 'list') return { ...node, items: node.items.map(withoutLoggers) };
    if (node.kind !== 'map') return node;
    return mapEntries(node, (value, key) => (key === 'logger' && isMissing(value) ? undefined : withoutLoggers(value)));
  }
  function withoutLinks(value: YamlNode, key: string): YamlNode {
    if (key === 'probes') return withoutLoggers(value);
    if (value.kind === 'map' && (key === 'monitor' || key === 'resources')) return mapEntries(value, withoutLinks);
    if (value.kind !== 'list' || !['depends_on', 'required_by', 'after', 'used_by_tasks'].includes(key)) return value;
    return { ...value, items: value.items.filter((item) => !isMissing(item)) };
  }
  const monitor = childOf(tree, 'workflow', 'monitor');
  return withChild(
    withChild(tree, ['workflow', 'monitor'], monitor && withoutLinks(monitor, 'monitor')),
    TASKS,
    mapEntries(tasks, (task) => (task.kind === 'map' ? mapEntries(task, withoutLinks) : task)),
  );
}

function namesIn(collection: YamlNode | undefined): string[] {
  if (collection?.kind !== 'map') return [];
  return [...collection.entries].filter(([, { value }]) => value.kind === 'map').map(([name]) => name);
}

const SHELL_NAMES = /\$\{?[#!]?[A-Za-z_]\w*|\(\([^\n]*?\)\)/g;

/** A campaign exports only the variables that a script names, so a `--set` of any other would change nothing. */
export function unreadSettings(tree: MapNode, settings: readonly string[]): Diagnostic[] {
  if (settings.length === 0) return [];
  const declarations = SCOPES.map((scope) => childOf(tree, ...scope));
  const read = new Set(namesReadIn(tree, (node) => declarations.includes(node)));
  for (const name of read) {
    const values = declarations.flatMap((variables) => childOf(variables, name, 'value') ?? []);
    for (const other of values.flatMap((value) => namesReadIn(value))) read.add(other);
  }
  const names = new Set(settings.map((setting) => splitSetting(setting)[0].trim()));
  return [...names]
    .filter((name) => !read.has(name) && !read.has('*'))
    .map((name) => ({
      message:
        `--set ${name} would change nothing, since no expression or script of this campaign reads that variable. ` +
        `Leave it out or, if a program reads it from its environment, add to the task: env: { ${name}: "\${{ ${name} }}" }`,
      at: declarations.map((variables) => childOf(variables, name)?.at).find(Boolean),
    }));
}

/** `*` stands for a computed name, which may be any. */
function namesReadIn(node: YamlNode, isSkipped = (_node: YamlNode): boolean => false): string[] {
  if (isSkipped(node)) return [];
  if (node.kind === 'list') return node.items.flatMap((item) => namesReadIn(item, isSkipped));
  if (node.kind === 'map') {
    const swept = [childOf(node, 'replicas', 'variables') ?? []].flat().flatMap(scalarsIn);
    const values = [...node.entries].flatMap(([key, { value }]) => (key === 'description' ? [] : value));
    return [...swept.map(({ text }) => text), ...values.flatMap((value) => namesReadIn(value, isSkipped))];
  }
  if (node.kind !== 'scalar') return [];
  const references = isTemplate(node) ? textOf(node).references : [];
  return [
    ...references.flatMap(({ path: [root, key] }) => (root === 'variables' ? (key ?? '*') : (root ?? []))),
    ...(node.text.match(SHELL_NAMES) ?? []).flatMap((text) => text.match(/[A-Za-z_]\w*/g) ?? []),
  ];
}
