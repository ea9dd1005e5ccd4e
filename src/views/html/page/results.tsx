import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { grouped, inNaturalOrder } from '../../../common/words.ts';
import type { DrawnState } from '../../counts.ts';
import type { TaskResults } from '../types.ts';
import { wordsOf } from './filter.ts';
import { Section, Sign, Table, useMore } from './parts.tsx';

type Row = readonly string[];

interface Order {
  readonly column: number;
  readonly sign: 1 | -1;
}

export function Results({ results }: { results: readonly TaskResults[] }): JSX.Element | null {
  const [chosen, setChosen] = useState(0);
  const table = results[chosen];
  if (!table) return null;
  return (
    <Section id="results" title="Results" note="a row for each instance; a heading sorts by its column">
      {results.length > 1 && (
        <div class="controls">
          {results.map(({ task }, at) => (
            <button key={task} type="button" class="tab" aria-pressed={at === chosen} onClick={() => setChosen(at)}>
              <code>{task}</code>
            </button>
          ))}
        </div>
      )}
      <OfTask key={chosen} {...table} />
    </Section>
  );
}

function OfTask({ head, rows, total }: TaskResults): JSX.Element {
  const [query, setQuery] = useState('');
  const [order, setOrder] = useState<Order>();
  const isNumeric = useMemo(() => head.map((_, at) => rows.every((row) => !Number.isNaN(Number(row[at])))), [rows]);
  const sorted = useMemo(() => (order ? inOrder(rows, order, isNumeric[order.column] === true) : rows), [order]);
  const words = wordsOf(query);
  const found = sorted.filter((row) => words.every((word) => row.join('\n').toLowerCase().includes(word)));
  const [shown, more] = useMore(found, 10);
  const columns = head.map((name, column) => ({
    name,
    isNumeric: isNumeric[column] === true,
    order: order?.column === column ? order.sign : undefined,
    onSort: () => setOrder({ column, sign: order?.column === column && order.sign === 1 ? -1 : 1 }),
  }));
  const cells = shown.map(([instance, state, ...values]) => [
    <code key="instance">{instance}</code>,
    <span key="state" class="tally">
      <Sign state={state as DrawnState} /> {state}
    </span>,
    ...values,
  ]);
  return (
    <>
      <div class="controls">
        <input
          type="search"
          class="wide"
          placeholder="Search names and values"
          aria-label="Search the results"
          onInput={(event) => setQuery(event.currentTarget.value)}
        />
        <output class="note">
          {grouped(found.length)} of {grouped(rows.length)}
          {total > rows.length &&
            `; ${grouped(total - rows.length)} more are left out of this page, unless it is written with --all`}
        </output>
      </div>
      <Table head={columns} rows={cells} />
      {more}
    </>
  );
}

/** Empty cells come last either way. */
function inOrder(rows: readonly Row[], { column, sign }: Order, isNumeric: boolean): Row[] {
  return rows.toSorted(({ [column]: a = '' }, { [column]: b = '' }) => {
    if (a === '' || b === '') return Number(a === '') - Number(b === '');
    return sign * (isNumeric ? Number(a) - Number(b) : inNaturalOrder(a, b));
  });
}
