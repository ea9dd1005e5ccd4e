import { Cells } from '../common/cells.ts';
import { getOrCreate } from '../common/collections.ts';
import { type Outline, WHOLE } from '../journal/outline.ts';
import type { State } from '../journal/state.ts';
import { idInKey } from '../journal/unit-keys.ts';
import type { UnitTable } from '../journal/units.ts';
import { KindGraph, type StepUp, stepsUp } from '../recipe/kind-graph.ts';
import { Cross } from './cross.ts';
import type { Stage } from './stages.ts';

export interface Kind {
  readonly name: string;
  /** Every kind that it lies under, from the whole campaign down, and then itself. */
  readonly above: readonly Kind[];
  /** The kind whose units each have a list of these. For a cross, which has no lists, the whole campaign. */
  readonly parent: Kind | undefined;
  /** The kinds of which each of its units has a list. */
  readonly children: ListedKind[];
  /** To the kinds directly above it, other than the whole campaign. */
  readonly steps: readonly Step[];
  readonly refs: readonly Step[];
  readonly cross: Cross | undefined;
  /** Two of its steps lead on to the same kind, as a pair's tumour and normal do. */
  readonly hasTwoWaysUp: boolean;
  /** The units that expressions read as `unit.NAME`, each with the steps that lead to it. */
  readonly named: ReadonlyMap<string, readonly Step[]>;
  /** The lowest kinds that both are or lie under, apart from the whole campaign. */
  meetings(other: Kind): readonly Kind[];
  readonly units: UnitTable;
  readonly ignoresAny: boolean;
  /** `ignore` may give a unit's key, or its id under any parent. */
  isIgnored(key: string): boolean;
  readonly stages: Stage[];
  /** By unit, once the graph has numbered its unit tasks. */
  readonly firstUnitTasks: Cells;
  /** By unit, the digests of ids that have been needed. */
  readonly idDigests: Cells;
  /** The stage whose instances list this kind's units. */
  lister?: Stage;
}

/** A kind whose units come from lists: neither the whole campaign nor a cross. */
export interface ListedKind extends Kind {
  readonly parent: Kind;
}

export interface Step extends Omit<StepUp, 'kind'> {
  readonly to: Kind;
}

export function isListed(kind: Kind): kind is ListedKind {
  return kind.parent !== undefined && !kind.cross;
}

export function isAtOrBelow(kind: Kind, above: Kind): boolean {
  return kind.above.includes(above);
}

/** The whole campaign is related to every kind. */
export function areRelated(a: Kind, b: Kind): boolean {
  return !a.parent || !b.parent || a.meetings(b).length > 0;
}

/** Whether a unit of `from` comes to lie under more units of `to` when another parent lists it, or what is above it. */
export function mayGainAbove(from: Kind, to: Kind): boolean {
  return from.above.some(({ steps }) => steps.some((step) => !step.isSingle && isAtOrBelow(step.to, to)));
}

/** The first is the kind of the whole campaign, and each comes after those that it lies under. */
export function buildKinds(outline: Outline, state: State): [Kind, ...Kind[]] {
  const graph = new KindGraph(outline.kinds);
  const built = new Map<string, Kind>();
  const kindNamed = (name: string): Kind => built.get(name) as Kind;
  const stepOf = ({ kind, ...step }: StepUp): Step => ({ ...step, to: kindNamed(kind) });
  const build = (name: string): Kind => {
    const declared = graph.get(name);
    const steps = declared ? stepsUp(declared).map(stepOf) : [];
    const reached = steps.flatMap(({ to }) => to.above.slice(1));
    const above = declared ? [kindNamed(WHOLE), ...new Set(reached)] : [];
    const ignored = new Set(declared?.ignore);
    const meetings = new Map<Kind, Kind[]>();
    const units = state.unitsOf(name);
    const factors = declared?.factors?.map(kindNamed);
    const kind: Kind = {
      name,
      above,
      parent: declared && kindNamed(declared.of),
      children: [],
      steps,
      refs: steps.filter(({ via }) => via === 'ref'),
      cross: factors && new Cross(factors, units),
      hasTwoWaysUp: new Set(reached).size < reached.length,
      named: new Map([...graph.namedUnits(name)].map(([key, way]) => [key, way.map(stepOf)])),
      meetings: (other) =>
        getOrCreate(meetings, other, () => (declared ? graph.meetings(name, other.name).map(kindNamed) : [])),
      units,
      ignoresAny: ignored.size > 0,
      isIgnored: (key) => ignored.has(key) || ignored.has(idInKey(key)),
      stages: [],
      firstUnitTasks: new Cells(),
      idDigests: new Cells(),
    };
    above.push(kind);
    if (isListed(kind)) kind.parent.children.push(kind);
    built.set(name, kind);
    return kind;
  };
  return [build(WHOLE), ...outline.kinds.map(({ name }) => build(name))];
}
