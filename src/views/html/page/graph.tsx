import type { JSX } from 'preact';
import { sum } from '../../../common/collections.ts';
import { grouped } from '../../../common/words.ts';
import type { TaskRow } from '../../report/totals.ts';
import type { PageData, TaskGraph } from '../types.ts';
import { type LinksToFailures, onTask } from './filter.ts';
import { describe, Section, Sign, sharesOf, worst } from './parts.tsx';

const PADDING = 9;
const LEAST_SHARE = 3;

export function Graph({ data: { graph, tasks }, showFailures }: LinksToFailures & { data: PageData }): JSX.Element {
  if (!graph) {
    const note =
      tasks.length > 0 ? 'It is too large to draw. The last table lists every task.' : 'No plan has been recorded yet.';
    return <Section id="graph" title="Task graph" note={note} />;
  }
  const rows = new Map(tasks.map((row) => [row.task, row]));
  return (
    <Section id="graph" title="Task graph" note="instances done, of those listed">
      <div class="scrolls graph" style={{ '--width': `${graph.width}px` }}>
        <svg viewBox={`0 0 ${graph.width} ${graph.height}`} aria-label="Tasks, each below those it waits for">
          {graph.arrows.map(({ line, head, dashed }) => (
            <g key={line} class="arrow">
              <path d={line} fill="none" stroke-dasharray={dashed ? '3 3' : undefined} />
              <path d={head} stroke="none" />
            </g>
          ))}
          {graph.boxes.map((box) => {
            const row = rows.get(box.task);
            const drawn = <Box key={box.task} box={box} row={row} />;
            return row?.failed ? (
              // biome-ignore lint/a11y/useValidAnchor: it does lead to that section, and narrows it too
              <a key={box.task} href="#failures" onClick={() => showFailures(onTask(box.task))}>
                {drawn}
              </a>
            ) : (
              drawn
            );
          })}
        </svg>
      </div>
    </Section>
  );
}

/** A task outside the selection has no row. */
function Box({ box, row }: { box: TaskGraph['boxes'][number]; row: TaskRow | undefined }): JSX.Element {
  const { x, y, width, height, task, label } = box;
  const state = row ? worst(row) : 'pending';
  const shares = row ? sharesOf(row) : [];
  const spare = width - 2 * PADDING - shares.length * LEAST_SHARE;
  const total = sum(shares.map(([, count]) => count));
  let right = PADDING;
  return (
    <g class={`box ${state}`} transform={`translate(${x - width / 2} ${y - height / 2})`} opacity={row ? 1 : 0.45}>
      <title>{`${task}: ${row ? describe(row) : 'not selected'}`}</title>
      <rect class="frame" width={width} height={height} rx={6} />
      {row && <Sign state={state} x={PADDING} y={7} />}
      <text x={PADDING + 19} y={18}>
        {label}
      </text>
      <text class="count" x={width - PADDING} y={18} text-anchor="end">
        {row && `${grouped(row.done)}/${grouped(row.total)}`}
      </text>
      {shares.map(([share, count]) => {
        const length = LEAST_SHARE + (spare * count) / total;
        right += length;
        return (
          <rect key={share} class={`share ${share}`} x={right - length} y={height - 9} width={length} height={4} />
        );
      })}
    </g>
  );
}
