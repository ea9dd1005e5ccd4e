import { parse } from 'node:path';
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { looksSecret } from '../../common/secrets.ts';
import { counted } from '../../common/words.ts';
import type { RecipeRequest } from '../types.ts';

/** The rows that `--row` picks, counted from 1, in order and each once. Without `--row` it is all of them. */
export function selectRows(selectors: readonly string[], count: number): number[] {
  const all = range(count).map((index) => index + 1);
  if (selectors.length === 0) return all;
  const parts = selectors.flatMap((selector) => selector.replace(/^\s*\[(.*)\]\s*$/, '$1').split(','));
  const picked = new Set(parts.flatMap((part) => rowsOf(part.replace(/\s/g, ''), all)));
  return all.filter((row) => picked.has(row));
}

function rowsOf(part: string, all: readonly number[]): number[] {
  const match = /^(-?[1-9]\d*)?(?:(:)(-?[1-9]\d*)?(?::([1-9]\d*)?)?)?$/.exec(part);
  if (!match || part === '') {
    throw new UserError(
      `--row "${part}" is not a row. Rows count from 1: write 3, 1,3, 1:4 (without 4), 1:6:2, 2: or -1 (the last).`,
    );
  }
  const [, start, isSlice, end, step = 1] = match;
  const rowAt = (text: string): number => (Number(text) < 0 ? all.length + 1 + Number(text) : Number(text));
  const first = start ? rowAt(start) : 1;
  const limit = end ? rowAt(end) : isSlice ? all.length + 1 : first + 1;
  const rows = all
    .slice(Math.max(first - 1, 0), Math.max(limit - 1, 0))
    .filter((_, index) => index % Number(step) === 0);
  if (rows.length === 0)
    throw new UserError(`--row ${part} picks nothing: the table has ${counted(all.length, 'row')}.`);
  return rows;
}

const MAX_LENGTH = 30;
const NODE_COLUMNS = ['SLURM_NODES', 'NUM_SLURM_NODES', 'NUM_NODES'];

export interface NamedBy {
  readonly jobName: string;
  readonly files: readonly string[];
  /** The cells that are not empty, by column. */
  readonly settings: ReadonlyMap<string, string>;
}

/** Safe as a file name, and unique by its number. */
export function jobNameOf(words: string, number: number): string {
  const stem = words
    .replace(/[^\w-]+/g, '_')
    .slice(0, MAX_LENGTH)
    .replace(/^[_-]+|[_-]+$/g, '');
  return `${stem || 'row'}_${String(number).padStart(3, '0')}`;
}

/** As in sflow: a row's `job_name`, or else what sets it apart from the others. */
export function rowNamer(rows: readonly NamedBy[]): (row: NamedBy, number: number) => string {
  const [first] = rows;
  const commonFiles = new Set(first?.files.filter((file) => rows.every(({ files }) => files.includes(file))));
  const commonColumns = new Set(
    [...(first?.settings ?? [])].flatMap(([column, cell]) =>
      rows.every(({ settings }) => settings.get(column) === cell) ? [column] : [],
    ),
  );
  return ({ jobName, files, settings }, number) => {
    const stems = files
      .filter((file) => !commonFiles.has(file))
      .map((file) => file.slice(0, file.length - parse(file).ext.length));
    const nodes = NODE_COLUMNS.flatMap((column) => (settings.has(column) ? `${settings.get(column)}n` : []));
    const cells = [...settings].flatMap(([column, cell]) =>
      commonColumns.has(column) || NODE_COLUMNS.includes(column) || cell.includes('/') || looksSecret(column, cell)
        ? []
        : cell,
    );
    const words = [...stems, ...nodes, ...cells].flatMap((part) => part.split(/[^A-Za-z\d]+/)).filter(Boolean);
    return jobNameOf(jobName || [...new Set(words)].join('_'), number);
  };
}

/** Many recipes, each to be handled apart. */
export interface Bulk {
  readonly header: readonly string[];
  readonly jobs: readonly BulkJob[];
}

export interface BulkJob {
  readonly name: string;
  /** One for each column of the header. */
  readonly cells: readonly string[];
  /** Throws what is wrong with this job alone. */
  request(): RecipeRequest;
}
