import { getOrCreate } from '../common/collections.ts';
import { compileTemplate, mappingOf, overlay } from '../expression/index.ts';
import { ExpressionError, type Mapping, type Template } from '../expression/types.ts';
import { type Problems, type Text, TextError } from './diagnostics.ts';
import type { Scalar } from './tree.ts';

const compiled = new WeakMap<Scalar, Text>();

export function isTemplate(scalar: Scalar): boolean {
  return scalar.text.includes('${{');
}

const LACKS_DOLLAR = /(?<!\$)\{\{\s*(unit|parent|replica|variables|artifacts|products|results|workspace)\.\w/;

/** Other template languages write `{{ unit.id }}`, which here would reach the script as it stands. */
export function doubtBareBraces({ text, locate }: Scalar, problems: Problems): void {
  const offset = text.includes('{% raw') ? -1 : text.search(LACKS_DOLLAR);
  if (offset < 0) return;
  const mistake = 'Without a "$" before it, this is plain text and no expression.';
  const refusal = `${mistake} Add the "$" or, for the text itself, write its opening as \${{ '{{' }}.`;
  problems.doubt({ warning: mistake, refusal }, locate(offset));
}

/** The scalar as a template, compiled once. A syntax error is thrown each time it is evaluated. */
export function textOf(scalar: Scalar): Text {
  return getOrCreate(compiled, scalar, () => compile(scalar));
}

function compile({ text: source, at, dir, locate }: Scalar): Text {
  const template = templateOf(source);
  const readsRecipe = template.references.some(({ path }) => path[0] === 'recipe');
  const own = readsRecipe ? mappingOf({ recipe: mappingOf({ dir }) }) : undefined;
  const located =
    <T>(run: (scope: Mapping) => T) =>
    (scope: Mapping): T => {
      try {
        return run(own ? overlay(own, scope) : scope);
      } catch (error) {
        if (!(error instanceof ExpressionError)) throw error;
        throw new TextError(text, { message: error.message, at: locate(error.offset) });
      }
    };
  const text: Text = {
    source,
    at,
    locate,
    constant: template.constant,
    references: template.references,
    render: located((scope) => template.render(scope)),
    evaluate: located((scope) => template.evaluate(scope)),
  };
  return text;
}

function templateOf(source: string): Template {
  try {
    return compileTemplate(source);
  } catch (error) {
    const rethrow = (): never => {
      throw error;
    };
    return { source, constant: false, references: [], render: rethrow, evaluate: rethrow };
  }
}
