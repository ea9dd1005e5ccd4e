import { alternativesTo, didYouMean } from '../common/nearest.ts';
import type { Reference } from '../expression/index.ts';
import { Problems } from '../recipe/diagnostics.ts';
import type { Task, Text } from '../recipe/types.ts';
import { instanceTextsOf } from '../recipe/upstream-reads.ts';
import type { UnitTask } from './graph.ts';
import { isAtOrBelow, type Kind, type ListedKind } from './kinds.ts';
import type { Resolver } from './resolver.ts';
import { placeOfRow } from './unit-fields.ts';

/** A column that a template names and a unit lacks would otherwise fail its instances, one by one. */
export function checkColumns(resolver: Resolver): void {
  const { graph } = resolver;
  const problems = new Problems();
  const check = (own: Kind, text: Text, isShell = false): void => {
    for (const { path, optional, exposed, offset } of text.references) {
      const read = columnRead(resolver, own, path);
      const [first] = read ? graph.active(read.kind) : [];
      if (!read || first === undefined) continue;
      const { kind, field } = read;
      const { units } = kind;
      const isDistinct = !kind.lister && resolver.declarationOf(kind).distinct;
      const mixed = isDistinct ? graph.active(kind).find((unit) => units.disagreementIn(unit, field)) : undefined;
      const value = resolver.unitValue(kind, mixed ?? first);
      if (mixed !== undefined) problems.attempt(() => value.get(field));
      else if (isShell && exposed && field === 'row' && units.hasColumn(first, field))
        problems.error(
          '"row" is a column of this list, so it is text. Pass it through "env", or add "| quote".',
          text.locate(offset),
        );
      else if (!optional && !units.hasColumn(first, field) && value.get(field) === undefined) {
        const fields = [...new Set([...value.keys(), ...kind.named.keys()])];
        const hint = didYouMean(field, fields) || ` It has: ${fields.join(', ')}.`;
        problems.error(`A ${kind.name} has no "${field}".${hint}`, text.locate(offset));
      }
    }
  };
  for (const stage of graph.stages) {
    const task = resolver.taskOf(stage);
    for (const text of textsOf(task)) check(stage.of, text, task.setup.includes(text) || task.script.includes(text));
  }
  for (const kind of graph.kinds.slice(1))
    for (const text of resolver.declarationOf(kind).position ?? []) check(kind, text);
  problems.throwIfAny();
}

/** Every cell of `refs` must name a unit. Lists that tasks make count once `isCurrent` says so of all of them. */
export function checkRefs(resolver: Resolver, isCurrent: (lister: UnitTask) => boolean, justListed?: Kind): void {
  const { graph } = resolver;
  const problems = new Problems();
  const isIn = ({ lister, parent }: Kind): boolean =>
    !lister ||
    !parent ||
    graph.active(parent).findLast((unit) => !isCurrent(graph.unitTask(lister, unit))) === undefined;
  for (const kind of graph.listed) {
    const isConcerned = kind.refs.length > 0 && (!justListed || isAtOrBelow(kind, justListed));
    if (isConcerned && kind.above.every(isIn)) checkCells(resolver, kind, problems);
  }
  problems.throwIfAny();
}

function checkCells(resolver: Resolver, kind: ListedKind, problems: Problems): void {
  const { graph } = resolver;
  const { units } = kind;
  for (const { name: column, to } of kind.refs) {
    const listed = listedUnits(resolver, to);
    // A hint costs as much as the list is long.
    let hints = 5;
    for (const unit of graph.active(kind.parent).flatMap((parent) => graph.children(kind, parent, 'ever'))) {
      const key = units.refOf(unit, column);
      if (key === undefined || listed.has(to.units.find(key) ?? -1)) continue;
      const hint =
        hints-- > 0
          ? alternativesTo(
              key,
              [...listed].map((other) => to.units.keyOf(other)),
            )
          : '';
      problems.error(
        `the ${column} of ${kind.name} ${units.keyOf(unit)} is "${units.fieldOf(unit, column) ?? key}", and there is no such ${to.name}.${hint}`,
        hints > -50 ? placeOfRow(resolver, kind, unit, units.detailsOf(unit)?.line) : undefined,
      );
    }
  }
}

/** With the ignored: what names one of those is left out with it. */
function listedUnits(resolver: Resolver, kind: Kind): Set<number> {
  const { parent, units } = kind;
  if (!parent || kind.cross) return new Set(resolver.graph.active(kind));
  return new Set([...listedUnits(resolver, parent)].flatMap((unit) => units.listOf(unit) ?? []));
}

/** The kind and the field that a reference ends in, such as `sample` and `sex` for `unit.tumour.sex`. */
function columnRead(
  { graph }: Resolver,
  own: Kind,
  path: Reference['path'],
): { kind: Kind; field: string } | undefined {
  const [root, name] = path;
  let kind = root === 'unit' && own.parent ? own : root === 'units' && name ? graph.kindNamed(name) : undefined;
  for (const field of path.slice(root === 'unit' ? 1 : 3)) {
    if (!kind || !field || (kind !== own && (field === 'products' || field === 'results'))) return undefined;
    const [first] = graph.active(kind);
    const other = first === undefined ? undefined : graph.namedUnit(kind, first, field);
    if (!other) return { kind, field };
    kind = other.kind;
  }
  return undefined;
}

function textsOf(task: Task): Text[] {
  const { setup, script, env, inputs, products, operator } = task;
  const paths = [...inputs, ...products.map(({ path }) => path)];
  return [...setup, ...script, ...env.values(), ...paths, ...operator.texts, ...instanceTextsOf(task)];
}
