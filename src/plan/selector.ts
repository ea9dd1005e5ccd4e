import picomatch from 'picomatch/posix';
import { range } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { alternativesTo } from '../common/nearest.ts';
import { idInKey } from '../journal/unit-keys.ts';
import { type Goal, isTarget, lastStagesOf } from './goals.ts';
import type { Graph, Instance, UnitTask } from './graph.ts';
import type { Identities } from './identities.ts';
import { isAtOrBelow, type Kind } from './kinds.ts';
import { replicaCount, type Stage, suffixOf } from './stages.ts';

/** `TASK`, `TASK[ID]` or `KIND=ID`, each part a glob. A task may be named with a replica's suffix, and a parent's own unit as `PARENT/ID`. */
export class Selector {
  readonly stages: readonly Stage[];
  private readonly kind: Kind | undefined;
  private readonly id: string | undefined;
  private readonly isId: (id: string) => boolean;
  private readonly isTask: (name: string) => boolean;

  constructor(
    readonly text: string,
    private readonly graph: Graph,
  ) {
    const [, name, assigned, bracketed] = /^([^=[]+)(?:=(.+)|\[(.+)\])?$/.exec(text) ?? [];
    if (name === undefined) throw new UserError(`"${text}" is not a selector. Write TASK, TASK[ID] or KIND=ID.`);
    this.id = assigned ?? bracketed;
    this.isId = picomatch(this.id ?? '*');
    this.isTask = assigned === undefined ? picomatch(name) : () => true;
    this.kind = assigned === undefined ? undefined : graph.kindNamed(name);
    if (assigned !== undefined && !this.kind) {
      const names = graph.kinds.map((kind) => kind.name);
      throw new UserError(`There is no kind of unit "${name}".${alternativesTo(name, names)}`);
    }
    const isNamed = (stage: Stage): boolean => this.replicasNamed(stage, replicaCount(stage)).length > 0;
    const named = graph.declared.filter((stage) => (this.kind ? isOn(stage, this.kind) : isNamed(stage)));
    if (named.length === 0 && !this.kind) {
      const names = graph.stages.map((stage) => stage.name);
      const advice = name.includes('/') ? ' A file is chosen by the instance that makes it, as TASK[ID].' : '';
      throw new UserError(`There is no task "${name}".${advice}${alternativesTo(name, names)}`);
    }
    this.stages = named.filter((stage) => this.id === undefined || stage.of.parent);
    if (named.length > this.stages.length && this.stages.length === 0) {
      throw new UserError(`"${name}" has no for_each, so it takes no [ID].`);
    }
  }

  /** Among the active units, or with `ever` among all that were once listed. */
  unitTasks(ever = false): UnitTask[] {
    const { graph } = this;
    const unitTasks = this.stages.flatMap((stage) =>
      (ever && this.id !== undefined ? graph.known(stage.of) : graph.active(stage.of))
        .filter((unit) => this.matches(stage.of, unit))
        .map((unit) => graph.unitTask(stage, unit)),
    );
    if (unitTasks.length === 0 && this.id !== undefined) throw this.noSuchUnit(this.id);
    return unitTasks;
  }

  includes(unitTask: UnitTask): boolean {
    const { stage, unit } = this.graph.instance(unitTask);
    return this.stages.includes(stage) && this.matches(stage.of, unit);
  }

  instances(identities: Identities): Instance[] {
    return this.unitTasks(true).flatMap((unitTask) =>
      this.replicasNamed(this.graph.stageOf(unitTask), identities.widthOf(unitTask)).map((replica) =>
        this.graph.instance(unitTask, replica),
      ),
    );
  }

  /** What `--only` runs. With `until`, those stages take the place of its own. */
  goals(until?: readonly Stage[]): Goal[] {
    const { kind, graph } = this;
    const kinds = kind ? [kind] : [...new Set(this.stages.map(({ of }) => of))];
    const mayYetAppear = graph.listed
      .filter((above) => above.lister && kinds.some((of) => isAtOrBelow(of, above)))
      .some((above) => !graph.active(above.parent).every((parent) => graph.hasList(above, parent)));
    const isListed = kinds.some((of) => graph.active(of).some((unit) => this.matches(of, unit)));
    if (this.id !== undefined && !mayYetAppear && !isListed) throw this.noSuchUnit(this.id);
    return kinds.flatMap((of) => {
      const isLast = ({ dependents }: Stage): boolean =>
        !dependents.some(({ from, orderOnly }) => !orderOnly && isAtOrBelow(from.of, of));
      const below = graph.stages.filter((stage) => stage.of !== of && (isTarget(stage) || isLast(stage)));
      const own = kind ? [...lastStagesOf(kind), ...below] : this.stages.filter((stage) => stage.of === of);
      const within =
        this.id === undefined ? undefined : { kind: of, matches: (unit: number) => this.matches(of, unit) };
      return (until ?? own)
        .filter((stage) => !within || isAtOrBelow(stage.of, of))
        .map((stage) => ({
          stage,
          within,
          isNamed: until !== undefined || !kind,
          replicas: until || kind ? undefined : this.someReplicasOf(stage),
        }));
    });
  }

  /** By its id or its name. Under `KIND=ID`, a unit of a cross goes by its member of that kind. */
  private matches(of: Kind, unit: number): boolean {
    if (this.id === undefined) return true;
    const { kind = of } = this;
    const own = kind === of ? unit : of.cross?.memberOf(unit, kind);
    if (own === undefined) return false;
    const [key, name] = [kind.units.keyOf(own), kind.units.nameOf(own)];
    return this.isId(key) || (key.includes('/') && this.isId(idInKey(key))) || (name !== key && name === this.id);
  }

  /** A sequential replica needs those before it, and a split's chunks only mean something together. */
  private someReplicasOf(stage: Stage): number[] | undefined {
    if (!stage.replicas || stage.replicas.split || this.isTask(stage.name)) return undefined;
    const named = this.replicasNamed(stage, stage.replicas.suffixes.length);
    return stage.replicas.sequential ? range(named.reduce((most, replica) => Math.max(most, replica + 1), 0)) : named;
  }

  private replicasNamed(stage: Stage, width: number): number[] {
    if (this.isTask(stage.name)) return range(width);
    return stage.replicas
      ? range(width).filter((replica) => this.isTask(`${stage.name}_${suffixOf(stage, replica)}`))
      : [];
  }

  private noSuchUnit(id: string): UserError {
    const kind = this.kind ?? this.stages[0]!.of;
    const ids = this.graph.active(kind).map((unit) => kind.units.keyOf(unit));
    return new UnlistedUnit(`No listed ${kind.name} matches "${id}".${alternativesTo(id, ids)}`);
  }
}

function isOn({ of }: Stage, kind: Kind): boolean {
  return of === kind || of.cross?.factors.includes(kind) === true;
}

/** No list holds the unit, though one that is still to be made may. */
export class UnlistedUnit extends UserError {}
