import { existsSync, readFileSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { getOrCreate } from '../../common/collections.ts';
import { messageOf, UserError } from '../../common/errors.ts';
import { didYouMean } from '../../common/nearest.ts';
import { packageRoot } from '../../common/package-root.ts';
import { remark } from '../../common/print.ts';
import { formatSize } from '../../common/quantities.ts';
import { parseTable, type Row, type Table } from '../../common/table-file.ts';
import { decodeText } from '../../common/text-file.ts';
import { splitWords } from '../extra-args.ts';
import { mergeFragments } from '../merge.ts';
import { childOf } from '../tree.ts';
import type { RecipeRequest } from '../types.ts';
import { type Bulk, type NamedBy, rowNamer, selectRows } from './rows.ts';

const MAX_SIZE = 16 * 1024 * 1024;

interface Entry extends NamedBy, Row {
  readonly missableTasks: readonly string[];
}

/** The chosen rows of a `--bulk-input` table. A fault of the whole table is thrown now, that of one row later. */
export function readBulkInput(base: RecipeRequest, csv: string, selectors: readonly string[]): Bulk {
  const path = [base.cwd, join(packageRoot, 'fragments')].map((folder) => resolve(folder, csv)).find(existsSync);
  if (!path) throw new UserError(`--bulk-input: there is no file ${resolve(base.cwd, csv)}.`);
  const { header, rows, delimiter } = readTable(path, csv);
  const entries = rows.map((row) => entryOf(row, header));
  const chosen = new Set(selectRows(selectors, rows.length));
  // Each list of files is read once.
  const known = new Map<string, ColumnTarget[]>();
  const targetsOf = (files: readonly string[]): ColumnTarget[] =>
    getOrCreate(known, files.join('\0'), () => targetsIn(base.cwd, files));

  // A name that is not beside the table is sought as -f would seek it.
  const beside = (file: string): string => [resolve(dirname(path), file)].find(existsSync) ?? file;
  const filesOf = (entry: Entry): string[] => [...base.files, ...entry.files.map(beside)];

  function checkColumns(): void {
    let unmatched = header.filter((column) => !reservedAs(column));
    const declared = new Set<ColumnTarget>();
    let allRead = true;
    for (const entry of entries) {
      if (unmatched.length === 0) return;
      try {
        const own = targetsOf(filesOf(entry));
        for (const target of own) declared.add(target);
        unmatched = unmatched.filter((column) => !targetOf(column, own));
      } catch (error) {
        if (!(error instanceof UserError)) throw error;
        allRead = false;
      }
    }
    // Files that cannot be read may declare the column. Their own row reports them.
    if (!unmatched[0] || !allRead) return;
    const hint = didYouMean(unmatched[0], [...[...declared].map(({ name }) => name), ...RESERVED]);
    throw new UserError(`${csv}: column "${unmatched[0]}" names no variable or artifact of any row's files.${hint}`);
  }

  function requestFor(entry: Entry): RecipeRequest {
    const place = `${csv}:${entry.line}`;
    const files = filesOf(entry);
    if (files.length === 0) throw new UserError(`${place}: this row names no recipe under ${FILES_COLUMN}.`);
    const own = targetsOf(files);
    const given = { set: new Map<string, string>(), artifacts: new Map<string, string>() };
    for (const [column, cell] of entry.settings) {
      const target = targetOf(column, own);
      if (!target) {
        const names = own.map(({ name }) => name);
        const hint = didYouMean(column, names) || ' Leave its cell empty.';
        throw new UserError(`${place}: the files of this row declare no variable or artifact "${column}".${hint}`);
      }
      if (given[target.kind].has(target.name)) throw new UserError(`${place}: two columns set ${target.name}.`);
      if (target.isNumber && /^-?\d+,\d+$/.test(cell)) {
        const doubt = `${place}: ${column} is "${cell}", where the recipe has a number.`;
        // A list such as 16,32 is sflow's usage, but only a decimal comma makes a spreadsheet write semicolons.
        if (delimiter === ';' || /^-?0,/.test(cell))
          throw new UserError(`${doubt} Write it with a point, not a comma.`);
        remark(`warning: ${doubt} It is passed on as text.`);
      }
      given[target.kind].set(target.name, cell);
    }
    const underCommandLine = (kind: ColumnTarget['kind']): string[] => {
      const winning = base[kind] ?? [];
      const isKept = ([name]: [string, string]): boolean => !winning.some((setting) => setting.startsWith(`${name}=`));
      return [...[...given[kind]].filter(isKept).map((setting) => setting.join('=')), ...winning];
    };
    const missableTasks = [...(base.missableTasks ?? []), ...entry.missableTasks];
    return { ...base, files, missableTasks, set: underCommandLine('set'), artifacts: underCommandLine('artifacts') };
  }

  checkColumns();
  const nameOf = rowNamer(entries);
  const jobs = entries.flatMap((entry, index) =>
    chosen.has(index + 1)
      ? { name: nameOf(entry, index + 1), cells: entry.cells, request: () => requestFor(entry) }
      : [],
  );
  return { header, jobs };
}

function readTable(path: string, csv: string): Table {
  let bytes: Buffer;
  try {
    if (statSync(path).size > MAX_SIZE) throw new Error(`it is over the limit of ${formatSize(MAX_SIZE)}.`);
    bytes = readFileSync(path);
  } catch (error) {
    throw new UserError(`Cannot read ${csv}: ${messageOf(error)}`);
  }
  const table = parseTable(decodeText(bytes, csv), csv, [FILES_COLUMN]);
  const reserved = table.header.flatMap((column) => reservedAs(column) ?? []);
  const twice = reserved.find((column, index) => reserved.indexOf(column) < index);
  if (twice) throw new UserError(`${csv}: two columns are both ${twice}.`);
  if (!reserved.includes(FILES_COLUMN)) {
    throw new UserError(
      `${csv}: the header needs a column ${FILES_COLUMN} for each row's recipes. It has ${table.header.join(', ')}.`,
    );
  }
  if (table.rows.length === 0) throw new UserError(`${csv}: there is no row under the header.`);
  return table;
}

function entryOf(row: Row, header: readonly string[]): Entry {
  const cell = (name: Reserved): string => row.cells[header.findIndex((column) => reservedAs(column) === name)] ?? '';
  const settings = header.flatMap((column, index): [string, string][] =>
    reservedAs(column) || !row.cells[index] ? [] : [[column, row.cells[index]]],
  );
  return {
    ...row,
    jobName: cell('job_name'),
    // A lone apostrophe is part of a name.
    files: splitWords(cell(FILES_COLUMN)) ?? cell(FILES_COLUMN).split(/\s+/),
    missableTasks: cell('missable_tasks').match(/\S+/g) ?? [],
    settings: new Map(settings),
  };
}

/** What `run --bulk-input CSV --row N` runs: the row's files and settings, joined to those of the command line. */
export function requestForRow(base: RecipeRequest, csv: string, rows: readonly string[]): RecipeRequest {
  const [job, ...others] = rows.length > 0 ? readBulkInput(base, csv, rows).jobs : [];
  if (!job || others.length > 0) {
    throw new UserError('run takes exactly one --row of --bulk-input. For several, use batch --bulk-input.');
  }
  return job.request();
}

export const FILES_COLUMN = 'sflow_config_file';
const RESERVED = [FILES_COLUMN, 'job_name', 'missable_tasks'] as const;
type Reserved = (typeof RESERVED)[number];

/** `Job Name` is `job_name`. */
const loosely = (name: string): string => name.toLowerCase().replace(/[\s-]+/g, '_');

function reservedAs(column: string): Reserved | undefined {
  return RESERVED.find((name) => name === loosely(column));
}

/** What a column sets. */
interface ColumnTarget {
  readonly name: string;
  readonly kind: 'set' | 'artifacts';
  /** The recipe gives it a number. */
  readonly isNumber: boolean;
}

const DECLARATIONS = [
  ['set', 'variables'],
  ['set', 'workflow', 'variables'],
  ['artifacts', 'artifacts'],
] as const;

/** The variables and artifacts that some files declare. */
function targetsIn(cwd: string, files: readonly string[]): ColumnTarget[] {
  const tree = mergeFragments(cwd, files);
  return DECLARATIONS.flatMap(([kind, ...path]) => {
    const declared = childOf(tree, ...path);
    return [...(declared?.kind === 'map' ? declared.entries.keys() : [])].map((name) => {
      const value = childOf(declared, name, 'value');
      return { name, kind, isNumber: value?.kind === 'scalar' && value.plain && !Number.isNaN(Number(value.text)) };
    });
  });
}

/** Another spelling will do where only one name fits. */
export function targetOf(column: string, targets: readonly ColumnTarget[]): ColumnTarget | undefined {
  const alike = targets.filter(({ name }) => loosely(name) === loosely(column));
  const isPlain = alike.every(({ name }) => name === alike[0]?.name);
  return alike.find(({ name }) => name === column) ?? (isPlain ? alike[0] : undefined);
}
