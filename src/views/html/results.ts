import { getOrCreate } from '../../common/collections.ts';
import { looksSecret } from '../../common/secrets.ts';
import { oneLine } from '../../common/wording.ts';
import { shortened } from '../../common/words.ts';
import { HIDDEN } from '../../recipe/concealed.ts';
import { type ResultRow, resultGrid } from '../report/result-grid.ts';
import type { Redact } from './redaction.ts';
import type { TaskResults } from './types.ts';

const OWN = ['instance', 'state'] as const;
const LONGEST_CELL = 200;

/** A table for each task, since each has columns of its own. The tasks share `most` rows equally. */
export function taskResultsOf(all: readonly ResultRow[], most: number, redact: Redact): TaskResults[] {
  const byTask = new Map<string, ResultRow[]>();
  for (const row of all) getOrCreate(byTask, row.task, () => []).push(row);
  const each = all.length <= most ? most : Math.ceil(most / byTask.size);
  return [...byTask].map(([task, own]) => {
    const { head, rows } = resultGrid(own.slice(0, each), OWN);
    const isSecret = head.map((name) => looksSecret(name, ''));
    const shown = (cell: string, column: number): string => {
      if (column < OWN.length || cell === '') return cell;
      if (isSecret[column]) return HIDDEN;
      return Number.isFinite(Number(cell)) ? cell : shortened(redact(oneLine(cell)), LONGEST_CELL);
    };
    return { task, total: own.length, head: head.map(oneLine), rows: rows.map((row) => row.map(shown)) };
  });
}
