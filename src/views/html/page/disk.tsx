import { scaleLinear } from 'd3-scale';
import type { JSX } from 'preact';
import { formatSize } from '../../../common/quantities.ts';
import { counted, grouped } from '../../../common/words.ts';
import type { PageData, RunData } from '../types.ts';
import { Section } from './parts.tsx';
import { type Plot, TimeChart } from './time-chart.tsx';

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
