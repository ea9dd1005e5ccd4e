import { group } from 'd3-array';
import stringWidth from 'string-width';
import { csvText } from '../../common/csv.ts';
import { oneLine } from '../../common/wording.ts';
import { counted, shortened } from '../../common/words.ts';
import type { EndRecord } from '../../journal/records.ts';
import type { UnitTable } from '../../journal/units.ts';
import type { Instance, UnitTask } from '../../plan/graph.ts';
import type { InstanceState } from '../../plan/overview.ts';
import type { Stage } from '../../plan/stages.ts';
import type { DrawnState, ShownState } from '../counts.ts';
import { factorsOf, type InstanceFields, named, shownStateOf, type View } from '../view.ts';

// Each row costs a read of the journal, so this table is no part of the whole report, and is read only as far as shown.

const MOST_ROWS = 20;
const LONGEST_CELL = 80;

/** By task, every instance of those that have results, so that one which is missing shows. */
export function instancesWithResults(view: View, selection: readonly Instance[] | undefined): Map<Stage, Instance[]> {
  const { graph, demand } = view.overview;
  const chosen = group(selection ?? [], ({ stage }) => stage);
  const all = (stage: Stage): Instance[] =>
    graph.unitTasksOf(stage).flatMap((unitTask) => graph.instancesOf(unitTask, demand.identities));
  // A state of format 1 does not say which tasks declare results, so there a verdict must.
  const seemsToHave = (instances: readonly Instance[]): boolean =>
    verdictAt(view, instances.find((instance) => instance.cell('successAt'))?.cell('successAt'))?.results !== undefined;
  return new Map(
    graph.declared
      .filter(({ hasResults }) => hasResults !== false)
      .map((stage): [Stage, Instance[]] => [stage, selection ? (chosen.get(stage) ?? []) : all(stage)])
      .filter(([stage, instances]) => instances.length > 0 && (stage.hasResults || seemsToHave(instances))),
  );
}

export function resultRowsOf(view: View, instances: readonly Instance[]): ResultRow[] {
  const { overview } = view;
  let last: { unitTask: UnitTask; states: InstanceState[] } | undefined;
  return instances.map((instance) => {
    const { stage, unit, unitTask, replica } = instance;
    if (last?.unitTask !== unitTask) last = { unitTask, states: overview.statesOf(unitTask) };
    const state = shownStateOf(overview, instance, last.states[replica]);
    const verdict = verdictAt(view, offsetOfResults(view, instance, state));
    return Object.assign(named(instance), {
      state: state === 'done' && overview.isSkipped(unitTask) ? ('skipped' as const) : state,
      columns: stage.of.cross ? crossedColumns(view, instance) : columnsOf(stage.of.units, unit),
      swept: stage.replicas?.sweeps?.[replica] ?? {},
      results: verdict?.results ?? {},
      result_texts: verdict?.resultTexts,
    });
  });
}

function columnsOf(units: UnitTable, unit: number): ResultRow['columns'] {
  const name = units.nameOf(unit);
  return name === units.idOf(unit) ? (units.columnsOf(unit) ?? {}) : { name, ...units.columnsOf(unit) };
}

/** `sample` for the id of each unit that was crossed, and `sample.sex` for its other columns. */
function crossedColumns({ overview }: View, instance: Instance): ResultRow['columns'] {
  const columns = factorsOf(overview.graph, instance).flatMap(({ kind: { name, units }, unit }) => {
    const id = units.idOf(unit);
    const others = Object.entries(columnsOf(units, unit)).filter(
      ([column, value]) => value !== id || ![name, 'id'].includes(column),
    );
    return [[name, id], ...others.map(([column, value]) => [`${name}.${column}`, value])];
  });
  return Object.fromEntries(columns);
}

/** Never of work that is out of date. An instance that failed a check has the values that it failed by. */
function offsetOfResults({ overview }: View, instance: Instance, state: ShownState): number {
  if (state === 'failed') return instance.cell('endAt');
  const isFinished = state === 'done' || state === 'warned';
  const isCurrent = isFinished && overview.demand.identities.isInstanceCurrent(instance.unitTask, instance.replica);
  return isCurrent ? instance.cell('successAt') : 0;
}

function verdictAt({ history }: View, offset = 0): EndRecord | undefined {
  return history.recordAt(offset);
}

export function resultsCsv(rows: readonly ResultRow[]): string {
  const grid = resultGrid(rows, ['instance', 'task', 'kind', 'unit', 'state']);
  return csvText([grid.head, ...grid.rows]).slice(0, -1);
}

/** A table for each task, since each has columns of its own. */
export function resultsText(view: View, byTask: ReadonlyMap<Stage, readonly Instance[]>, all: boolean): string {
  const fit = (cell: string): string => (all ? oneLine(cell) : shortened(oneLine(cell), LONGEST_CELL));
  const tables = [...byTask].map(([{ name }, instances]) => {
    const shown = all ? instances : instances.slice(0, MOST_ROWS);
    const { head, rows } = resultGrid(resultRowsOf(view, shown), ['instance', 'state']);
    const lines = plainTable([head, ...rows].map((row) => row.map(fit)));
    const left = instances.length - shown.length;
    if (left > 0) lines.push(`... and ${counted(left, 'more row')} (--all shows them)`);
    return `Results of ${name}\n  ${lines.join('\n  ')}`;
  });
  return tables.join('\n\n') || 'The table of results is empty.';
}

/** For tens of thousands of rows of one line each, which the usual table would take seconds over. */
function plainTable(rows: readonly (readonly string[])[]): string[] {
  const widthOf = (cell: string): number => (/^[ -~]*$/.test(cell) ? cell.length : stringWidth(cell));
  const widths: number[] = [];
  for (const row of rows) for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, widthOf(cell));
  const padded = (cell: string, at: number): string => cell + ' '.repeat((widths[at] ?? 0) - widthOf(cell));
  return rows.map((row) => row.map(padded).join('  ').trimEnd());
}

export interface ResultRow extends InstanceFields {
  readonly state: DrawnState;
  /** Its unit's, with its `name` if that is not the id. */
  readonly columns: Readonly<Record<string, string>>;
  readonly swept: Readonly<Record<string, string>>;
  readonly results: Readonly<Record<string, unknown>>;
  /** The results that a number would not print as they were matched, such as `210.290`. */
  readonly result_texts?: Readonly<Record<string, string>>;
}

export interface Grid {
  readonly head: readonly string[];
  readonly rows: readonly (readonly string[])[];
}

const GROUPS = { columns: 'unit', swept: 'sweep', results: 'result' } as const;

/** One column for each name. A name that would stand twice gets its source before it, as in `result.state`. */
export function resultGrid(rows: readonly ResultRow[], own: readonly ('state' | keyof InstanceFields)[]): Grid {
  const columns = (['columns', 'swept', 'results'] as const).flatMap((group) => {
    const names = new Set<string>();
    for (const row of rows) for (const name in row[group]) names.add(name);
    return [...names].map((name) => ({ group, name }));
  });
  const uses = new Map<string, number>();
  for (const name of [...own, ...columns.map((column) => column.name)]) uses.set(name, (uses.get(name) ?? 0) + 1);
  return {
    head: [...own, ...columns.map(({ group, name }) => (uses.get(name) === 1 ? name : `${GROUPS[group]}.${name}`))],
    rows: rows.map((row) => [
      ...own.map((field) => row[field]),
      ...columns.map(({ group, name }) => {
        const texts = group === 'results' ? row.result_texts : undefined;
        const values = texts && Object.hasOwn(texts, name) ? texts : row[group];
        return Object.hasOwn(values, name) ? textOf(values[name]) : '';
      }),
    ]),
  };
}

function textOf(value: unknown): string {
  return value === null ? '' : typeof value === 'object' ? JSON.stringify(value) : String(value);
}
