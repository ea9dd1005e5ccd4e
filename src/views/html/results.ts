import { sum } from '../../common/collections.ts';
import { looksSecret } from '../../common/secrets.ts';
import { oneLine } from '../../common/wording.ts';
import { shortened } from '../../common/words.ts';
import type { Instance } from '../../plan/graph.ts';
import { HIDDEN } from '../../recipe/concealed.ts';
import { resultGrid } from '../report/result-grid.ts';
import { instancesWithResults, resultRowsOf } from '../report/results.ts';
import type { View } from '../view.ts';
import type { Redact } from './redaction.ts';
import type { TaskResults } from './types.ts';

const OWN = ['instance', 'state'] as const;
const LONGEST_CELL = 200;

/** A table for each task, since each has columns of its own. The tasks share `most` rows equally. */
export function taskResultsOf(
  view: View,
  selection: readonly Instance[] | undefined,
  most: number,
  redact: Redact,
): TaskResults[] {
  const byTask = instancesWithResults(view, selection);
  const each = sum([...byTask.values()].map(({ length }) => length)) <= most ? most : Math.ceil(most / byTask.size);
  return [...byTask].map(([{ name: task }, own]) => {
    const { head, rows } = resultGrid(resultRowsOf(view, own.slice(0, each)), OWN);
    const isSecret = head.map((name) => looksSecret(name, ''));
    const shown = (cell: string, column: number): string => {
      if (column < OWN.length || cell === '') return cell;
      if (isSecret[column]) return HIDDEN;
      return Number.isFinite(Number(cell)) ? cell : shortened(redact(oneLine(cell)), LONGEST_CELL);
    };
    return { task, total: own.length, head: head.map(oneLine), rows: rows.map((row) => row.map(shown)) };
  });
}
