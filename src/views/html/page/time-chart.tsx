import { scaleTime } from 'd3-scale';
import { area, curveStepAfter } from 'd3-shape';
import type { ComponentChildren, JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { formatDuration } from '../../../common/quantities.ts';
import type { RunData, TimelineData } from '../types.ts';
import { clockOf, dayOf, timeOf, useWidth } from './parts.tsx';

const HEAD = 20;
const FOOT = 20;
const RIGHT = 42;
/** Roughly, of a character of the labels. */
export const CHARACTER = 6.7;

/** Where a chart over the runs may draw. */
export interface Plot {
  readonly left: number;
  readonly right: number;
  xOf(bin: number, run?: RunData): number;
  /** SVG path data for the area under values that begin at a bin, broken between runs. */
  areaOf(values: readonly number[], firstBin: number, yOf: (value: number) => number): string;
}

interface Props {
  readonly past: TimelineData;
  readonly label: string;
  readonly height: number;
  /** What is shown until a moment is picked. */
  readonly summary: string;
  describe(bin: number, run: RunData): string;
  draw(plot: Plot): ComponentChildren;
}

/** The runs side by side, and a cursor that follows the pointer or the arrow keys. */
export function TimeChart({ past, label, height, summary, describe, draw }: Props): JSX.Element {
  const [box, width] = useWidth();
  const [bin, setBin] = useState<number>();
  const plot = useMemo(() => plotOf(past, width), [past, width]);
  const drawing = useMemo(
    () => (
      <>
        {past.runs.map((run) => (
          <RunFrame key={run.firstBin} run={run} plot={plot} height={height} />
        ))}
        {draw(plot)}
      </>
    ),
    [past, plot, height, draw],
  );
  const cursor = bin === undefined ? undefined : { bin, run: runAt(past, bin) };
  const reading = cursor ? `${timeOf(middleOf(cursor.run, cursor.bin))}: ${describe(cursor.bin, cursor.run)}` : summary;
  const point = ({ clientX, currentTarget }: PointerEvent & { currentTarget: Element }): void => {
    const x = clientX - currentTarget.getBoundingClientRect().left;
    const under = Array.from({ length: past.bins }, (_, each) => each).findLast((each) => plot.xOf(each) <= x);
    setBin(x <= plot.right ? under : undefined);
  };
  const step = (event: KeyboardEvent): void => {
    const by = { ArrowLeft: -1, ArrowRight: 1, Home: -past.bins, End: past.bins }[event.key];
    if (!by) return;
    event.preventDefault();
    setBin(Math.max(0, Math.min(past.bins - 1, (bin ?? -1) + by * (event.shiftKey ? 10 : 1))));
  };
  return (
    <>
      <div
        ref={box}
        class="scrolls tall"
        role="slider"
        tabIndex={0}
        aria-label={label}
        aria-valuemin={0}
        aria-valuemax={past.bins - 1}
        aria-valuenow={bin ?? 0}
        aria-valuetext={reading}
        onPointerMove={point}
        onPointerLeave={() => setBin(undefined)}
        onKeyDown={step}
      >
        <svg class="chart" width={width} height={HEAD + height + FOOT} aria-hidden="true">
          <g transform={`translate(0 ${HEAD})`}>
            {width > 0 && drawing}
            {cursor && <path class="cursor" d={`M${plot.xOf(cursor.bin + 0.5, cursor.run)} 0v${height}`} />}
          </g>
        </svg>
      </div>
      <p class="reading">{reading}</p>
    </>
  );
}

function RunFrame({ run, plot, height }: { run: RunData; plot: Plot; height: number }): JSX.Element {
  const [left, right] = [plot.xOf(run.firstBin, run), plot.xOf(run.firstBin + run.bins, run)];
  const scale = scaleTime([run.from, run.to], [left, right]);
  const ticks = scale
    .ticks(Math.floor((right - left) / 110))
    .filter((tick) => scale(tick) > left + 22 && scale(tick) < right - 22);
  const isOfDays = ticks.length > 0 && ticks.every((tick) => clockOf(+tick) === '00:00:00');
  const isOfMinutes = ticks.every((tick) => +tick % 60_000 === 0);
  const labelOf = (tick: Date): string => {
    if (isOfDays || clockOf(+tick) === '00:00:00') return dayOf(+tick).slice(0, -5);
    return +tick % 1000 === 0 ? clockOf(+tick).slice(0, isOfMinutes ? 5 : 8) : '';
  };
  const [day, length] = [dayOf(run.from), formatDuration((run.to - run.from) / 1000)];
  const start = `${day} ${clockOf(run.from).slice(0, 5)}`;
  const names = [
    `${start} · ${length} · ${endingOf(run)}`,
    `${start} · ${length}`,
    `${day} · ${length}`,
    day.slice(0, -5),
  ];
  return (
    <>
      <rect class="run" x={left} width={right - left} height={height} rx={3} />
      <text x={left} y={-7}>
        {names.find((name) => name.length * CHARACTER <= right - left + 4)}
      </text>
      {ticks.map((tick) => (
        <g key={+tick} transform={`translate(${scale(tick)} 0)`}>
          <path class="grid" d={`M0 0v${height + 3}`} />
          <text y={height + 15} text-anchor="middle">
            {labelOf(tick)}
          </text>
        </g>
      ))}
    </>
  );
}

function endingOf({ ending }: RunData): string {
  return typeof ending === 'number' ? `exit ${ending}` : { running: 'running', died: 'its driver died' }[ending];
}

function plotOf(past: TimelineData, width: number): Plot {
  const longest = past.lanes.reduce((most, { task }) => Math.max(most, task.length), 6);
  const [left, right] = [Math.min(longest * CHARACTER + 12, width * 0.3), width - RIGHT];
  const gap = Math.min(12, ((right - left) * 0.15) / past.runs.length);
  const step = (right - left - gap * (past.runs.length - 1)) / past.bins;
  const xOf: Plot['xOf'] = (bin, run = runAt(past, bin)) => left + bin * step + past.runs.indexOf(run) * gap;
  const areaOf: Plot['areaOf'] = (values, firstBin, yOf) =>
    past.runs
      .map((run) => {
        const from = Math.max(0, run.firstBin - firstBin);
        const own = values.slice(from, Math.max(0, run.firstBin + run.bins - firstBin));
        const xAt = (_: number, at: number): number => xOf(firstBin + from + at, run);
        return own.length > 0 ? area(xAt, yOf(0), yOf).curve(curveStepAfter).digits(1)([...own, 0]) : '';
      })
      .join('');
  return { left, right, xOf, areaOf };
}

function runAt({ runs }: TimelineData, bin: number): RunData {
  return runs.findLast(({ firstBin }) => firstBin <= bin)!;
}

function middleOf({ from, to, firstBin, bins }: RunData, bin: number): number {
  return from + ((to - from) * (bin - firstBin + 0.5)) / bins;
}
