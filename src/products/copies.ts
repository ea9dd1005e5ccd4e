// The copies that lie beside products: NAME.spflow-failed and NAME.spflow-kept-TIME.
import { sum } from '../common/collections.ts';
import type { History } from '../journal/history.ts';
import { contentsOf } from './contents.ts';
import { type Mover, remove } from './moving.ts';
import { compareWithStamp } from './stamp.ts';

/** A failed attempt's copy that someone has worked on since counts as kept, since it is no longer only ours. */
export async function examineCopy(
  { state }: History,
  path: string,
): Promise<{ is: 'failed' | 'kept' | 'absent'; bytes: number }> {
  const [stamp, now] = [state.aside.get(path), await contentsOf(path)];
  if (!now || stamp === undefined) return { is: 'absent', bytes: 0 };
  const comparison = stamp && (await compareWithStamp(stamp, now, false));
  const isAsLeft = comparison && comparison.is !== 'changed' && comparison.gained.length === 0;
  return { is: isAsLeft ? 'failed' : 'kept', bytes: sum(now.entries.map(({ size }) => size)) };
}

/** Says whether it did. It stays in the journal until it is gone, so a kill leaves the rest to be offered again. */
export async function removeCopy({ journal }: Mover, path: string, agreed: 'failed' | 'kept'): Promise<boolean> {
  const { is } = await examineCopy(journal, path);
  if (is !== agreed && is !== 'failed') return false;
  await remove(path);
  journal.record({ t: 'swept', path });
  return true;
}
