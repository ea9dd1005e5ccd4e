import { isSecretValue } from '../inspect/masking.ts';
import { composeTree, toYaml } from '../recipe/compose/index.ts';
import { HIDDEN } from '../recipe/concealed.ts';
import { isTemplate } from '../recipe/text.ts';
import { type MapNode, mapEntries, type Node } from '../recipe/tree.ts';
import type { Recipe, RecipeRequest } from '../recipe/types.ts';
import type { Redact } from '../views/html/redaction.ts';

/** An expression or a shell's variable only says where a secret comes from. */
const REFERENCE = /(\$\{\{.*?\}\}|"?\$\{?\w+\}?"?)/s;

/** The merged recipe as YAML that can be given to anyone. */
export function recipeWithoutSecrets(request: RecipeRequest, recipe: Recipe, redact: Redact): string {
  const hide = (node: Node, name: string): Node => {
    if (node.kind === 'map')
      return mapEntries(node, (value, key) => hide(value, /^(value|domain)$/.test(key) ? name : key));
    if (node.kind === 'list') return { ...node, items: node.items.map((item) => hide(item, name)) };
    if (node.kind !== 'scalar') return node;
    const isLiteral = !isTemplate(node) && !/^(true|false)$/i.test(node.text);
    const text =
      isLiteral && isSecretValue(name, '-')
        ? isSecretValue(name, node.text)
          ? HIDDEN
          : node.text
        : node.text
            .split(REFERENCE)
            .map((part, at) => (at % 2 === 1 ? part : redact(part)))
            .join('');
    return text === node.text ? node : { ...node, text, plain: false };
  };
  return toYaml(hide(composeTree(request, recipe), '') as MapNode);
}
