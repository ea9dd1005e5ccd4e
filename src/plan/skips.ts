import type { EndRecord, ListRecord } from '../journal/records.ts';
import type { UnitTask } from './graph.ts';
import type { Identities } from './identities.ts';

/** A skipped unit task counts as a success that made nothing and listed no units. */
export function skipRecordsOf(identities: Identities, unitTask: UnitTask, at: number): (ListRecord | EndRecord)[] {
  const { graph } = identities;
  const { lists, products, kind: parentKind } = graph.stageOf(unitTask);
  const parent = graph.keyOf(unitTask).unit;
  const basis = identities.basisOf(unitTask);
  const stamps = products.length > 0 ? Object.fromEntries(products.map(({ name }) => [name, null])) : undefined;
  const skipped = basis.when === 'false' ? 'when' : 'empty_split';
  return [
    ...lists.map(({ name }): ListRecord => ({ t: 'list', kind: name, parentKind, parent, units: [] })),
    ...graph.instancesOf(unitTask, identities).map(({ key, replica }): EndRecord => {
      const identity = identities.instanceIdentity(unitTask, replica);
      return { t: 'end', ...key, at, identity, basis, stamps, skipped };
    }),
  ];
}
