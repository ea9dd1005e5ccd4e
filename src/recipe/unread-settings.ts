import { splitSetting } from '../common/secrets.ts';
import { isTemplate, textOf } from './text.ts';
import { childOf, type MapNode, type Node, scalarsIn } from './tree.ts';
import type { Diagnostic } from './types.ts';

const SHELL_NAMES = /\$\{?[#!]?[A-Za-z_]\w*|\(\([^\n]*?\)\)/g;
const SCOPES = [['variables'], ['workflow', 'variables']];

/** A campaign exports only the variables that a script names, so a `--set` of any other would change nothing. */
export function unreadSettings(tree: MapNode, settings: readonly string[]): Diagnostic[] {
  if (settings.length === 0) return [];
  const declarations = SCOPES.map((scope) => childOf(tree, ...scope));
  const read = new Set(namesIn(tree, (node) => declarations.includes(node)));
  for (const name of read) {
    const values = declarations.flatMap((variables) => childOf(variables, name, 'value') ?? []);
    for (const other of values.flatMap((value) => namesIn(value))) read.add(other);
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
function namesIn(node: Node, isSkipped = (_node: Node): boolean => false): string[] {
  if (isSkipped(node)) return [];
  if (node.kind === 'list') return node.items.flatMap((item) => namesIn(item, isSkipped));
  if (node.kind === 'map') {
    const swept = [childOf(node, 'replicas', 'variables') ?? []].flat().flatMap(scalarsIn);
    const values = [...node.entries].flatMap(([key, { value }]) => (key === 'description' ? [] : value));
    return [...swept.map(({ text }) => text), ...values.flatMap((value) => namesIn(value, isSkipped))];
  }
  if (node.kind !== 'scalar') return [];
  const references = isTemplate(node) ? textOf(node).references : [];
  return [
    ...references.flatMap(({ path: [root, key] }) => (root === 'variables' ? (key ?? '*') : (root ?? []))),
    ...(node.text.match(SHELL_NAMES) ?? []).flatMap((text) => text.match(/[A-Za-z_]\w*/g) ?? []),
  ];
}
