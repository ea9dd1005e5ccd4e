import type { ComponentChildren, JSX, RefObject } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { grouped, someOf } from '../../../common/words.ts';
import type { Counts } from '../../../plan/overview.ts';
import type { DrawnState } from '../../counts.ts';

interface SectionProps {
  readonly id: string;
  readonly title: string;
  readonly note?: ComponentChildren;
  readonly children?: ComponentChildren;
}

export function Section({ id, title, note, children }: SectionProps): JSX.Element {
  return (
    <section id={id} aria-labelledby={`${id}-title`}>
      <div class="heading">
        <h2 id={`${id}-title`}>{title}</h2>
        {note && <p class="note">{note}</p>}
      </div>
      {children}
    </section>
  );
}

interface Column {
  readonly name: string;
  readonly isNumeric: boolean;
  /** Set while the rows are sorted by it. */
  readonly order?: 1 | -1;
  onSort?(): void;
}

interface TableProps {
  /** A text that ends in `#` stands over numbers. */
  readonly head: readonly (string | Column)[];
  readonly rows: readonly (readonly ComponentChildren[])[];
}

/** One that is too wide scrolls, and names the columns that are out of sight, since a telephone draws no scroll bar. */
export function Table({ head, rows }: TableProps): JSX.Element {
  const [box, width] = useWidth();
  const [unseen, setUnseen] = useState('');
  const columns = head.map(
    (one): Column => (typeof one === 'string' ? { name: one.replace(/#$/, ''), isNumeric: one.endsWith('#') } : one),
  );
  const classOf = (at: number): string | undefined => (columns[at]?.isNumeric ? 'number' : undefined);
  const look = (): void => {
    const edge = (box.current?.getBoundingClientRect().right ?? 0) + 1;
    const cells = [...(box.current?.querySelectorAll('th') ?? [])];
    const endOf = (cell: Element): number =>
      cell.getBoundingClientRect().right - Number.parseFloat(getComputedStyle(cell).paddingRight);
    const beyond = columns.filter((_, at) => cells[at] && endOf(cells[at]) > edge);
    setUnseen(
      someOf(
        beyond.map(({ name }) => name),
        4,
      ),
    );
  };
  useLayoutEffect(look, [width, rows]);
  const scroll = (): void => box.current?.scrollBy({ left: width * 0.8 });
  const isWide = box.current !== null && box.current.scrollWidth > box.current.clientWidth;
  return (
    <div>
      {(unseen || isWide) && (
        <button type="button" class="link unseen" disabled={!unseen} onClick={scroll}>
          {unseen ? `More to the right: ${unseen} →` : '← More to the left'}
        </button>
      )}
      <div class="scrolls" ref={box} onScroll={look}>
        <table>
          <thead>
            <tr>
              {columns.map(({ name, order, onSort }, at) => (
                <th
                  key={at}
                  scope="col"
                  class={classOf(at)}
                  aria-sort={order && (order > 0 ? 'ascending' : 'descending')}
                >
                  {onSort ? (
                    <button type="button" class="link" onClick={onSort}>
                      {name}
                    </button>
                  ) : (
                    name
                  )}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((cells, row) => (
              <tr key={row}>
                {cells.map((cell, at) => (
                  <td key={at} class={classOf(at)}>
                    {cell}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </div>
  );
}

const MORE = 100;

/** The first of a long list, and a button that shows more of it. */
export function useMore<T>(all: readonly T[], atFirst = 25): [readonly T[], JSX.Element | false] {
  const [most, setMost] = useState(atFirst);
  const button = all.length > most && (
    <button type="button" class="more" onClick={() => setMost(most + MORE)}>
      Show {Math.min(MORE, all.length - most)} more
    </button>
  );
  return [all.slice(0, most), button];
}

/** The width of the element that is given the reference; 0 until it has been laid out. */
export function useWidth(): [RefObject<HTMLDivElement | null>, number] {
  const box = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => entry && setWidth(Math.floor(entry.contentRect.width)));
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  return [box, width];
}

const DAY = new Intl.DateTimeFormat('en-GB', { day: 'numeric', month: 'short', year: 'numeric' });
const CLOCK = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });

export const dayOf = (at: number): string => DAY.format(at);
export const clockOf = (at: number): string => CLOCK.format(at);
export const timeOf = (at: number): string => `${dayOf(at)} ${clockOf(at)}`;

/** Each state has a sign as well as a colour: SVG path data, stroked in a square of side 10. */
export const SIGNS: Readonly<Record<DrawnState, string>> = {
  done: 'M2.7 5.2 4.4 6.9 7.4 3.4',
  skipped: 'M3 7 7 3',
  warned: 'M5 2.4V5.4M5 7.5V7.6',
  running: 'M3.8 3 7 5 3.8 7Z',
  pending: 'M5 4.95V5.05',
  blocked: 'M2.7 5H7.3',
  failed: 'M3 3 7 7M7 3 3 7',
};

export const STATES = Object.keys(SIGNS) as DrawnState[];

/** The states that something is in. Unlike in `Counts`, `warned` and `skipped` are no part of `done`. */
export function sharesOf(counts: Counts): [DrawnState, number][] {
  return STATES.map((state): [DrawnState, number] => [
    state,
    (counts[state] ?? 0) - (state === 'done' ? counts.warned + (counts.skipped ?? 0) : 0),
  ]).filter(([, count]) => count > 0);
}

export function describe(counts: Counts): string {
  return (
    sharesOf(counts)
      .map(([state, count]) => `${grouped(count)} ${state}`)
      .join(', ') || 'no instances'
  );
}

export function worst(counts: Counts): DrawnState {
  const order: DrawnState[] = ['failed', 'running', 'blocked', 'pending', 'warned', 'done', 'skipped'];
  const shares = new Map(sharesOf(counts));
  return order.find((state) => shares.has(state)) ?? 'pending';
}

export function Sign({ state, x, y }: { state: DrawnState; x?: number; y?: number }): JSX.Element {
  return (
    <svg class={`sign ${state}`} x={x} y={y} width={13} height={13} viewBox="0 0 10 10" aria-hidden="true">
      <rect width={10} height={10} rx={2.5} />
      <path d={SIGNS[state]} />
    </svg>
  );
}

export function StateCount({ state, count }: { state: DrawnState; count: number }): JSX.Element {
  return (
    <span class="tally">
      <Sign state={state} /> {grouped(count)} {state}
    </span>
  );
}

/** One failure in a million still shows. */
export function Bar({ counts }: { counts: Counts }): JSX.Element {
  return (
    <div class="bar" role="img" aria-label={describe(counts)}>
      {sharesOf(counts).map(([state, count]) => (
        <span key={state} class={state} style={{ flexGrow: count }} />
      ))}
    </div>
  );
}
