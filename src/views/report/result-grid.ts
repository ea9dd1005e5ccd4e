import type { DrawnState } from '../counts.ts';
import type { InstanceFields } from '../view.ts';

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
