import { isSecretValue } from '../inspect/masking.ts';
import { composeTree, toYaml } from '../recipe/compose/index.ts';
import { HIDDEN } from '../recipe/concealed.ts';
import { isTemplate } from '../recipe/text.ts';
import { type MapNode, mapScalars, type Scalar } from '../recipe/tree.ts';
import type { Recipe, RecipeRequest } from '../recipe/types.ts';
import type { Redact } from '../views/html/redaction.ts';

/** An expression or a shell's variable only says where a secret comes from. */
const REFERENCE = /(\$\{\{.*?\}\}|"?\$\{?\w+\}?"?)/s;

/** The merged recipe as YAML that can be given to anyone. */
export function recipeWithoutSecrets(request: RecipeRequest, recipe: Recipe, redact: Redact): string {
  const hide = (node: Scalar, path: readonly string[]): Scalar => {
    const name = path.findLast((key) => key !== 'value' && key !== 'domain') ?? '';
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
  return toYaml(mapScalars(composeTree(request, recipe), hide) as MapNode);
}
