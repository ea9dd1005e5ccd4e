import type { JSX } from 'preact';
import { sum } from '../../../common/collections.ts';
import { counted, grouped, someOf } from '../../../common/words.ts';
import type { Lane, TimelineData } from '../types.ts';
import { Section } from './parts.tsx';
import { Sign } from './states.tsx';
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
