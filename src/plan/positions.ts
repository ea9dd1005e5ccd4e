import {
  compileTemplate,
  ExpressionError,
  fromJson,
  inferScalar,
  lazyMapping,
  type Mapping,
  mappingOf,
  overlay,
  type Template,
  toJson,
  toText,
  type Value,
} from '../expression/index.ts';
import type { PositionOutline } from '../journal/outline.ts';
import { parseCoordinate } from '../recipe/campaign.ts';
import { fail } from '../recipe/diagnostics.ts';
import { reachedBy } from '../recipe/reach.ts';
import type { Scopes } from '../recipe/scopes.ts';
import { holdsSecret } from '../recipe/secret-variables.ts';
import type { Recipe, Text } from '../recipe/types.ts';
import type { Kind } from './kinds.ts';
import type { Relations } from './relations.ts';

// A plan journals a kind's `position` as written, with the variables that it reads. Only a map evaluates it.

type Coordinates = { readonly x: number; readonly y: number } | { readonly problem: string };

export function positionOutline([x, y]: readonly [Text, Text], recipe: Recipe, scopes: Scopes): PositionOutline {
  const values = scopes.of().get('variables') as Mapping;
  const variables = [x, y].flatMap((text) =>
    [...reachedBy([text], recipe).variables].map((variable) => {
      const { name } = variable;
      if (holdsSecret(variable, recipe, scopes))
        fail(`A position is kept in the journal, so it cannot read ${name}, which looks secret.`, text.at);
      const value = values.get(name)!;
      const data = toJson(value);
      // JSON would turn 210.290 into 210.29, and 2.0 into 2.
      const isTyped = typeof value !== 'string' && ['number', 'boolean'].includes(typeof data);
      return [name, isTyped ? { typed: toText(value) } : { data }];
    }),
  );
  return { x: x.source, y: y.source, variables: Object.fromEntries(variables) };
}

/** Gives each unit's place, or why it has none. */
export function placerOf(position: PositionOutline, graph: Relations, kind: Kind): (unit: number) => Coordinates {
  const values = new Map(
    Object.entries(position.variables).map(([name, kept]): [string, Value] => [
      name,
      'typed' in kept ? inferScalar(kept.typed) : fromJson(kept.data),
    ]),
  );
  const variables = Object.assign(mappingOf(values), {
    attributeOf: (name: string, attribute: string) => (attribute === 'value' ? values.get(name) : undefined),
  });
  const [x, y] = [compileTemplate(position.x), compileTemplate(position.y)];
  const fieldsOf = (of: Kind, unit: number): Mapping =>
    lazyMapping(
      () => [...new Set(['id', 'name', ...Object.keys(of.units.columnsOf(unit) ?? {})])],
      (key) => {
        const other = graph.namedUnit(of, unit, key);
        if (other) return fieldsOf(other.kind, other.unit);
        if (key === 'row' && !of.units.hasColumn(unit, key)) return of.units.rowOf(unit);
        return key === 'id' ? of.units.idOf(unit) : of.units.fieldOf(unit, key);
      },
    );
  return (unit) => {
    const scope = overlay(mappingOf({ unit: fieldsOf(kind, unit), variables }), variables);
    try {
      return { x: coordinate('x', x, scope), y: coordinate('y', y, scope) };
    } catch (error) {
      if (!(error instanceof ExpressionError)) throw error;
      return { problem: error.message };
    }
  };
}

function coordinate(axis: string, template: Template, scope: Mapping): number {
  const text = template.render(scope);
  const number = parseCoordinate(text);
  if (number !== undefined) return number;
  throw new ExpressionError(text.trim() ? `${axis} is "${text}", which is not a number` : `${axis} is empty`, 0);
}
