import { idInKey } from '../journal/unit-keys.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Text } from '../recipe/types.ts';
import { isAtOrBelow, type Kind } from './kinds.ts';
import type { Resolver } from './resolver.ts';
import type { Stage } from './stages.ts';

/** Stops where two parents list one id, and the recipe does not settle whether that is one unit or two. */
export class Sharing {
  private readonly lookingUp = new Map<Kind, Stage | undefined>();
  /** By kind and id, the unit that has the folder which that id alone names. */
  private readonly folderOwners = new Map<string, string>();

  constructor(private readonly resolver: Resolver) {}

  /** Whether any list of this kind could fail the check. */
  isInDoubt(kind: Kind): boolean {
    const { shared, dir } = this.resolver.declarationOf(kind);
    return shared === undefined ? this.stageLookingUp(kind) !== undefined : !shared && readsOnlyId(dir);
  }

  /** `keys` are in the list of `parent`. `stands` says whether another parent's list is still to be believed. */
  check(kind: Kind, parent: number, keys: readonly string[], stands: (other: number) => boolean): void {
    if (!this.isInDoubt(kind)) return;
    const isOwn = this.resolver.declarationOf(kind).shared === false;
    const isOther = (other: number): boolean =>
      other !== parent && stands(other) && this.resolver.graph.isActive(kind.parent ?? kind, other);
    for (const key of keys.filter((one) => !kind.isIgnored(one))) {
      const twin = kind.units.find(isOwn ? this.folderOwner(kind, key) : key);
      const other = twin === undefined ? undefined : kind.units.parentsOf(twin).find(isOther);
      if (other !== undefined) this.refuse(kind, idInKey(key), [other, parent]);
      if (isOwn) this.folderOwners.set(`${kind.name} ${idInKey(key)}`, key);
    }
  }

  private folderOwner(kind: Kind, key: string): string {
    return this.folderOwners.get(`${kind.name} ${idInKey(key)}`) ?? key;
  }

  private refuse(kind: Kind, id: string, parents: readonly number[]): never {
    const { at, dir, shared } = this.resolver.declarationOf(kind);
    const { name: above, units } = kind.parent ?? kind;
    const listers = parents.map((parent) => `${above} ${units.ids[parent]}`).sort();
    const fact = `${kind.name} ${id} is listed by both ${listers.join(' and ')}`;
    if (shared === false) {
      const example = `\${{ parent.dir }}/${kind.name}/\${{ unit.id }}`;
      fail(`${fact}, and "dir" would give the two one folder. Let it read the parent:\n    dir: ${example}`, dir.at);
    }
    fail(
      `${fact}, and task "${this.stageLookingUp(kind)?.name}" reads or waits for what is above it. ` +
        `Add one of these lines to the unit kind "${kind.name}":\n` +
        `    shared: false   # each ${above} has its own ${id}\n` +
        `    shared: true    # ${id} is one ${kind.name}, made once for every ${above} that lists it`,
      at,
    );
  }

  /** A task whose result can depend on which parents a unit of this kind has. */
  private stageLookingUp(kind: Kind): Stage | undefined {
    if (!this.lookingUp.has(kind)) {
      const { graph } = this.resolver;
      const looksUp = ({ of, dependencies, unitSets }: Stage): boolean =>
        [...Object.keys(unitSets), ...dependencies.map(({ task }) => graph.stageNamed(task)?.kind ?? '')]
          .flatMap((name) => of.meetings(graph.kindNamed(name) ?? graph.whole))
          .some((above) => isAtOrBelow(kind.parent ?? kind, above));
      this.lookingUp.set(
        kind,
        graph.declared.find((stage) => isAtOrBelow(stage.of, kind) && looksUp(stage)),
      );
    }
    return this.lookingUp.get(kind);
  }
}

function readsOnlyId({ references }: Text): boolean {
  return !references.some(
    ({ path: [root, field] }) => root === 'parent' || (root === 'unit' && field !== 'id' && field !== 'name'),
  );
}
