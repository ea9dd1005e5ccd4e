import { scaleLinear } from 'd3-scale';
import type { JSX } from 'preact';
import { sum } from '../../../common/collections.ts';
import { formatSize } from '../../../common/quantities.ts';
import { counted, grouped, someOf } from '../../../common/words.ts';
import type { Lane, PageData, RunData, TimelineData } from '../types.ts';
import { Section, Sign } from './parts.tsx';
import { CHARACTER, type Plot, TimeChart } from './time-chart.tsx';

const ROW = 17;
const SIGN = 13;

export function Timeline({ past }: { past: TimelineData }): JSX.Element {
  const { lanes, runs, earlier } = past;
  if (lanes.length === 0) return <Section id="timeline" title="Timeline" note="Nothing has run yet." />;
  const failed = sum(lanes.flatMap((lane) => lane.failed.map(([, attempts]) => attempts)));
  const summary = [
    `${counted(sum(lanes.map(({ attempts }) => attempts)), 'attempt')} in ${counted(runs.length, 'run')}, of which ${grouped(failed)} failed.`,
    runs.length > 1 && 'Each run has its own scale, and the time between them is left out.',
    earlier > 0 && `${counted(earlier, 'earlier run')} not shown.`,
  ];
  return (
    <Section id="timeline" title="Timeline" note="mean instances running; each row’s peak is at its right">
      <TimeChart
        past={past}
        label="Timeline"
        height={lanes.length * ROW + 4}
        summary={summary.filter(Boolean).join(' ')}
        describe={(bin) =>
          someOf(
            lanes.flatMap((lane) => describeLane(lane, bin)),
            6,
          ) || 'nothing was running'
        }
        draw={(plot) => lanes.map((lane, row) => <Row key={lane.task} lane={lane} plot={plot} top={row * ROW + 2} />)}
      />
    </Section>
  );
}

function Row({ lane, plot, top }: { lane: Lane; plot: Plot; top: number }): JSX.Element {
  const { task, running, firstBin, failed } = lane;
  const peak = Math.max(...running);
  const yOf = (value: number): number => ROW - 1 - (value > 0 ? Math.max(1.5, ((ROW - 3) * value) / peak) : 0);
  const room = Math.floor((plot.left - 8) / CHARACTER);
  // Signs that would cover each other are drawn once.
  const signs = new Map(failed.map(([bin]) => [Math.round(plot.xOf(bin + 0.5) / (SIGN + 2)), plot.xOf(bin + 0.5)]));
  return (
    <g class="lane" transform={`translate(0 ${top})`}>
      <rect class="stripe" x={plot.left} width={plot.right - plot.left} height={ROW} />
      <text class="name" x={plot.left - 8} y={ROW - 4} text-anchor="end">
        {task.length > room ? `…${task.slice(1 - room)}` : task}
      </text>
      <path class="area" d={plot.areaOf(running, firstBin, yOf)} />
      {[...signs.values()].map((x) => (
        <Sign key={x} state="failed" x={x - SIGN / 2} y={2} />
      ))}
      <text x={plot.right + 8} y={ROW - 4}>
        {amountOf(peak)}
      </text>
    </g>
  );
}

function describeLane({ task, running, firstBin, failed }: Lane, bin: number): string[] {
  const count = running[bin - firstBin] ?? 0;
  const failures = failed.find(([at]) => at === bin)?.[1];
  return count > 0 || failures ? [`${task} ${amountOf(count)}${failures ? ` (${grouped(failures)} failed)` : ''}`] : [];
}

function amountOf(mean: number): string {
  return mean < 0.1 ? '<0.1' : grouped(Number(mean.toFixed(mean < 10 ? 1 : 0)));
}

const HEIGHT = 110;

export function Disk({ data: { past, selectors } }: { data: PageData }): JSX.Element | null {
  const { disk, runs } = past;
  if (!disk || runs.length === 0) return null;
  const isSized = disk.bytes.some((bytes) => bytes > 0);
  const isMeasured = runs.some(({ budget }) => budget);
  const values = isSized ? disk.bytes : disk.products;
  const top = Math.max(1, ...values, ...runs.map(({ budget = 0 }) => (isSized ? budget : 0)));
  // Ticks are round in the binary unit that they are printed in.
  const unit = isSized ? 1024 ** Math.floor(Math.log(top) / Math.log(1024)) : 1;
  const scale = scaleLinear([0, (top * 1.15) / unit], [HEIGHT, 0]);
  const yOf = (value: number): number => scale(value / unit);
  const ticks = scale.ticks(4).filter((tick) => isSized || Number.isInteger(tick));
  const amount = (bin: number): string =>
    `${isSized ? `${formatSize(disk.bytes[bin]!)}${isMeasured ? '' : ' declared'} in ` : ''}${counted(disk.products[bin]!, 'product')}`;
  const against = ({ budget }: RunData): string => (budget ? `, with a budget of ${formatSize(budget)}` : '');
  const draw = (plot: Plot): JSX.Element => (
    <>
      {ticks.map((tick) => (
        <g key={tick} transform={`translate(${plot.left} ${scale(tick)})`}>
          <path class="grid" d={`M0 0H${plot.right - plot.left}`} />
          <text x={-8} y={4} text-anchor="end">
            {isSized && tick > 0 ? formatSize(tick * unit) : grouped(tick)}
          </text>
        </g>
      ))}
      <path class="area disk" d={plot.areaOf(values, 0, yOf)} />
      {runs.map((run, at) => {
        if (!isSized || !run.budget) return null;
        const [left, y] = [plot.xOf(run.firstBin, run), yOf(run.budget)];
        return (
          <g key={run.firstBin} class="budget">
            <path d={`M${left} ${y}H${plot.xOf(run.firstBin + run.bins, run)}`} />
            <text x={left + 4} y={y - 4}>
              {run.budget !== runs[at - 1]?.budget && `budget ${formatSize(run.budget)}`}
            </text>
          </g>
        );
      })}
    </>
  );
  const note = isSized
    ? 'each product at its declared size, until a run with a budget has measured it'
    : 'products are counted, since none has a size';
  return (
    <Section id="disk" title="Temporary disk" note={`${selectors.length > 0 ? 'of the whole campaign; ' : ''}${note}`}>
      <TimeChart
        past={past}
        label="Temporary disk"
        height={HEIGHT}
        summary={`At its peak, ${amount(values.indexOf(Math.max(...values)))}.`}
        describe={(bin, run) => amount(bin) + against(run)}
        draw={draw}
      />
    </Section>
  );
}
