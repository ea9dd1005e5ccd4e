import { getOrCreate } from '../common/collections.ts';
import type { Outline } from '../journal/outline.ts';
import type { State } from '../journal/state.ts';
import { parentInKey } from '../journal/unit-keys.ts';
import type { Cross } from './cross.ts';
import { buildKinds, isAtOrBelow, isListed, type Kind, type ListedKind, type Step } from './kinds.ts';

type Units = readonly number[];

/** Whether a list that a task makes may be followed. */
export type IsListIn = (kind: ListedKind, parent: number) => boolean;

/** Which units a search finds: those listed today, also those dropped or ignored, or only those in lists that are in. */
type Reach = 'active' | 'ever' | IsListIn;

const NONE: Units = [];
const ONLY: Units = [0];
/** Shorter answers are worked out again sooner than they are looked up. */
const WORTH_KEEPING = 16;

/** The units of every kind, and the one rule between them: two are related when they meet in every kind that both are or lie under. */
export class Relations {
  readonly whole: Kind;
  /** Each after those that it lies under. */
  readonly kinds: readonly [Kind, ...Kind[]];
  readonly listed: readonly ListedKind[];
  private readonly knownUnits = new Map<Kind, number[]>();
  private readonly answers = { active: new Answers(), ever: new Answers() };

  constructor(outline: Outline, state: State) {
    this.kinds = buildKinds(outline, state);
    [this.whole] = this.kinds;
    this.listed = this.kinds.filter(isListed);
  }

  kindNamed(name: string): Kind | undefined {
    return this.kinds.find((kind) => kind.name === name);
  }

  hasList(kind: Kind, parent: number): boolean {
    return kind.units.parentKind === kind.parent?.name && kind.units.listOf(parent) !== undefined;
  }

  /** The units of `kind` in a parent's latest list, less the ignored and those that name one that is not active. */
  children(kind: Kind, parent: number, reach: Reach = 'active'): Units {
    const list = (this.hasList(kind, parent) && kind.units.listOf(parent)) || NONE;
    const kept = kind.ignoresAny ? list.filter((unit) => !kind.isIgnored(kind.units.keyOf(unit))) : list;
    if (kind.refs.length === 0 || reach === 'ever') return kept;
    return kept.filter((unit) => kind.refs.every((step) => this.leadsToActive(kind, unit, step, reach)));
  }

  /** The units that the lists reach today. */
  active(kind: Kind): Units {
    return this.related(this.whole, 0, kind);
  }

  /** Every unit that was ever listed. */
  known(kind: Kind): Units {
    if (kind.cross) this.active(kind);
    const { length } = kind.units.ids;
    const known = getOrCreate(this.knownUnits, kind, () => []);
    while (known.length < length) known.push(known.length);
    return known;
  }

  isActive(kind: Kind, unit: number, reach: Reach = 'active'): boolean {
    if (!kind.parent) return true;
    if (kind.ignoresAny && kind.isIgnored(kind.units.keyOf(unit))) return false;
    for (const step of kind.steps) if (step.via !== 'of' && !this.leadsToActive(kind, unit, step, reach)) return false;
    if (!isListed(kind)) return !kind.hasTwoWaysUp || this.hasRelatedMembers(kind, unit);
    for (const parent of this.parents(kind, unit))
      if (this.isActive(kind.parent, parent, reach) && isOpen(kind, parent, reach)) return true;
    return false;
  }

  /** The active units of `to` that are related to a unit of `from`. If the kinds meet nowhere, all of them. */
  related(from: Kind, unit: number, to: Kind, reach: Reach = 'active'): Units {
    if (from === to) return [unit];
    if (!to.parent) return ONLY;
    if (from.parent && to.parent === from && isListed(to) && to.refs.length === 0)
      return isOpen(to, unit, reach) ? this.children(to, unit) : NONE;
    const meetings = from.meetings(to);
    if (meetings[0] === to) return this.unitsAbove(from, unit, to, reach);
    if (from.parent && meetings.length === 0) return this.related(this.whole, 0, to, reach);
    if (!from.parent && reach === 'ever') return this.known(to);
    if (typeof reach === 'function' && to.above.some(({ lister }) => lister)) return this.search(from, unit, to, reach);
    const plain = reach === 'ever' ? reach : 'active';
    const answers = this.answers[plain].between(from, to);
    const units = answers.get(unit) ?? this.search(from, unit, to, plain);
    if (units.length >= WORTH_KEEPING || !from.cross) answers.set(unit, units);
    return units;
  }

  /** Like `related`, with units that were dropped from their list or are ignored. */
  everRelated(from: Kind, unit: number, to: Kind): Units {
    return this.related(from, unit, to, 'ever');
  }

  /** The unit that expressions read as `unit.NAME`: the one that a column names, or the only one of a kind above. */
  namedUnit(kind: Kind, unit: number, name: string): { readonly kind: Kind; readonly unit: number } | undefined {
    const way = kind.named.get(name);
    const isRef = way?.[0]?.via === 'ref' && way[0].name === name;
    if (!way || (!isRef && kind.units.hasColumn(unit, name))) return undefined;
    const found = { kind, unit };
    for (const step of way) {
      const [next] = this.step(found.kind, found.unit, step);
      if (next === undefined) return undefined;
      [found.kind, found.unit] = [step.to, next];
    }
    return found;
  }

  /** Of a unit of a cross, the key of each member by its kind. */
  membersOf({ cross }: Kind, unit: number): Record<string, string> | undefined {
    const keyIn = (factor: Kind): string => factor.units.keyOf(cross?.memberOf(unit, factor) ?? 0);
    return cross && Object.fromEntries(cross.factors.map((factor) => [factor.name, keyIn(factor)]));
  }

  /** What a field adds to an identity: one of `UnitTable.fieldOf`, a named unit, or `NAME.FIELD` of one. */
  fieldOf(kind: Kind, unit: number, field: string): string | undefined {
    const { units, named } = kind;
    if (named.size === 0) return units.fieldOf(unit, field);
    if (field === '*' || (field === 'name' && kind.cross)) {
      const steps = kind.steps.filter(({ via }) => via !== 'of');
      return [
        units.fieldOf(unit, field),
        ...steps.map(({ name }) => this.fieldOf(kind, unit, `${name}.${field}`)),
      ].join('');
    }
    const dot = named.has(field) || units.hasColumn(unit, field) ? -1 : field.indexOf('.');
    const name = dot < 0 ? field : field.slice(0, dot);
    const other = this.namedUnit(kind, unit, name);
    if (!other) return units.fieldOf(unit, named.has(name) ? name : field);
    const rest = dot < 0 ? '*' : field.slice(dot + 1);
    const key = other.kind.units.keyOf(other.unit);
    return rest === 'id' ? key : `${key}: ${this.fieldOf(other.kind, other.unit, rest) ?? ''}`;
  }

  /** `to` is not above `from`. */
  private search(from: Kind, unit: number, to: Kind, reach: Reach): Units {
    const { cross } = to;
    if (cross && !to.hasTwoWaysUp) {
      return this.combine(to, cross, reach, (factor) => this.related(from, unit, factor, reach), true);
    }
    if (isAtOrBelow(to, from)) return this.unitsBelow(from, unit, to, reach);
    const sides = from.meetings(to).map((kind) => {
      const own = this.unitsAbove(from, unit, kind, reach);
      return { kind, own, units: union(own, (one) => this.related(kind, one, to, reach)) };
    });
    const [shortest, ...others] = sides.sort((a, b) => a.units.length - b.units.length);
    if (others.length === 0) return shortest?.units ?? NONE;
    return (shortest?.units ?? NONE).filter((other) =>
      others.every(({ kind, own }) => this.unitsAbove(to, other, kind, reach).some((one) => own.includes(one))),
    );
  }

  /** The units of `to` that a unit is or lies under. */
  private unitsAbove(from: Kind, unit: number, to: Kind, reach: Reach): Units {
    if (from === to) return [unit];
    let found = NONE;
    for (const step of from.steps) {
      if (!isAtOrBelow(step.to, to)) continue;
      const next = this.step(from, unit, step);
      const kept = reach === 'ever' ? next : next.filter((one) => this.isActive(step.to, one));
      const units = step.to === to ? kept : union(kept, (one) => this.unitsAbove(step.to, one, to, reach));
      found = found.length === 0 ? units : [...new Set([...found, ...units])];
    }
    return found;
  }

  /** The units of `to` that lie under a unit. */
  private unitsBelow(from: Kind, unit: number, to: Kind, reach: Reach): Units {
    const under = (kind: Kind): Units => this.related(from, unit, kind, reach);
    const steps = to.steps.filter((step) => isAtOrBelow(step.to, from));
    if (!isListed(to))
      return union(from.parent ? steps : steps.slice(0, 1), (step) => this.join(to, step.to, under(step.to), reach));
    const inLists = (): Units =>
      union(under(to.parent), (parent) => (isOpen(to, parent, reach) ? this.children(to, parent, reach) : NONE));
    if (!from.parent) return inLists();
    return union(steps, (step) => {
      if (step.via === 'of') return inLists();
      const naming = union(under(step.to), (one) => to.units.naming(step.name, step.to.units.keyOf(one)));
      return reach === 'ever' ? naming : naming.filter((one) => this.isActive(to, one, reach));
    });
  }

  /** The units of a cross whose factors are related, among those that have one of `some` as their member of `given`. */
  private join(kind: Kind, given: Kind, some: Units, reach: Reach): Units {
    const { cross } = kind;
    if (!cross) return NONE;
    return union(some, (member) =>
      this.combine(kind, cross, reach, (factor) => this.related(given, member, factor, reach), false),
    );
  }

  /** The units of a cross that have their members among `choices`. Unless `areFree`, members must also be related. */
  private combine(kind: Kind, cross: Cross, reach: Reach, choices: (factor: Kind) => Units, areFree: boolean): Units {
    const { factors } = cross;
    const lists = factors.map(choices);
    const units: number[] = [];
    const members: number[] = [];
    // A combination that was never active has no work to hold or to find.
    const mayAdd = (): boolean =>
      reach !== 'ever' || factors.every((factor, at) => this.isActive(factor, members[at] ?? 0));
    const fill = (at: number): void => {
      if (at < lists.length) {
        for (const member of lists[at] ?? NONE) {
          members[at] = member;
          fill(at + 1);
        }
      } else if (areFree || this.areRelated(factors, members)) {
        const unit = cross.find(members) ?? (mayAdd() ? cross.findOrAdd(members) : undefined);
        if (unit !== undefined && !(kind.ignoresAny && kind.isIgnored(kind.units.keyOf(unit)))) units.push(unit);
      }
    };
    fill(0);
    return units;
  }

  private hasRelatedMembers({ cross }: Kind, unit: number): boolean {
    const factors = cross?.factors ?? [];
    return this.areRelated(
      factors,
      factors.map((factor) => cross?.memberOf(unit, factor) ?? 0),
    );
  }

  private areRelated(kinds: readonly Kind[], units: Units): boolean {
    const above = (at: number, to: Kind): Units => this.unitsAbove(kinds[at] ?? to, units[at] ?? 0, to, 'active');
    return kinds.every((kind, at) =>
      kinds
        .slice(0, at)
        .every((other, before) =>
          kind.meetings(other).every((to) => above(at, to).some((one) => above(before, to).includes(one))),
        ),
    );
  }

  private step(kind: Kind, unit: number, { via, name, to }: Step): Units {
    if (via === 'of') return this.parents(kind, unit);
    const key =
      via === 'ref' ? kind.units.refOf(unit, name) : via === 'within' ? parentInKey(kind.units.keyOf(unit)) : undefined;
    const found = key === undefined ? kind.cross?.memberOf(unit, to) : to.units.find(key);
    return found === undefined ? NONE : [found];
  }

  private leadsToActive(kind: Kind, unit: number, step: Step, reach: Reach): boolean {
    const [next] = this.step(kind, unit, step);
    // A unit that the forecast makes up has no cells.
    if (next === undefined) return step.via === 'ref' && kind.units.refOf(unit, step.name) === undefined;
    return this.isActive(step.to, next, reach);
  }

  private parents(kind: Kind, unit: number): Units {
    return kind.units.parentKind === kind.parent?.name ? kind.units.parentsOf(unit) : NONE;
  }
}

/** What searches have found, until a list above either kind changes. A gather asks again each time that it wakes. */
class Answers {
  private readonly routes = new Map<Kind, Map<Kind, { version: number; byUnit: Map<number, Units> }>>();

  between(from: Kind, to: Kind): Map<number, Units> {
    let version = 0;
    for (const { units } of from.above) version += units.version;
    for (const { units } of to.above) version += units.version;
    const routes = getOrCreate(this.routes, from, () => new Map());
    if (routes.get(to)?.version !== version) routes.set(to, { version, byUnit: new Map() });
    return routes.get(to).byUnit;
  }
}

function isOpen(kind: ListedKind, parent: number, reach: Reach): boolean {
  return typeof reach !== 'function' || !kind.lister || reach(kind, parent);
}

function union<T>(items: readonly T[], expand: (item: T) => Units): Units {
  const first = items[0];
  if (first !== undefined && items.length === 1) return expand(first);
  const all = new Set<number>();
  for (const item of items) for (const member of expand(item)) all.add(member);
  return [...all];
}
