import { inferScalar, mappingOf, toText } from '../../expression/index.ts';
import { parseTemplate } from '../../expression/statements.ts';
import { Mapping, Tuple, type Value } from '../../expression/types.ts';
import { RecipeError } from '../diagnostics.ts';
import { textOf } from '../text.ts';
import { mapEntries, type Node, type Scalar } from '../tree.ts';
import type { Text } from '../types.ts';

/** The value of a template, or nothing if it has to stay one. */
export type Knowing = (text: Text) => Value | undefined;

const OPENER = /\$\{\{|\{%/;

export function valueIn(scope: Mapping, text: Text): Value | undefined {
  try {
    return text.evaluate(scope);
  } catch (error) {
    if (error instanceof RecipeError) return undefined;
    throw error;
  }
}

/** A template with each known expression replaced by its value. Only where `anyValue` may that be a list or null. */
export function inline(scalar: Scalar, know: Knowing, anyValue = false): Node {
  const whole = know(textOf(scalar));
  if (whole === undefined) return inlinePieces(scalar, know);
  const node = nodeFor(whole, scalar);
  return node && (anyValue || node.kind === 'scalar') ? node : scalar;
}

function inlinePieces(scalar: Scalar, know: Knowing): Scalar {
  // A block may bind the names that its expressions read.
  if (scalar.text.includes('{%') || textOf(scalar).references.length === 0) return scalar;
  const source = scalar.text.replace(/\r?\n$/, '');
  let remaining = 0;
  const pieces = parseTemplate(scalar.text).map((statement, index, statements) => {
    if (statement.kind === 'text') return statement.text;
    const piece = source.slice(statement.offset, statements[index + 1]?.offset);
    const value = statements.length > 1 ? know(textOf({ ...scalar, text: piece })) : undefined;
    // Nothing at all could leave a sole expression, whose value is not turned into text.
    const text = value === undefined ? '' : toText(value);
    if (text !== '' && !OPENER.test(text) && !/^[{%]|[${\n]$|^\s|\s$/.test(text)) return text;
    remaining++;
    return piece;
  });
  const ending = remaining > 0 ? scalar.text.slice(source.length) : '';
  return { ...scalar, text: pieces.join('') + ending, plain: scalar.plain && remaining > 0 };
}

/** YAML that reads as this value, if there is any. */
function nodeFor(value: Value, scalar: Scalar): Node | undefined {
  const { at } = scalar;
  if (value === null) return { kind: 'null', at };
  if (value instanceof Tuple || value instanceof Mapping) return undefined;
  if (Array.isArray(value)) {
    const items = value.map((item) => nodeFor(item, scalar));
    return items.every((item) => item !== undefined) ? { kind: 'list', items, at } : undefined;
  }
  const text = toText(value);
  const readsAsText = typeof inferScalar(text) === 'string' && !/^(|~|null)$/i.test(text);
  if (typeof value !== 'string') return readsAsText ? undefined : { ...scalar, text, plain: true };
  return text.includes('${{') ? undefined : { ...scalar, text, plain: readsAsText };
}

/** The scalar without `recipe.dir`, which would mean another folder in another file. */
export function withRecipeDir(scalar: Scalar): Scalar {
  const places = (source: Scalar): number[] => [
    ...new Set(textOf(source).references.flatMap(({ path, offset }) => (path[0] === 'recipe' ? offset : []))),
  ];
  if (places(scalar).length === 0) return scalar;
  const inlined = inline(scalar, (text) =>
    text.references.every(({ path }) => path[0] === 'recipe') ? valueIn(mappingOf({}), text) : undefined,
  ) as Scalar;
  // Both languages read JSON's texts and mappings.
  const dir = JSON.stringify(scalar.dir);
  const text = places(inlined).reduceRight(
    (source, offset) =>
      source.slice(0, offset) +
      source.slice(offset).replace(/^recipe(\.dir\b)?/, (_, field) => (field ? `(${dir})` : `({"dir": ${dir}})`)),
    inlined.text,
  );
  return { ...inlined, text };
}

/** A copy with each scalar passed through `change`. The items of a list share its path. */
export function mapScalars(
  node: Node,
  change: (scalar: Scalar, path: readonly string[]) => Node,
  path: readonly string[] = [],
): Node {
  if (node.kind === 'map') return mapEntries(node, (value, key) => mapScalars(value, change, [...path, key]));
  if (node.kind === 'list') return { ...node, items: node.items.map((item) => mapScalars(item, change, path)) };
  return node.kind === 'scalar' ? change(node, path) : node;
}
