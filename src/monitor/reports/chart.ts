import { nice, range, sum, ticks } from 'd3-array';
import { formatDuration } from '../../common/quantities.ts';
import { escaped, isoTime, localTime, printable } from '../../common/wording.ts';
import { counted, shortened } from '../../common/words.ts';
import type { TimeSpan } from '../recording.ts';
import {
  ceilingOf,
  deviceName,
  type Metric,
  metricName,
  type Point,
  type Selection,
  type Series,
  valueAt,
} from './series.ts';

const COLOURS = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#6a3d9a', '#555555'];
const PLOT = { width: 460, height: 120, left: 64, top: 26 };
const CELL = { width: 556, height: 212 };
const HEADING = 56;
const MOST_BARS = 10;
const BAND_SLICES = 120;
const TIME_UNITS = [
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

/** One panel a metric, two abreast, over the same time. `tasks` adds a panel of when each ran. */
export function chartOf(selection: Selection, tasks?: ReadonlyMap<string, TimeSpan>): string {
  const { title, whole, nodes, metrics } = selection;
  const axis = timeAxis(whole);
  const nameOf = (series: Series): string => `${nodes.size > 1 ? series.first.node : ''} ${deviceName(series)}`.trim();
  // A device keeps its colour through the panels of its scope, also those that it has no values for.
  const namesOf = ([one]: Metric): string[] => [
    ...new Set(
      metrics
        .filter(([other]) => other.first.scope === one.first.scope)
        .flat()
        .map(nameOf),
    ),
  ];
  const panels = [
    ...(tasks ? [tasksPanel(tasks, whole)] : []),
    ...metrics.map((metric) => metricPanel(metric, namesOf(metric), nameOf)),
  ];
  const width = 2 * CELL.width;
  const height = HEADING + Math.ceil(panels.length / 2) * CELL.height;
  const where = nodes.size === 1 ? [...nodes.keys()][0] : counted(nodes.size, 'node');
  const when = `${formatDuration((whole.to - whole.from) / 1000)} from ${localTime(isoTime(whole.from))}`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" font-family="DejaVu Sans, Verdana, sans-serif" font-size="10" fill="#222222">`,
    `<rect width="${width}" height="${height}" fill="#ffffff"/>`,
    text(PLOT.left, 26, shortened(title, 100), 'font-size="16"'),
    text(PLOT.left, 44, `${where}, ${when}`, 'fill="#666666" font-size="11"'),
    ...panels.map((panel, at) => {
      const [x, y] = [(at % 2) * CELL.width + PLOT.left, HEADING + Math.floor(at / 2) * CELL.height + PLOT.top];
      return `<g transform="translate(${x} ${y})">\n${[...axis, ...panel].join('\n')}\n</g>`;
    }),
    '</svg>\n',
  ].join('\n');
}

function timeAxis({ from, to }: TimeSpan): string[] {
  const [unit, length] = TIME_UNITS.find(([, each]) => to - from >= 3 * each) ?? TIME_UNITS[2];
  const end = (to - from) / length;
  return [
    `<rect width="${PLOT.width}" height="${PLOT.height}" fill="none" stroke="#bbbbbb"/>`,
    ...ticks(0, end, 6).flatMap((tick) => {
      const x = (tick / end) * PLOT.width;
      const label = text(x, PLOT.height + 15, `${tick} ${unit}`, 'text-anchor="middle"');
      return [`<path d="M${short(x)} ${PLOT.height}v4" stroke="#bbbbbb"/>`, label];
    }),
  ];
}

function metricPanel(metric: Metric, names: readonly string[], nameOf: (series: Series) => string): string[] {
  const lowest = metric.reduce((least, series) => Math.min(least, series.min), 0);
  const [bottom, top] = nice(lowest, ceilingOf(metric), 4);
  const yOf = (value: number): number => PLOT.height * (1 - (value - bottom) / (top - bottom));
  const place = (x: number, value: number): string => `${short(x * PLOT.width)} ${short(yOf(value))}`;
  const line = (points: readonly Point[], colour: string | undefined): string => {
    // A move of no length shows a lone sample as a dot.
    const moves = points.map(
      ({ x, value, since }, at) => `${since === points[at - 1]?.since ? 'L' : 'M'}${place(x, value)}h0`,
    );
    const width = points.length === 1 ? 5 : 1.5;
    return `<path d="${moves.join('')}" fill="none" stroke="${colour}" stroke-width="${width}" stroke-linecap="round" stroke-linejoin="round"/>`;
  };
  const frame = [
    text(0, -8, metricName(metric[0]), 'font-size="12"'),
    ...ticks(bottom, top, 4).flatMap((tick) => [
      `<path d="M0 ${short(yOf(tick))}h${PLOT.width}" stroke="#000000" stroke-opacity="0.08"/>`,
      text(-6, yOf(tick) + 3.5, tick.toLocaleString('en-US', { maximumFractionDigits: 6 }), 'text-anchor="end"'),
    ]),
  ];
  if (names.length <= COLOURS.length) {
    const lines = metric.map((series) => line(series.points, COLOURS[names.indexOf(nameOf(series))]));
    return [...frame, ...lines, ...legend(names)];
  }
  // More lines than colours cannot be told apart.
  const all = metric.map(({ points }) => points);
  let stretch: { x: number; values: number[] }[] = [];
  const stretches = [stretch];
  for (const x of range(BAND_SLICES + 1).map((slice) => slice / BAND_SLICES)) {
    const values = all.flatMap((points) => valueAt(points, x) ?? []);
    if (values.length > 0) stretch.push({ x, values });
    else if (stretch.length > 0) {
      stretch = [];
      stretches.push(stretch);
    }
  }
  const bands = stretches
    .filter((slices) => slices.length > 0)
    .flatMap((slices) => {
      const edge = (pick: typeof Math.max): string[] => slices.map(({ x, values }) => place(x, pick(...values)));
      const means = slices.map(({ x, values }) => ({ x, value: sum(values) / values.length, since: 0 }));
      const outline = [...edge(Math.max), ...edge(Math.min).reverse()].join('L');
      return [`<path d="M${outline}z" fill="${COLOURS[0]}" fill-opacity="0.2"/>`, line(means, COLOURS[0])];
    });
  return [...frame, ...bands, ...legend([`mean of ${metric.length}, and the range from the least to the greatest`])];
}

function legend(names: readonly string[]): string[] {
  const columns = Math.min(names.length, names.some((name) => name.length > 16) ? 3 : 4);
  const most = Math.floor(PLOT.width / columns / 6) - 3;
  return names.flatMap((name, at) => {
    const [x, y] = [((at % columns) * PLOT.width) / columns, PLOT.height + 30 + Math.floor(at / columns) * 12];
    // It is the ends of names that differ.
    const label = name.length > most ? `…${name.slice(1 - most)}` : name;
    return name
      ? [`<path d="M${short(x)} ${y - 3.5}h10" stroke="${COLOURS[at]}" stroke-width="3"/>`, text(x + 14, y, label)]
      : [];
  });
}

function tasksPanel(tasks: ReadonlyMap<string, TimeSpan>, whole: TimeSpan): string[] {
  const byLength = [...tasks].sort(([, a], [, b]) => b.to - b.from - (a.to - a.from));
  const shown = byLength.slice(0, MOST_BARS).sort(([, a], [, b]) => a.from - b.from);
  const row = Math.min(24, PLOT.height / shown.length);
  const xOf = (at: number): number =>
    PLOT.width * Math.min(1, Math.max(0, (at - whole.from) / (whole.to - whole.from)));
  return [
    text(0, -8, tasks.size > MOST_BARS ? `the ${MOST_BARS} longest of ${tasks.size} tasks` : 'tasks', 'font-size="12"'),
    ...shown.flatMap(([name, { from, to }], at) => {
      const [left, right, y] = [xOf(from), xOf(to), at * row];
      const isLate = left > PLOT.width / 2;
      return [
        `<rect x="${short(left)}" y="${short(y + 1)}" width="${short(Math.max(1, right - left))}" height="${short(row - 2)}" fill="#bcdcf0"/>`,
        text(isLate ? right - 4 : left + 4, y + row / 2 + 3.5, shortened(name, 36), isLate ? 'text-anchor="end"' : ''),
      ];
    }),
  ];
}

function text(x: number, y: number, words: string, look = ''): string {
  return `<text x="${short(x)}" y="${short(y)}" ${look}>${escaped(printable(words))}</text>`;
}

function short(value: number): number {
  return Math.round(value * 10) / 10;
}
