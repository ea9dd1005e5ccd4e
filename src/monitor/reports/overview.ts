import { range } from '../../common/collections.ts';
import { formatDuration } from '../../common/quantities.ts';
import { longTable } from '../../common/table.ts';
import { indented, isoTime, localTime, oneLine, paragraphs } from '../../common/wording.ts';
import { someOf } from '../../common/words.ts';
import { ceilingOf, deviceName, metricName, type Selection, type Series } from './series.ts';

const LEVELS = '_.-:=+*#@';
const SPARK_WIDTH = 40;

/** The text of sflow_monitor.log. */
export function overviewOf(selections: readonly Selection[], warnings: Iterable<string>): string {
  const problems = [...warnings].map(oneLine);
  const lines = paragraphs(
    [`Each timeline spans its section's time, from 0 (${LEVELS[0]}) to 100% or the metric's peak (${LEVELS.at(-1)}).`],
    problems.length > 0 ? ['Warnings', ...indented(problems)] : [],
    ...selections.map(section),
  );
  return `${lines.join('\n')}\n`;
}

function section({ title, whole, nodes, metrics }: Selection): string[] {
  if (nodes.size === 0) return [`${title}: no node was watched.`];
  const when = `${formatDuration((whole.to - whole.from) / 1000)} from ${localTime(isoTime(whole.from))}`;
  const heading = `${title}: ${when}, on ${someOf([...nodes.keys()])}`;
  const rows = metrics.flatMap((metric) => {
    const ceiling = ceilingOf(metric);
    return metric.map((series) => [
      metricName(series),
      series.first.node,
      deviceName(series),
      ...[series.min, series.mean, series.max].map((value) => Number(value.toFixed(Math.abs(value) < 10 ? 2 : 1))),
      `|${sparkline(series, ceiling)}|`,
    ]);
  });
  const head = ['metric', 'node', 'device', 'min', 'avg', 'max', 'timeline'];
  return [heading, ...indented(rows.length > 0 ? longTable(head, rows) : ['No samples of the built-in scopes.'])];
}

function sparkline({ points }: Series, ceiling: number): string {
  const columnOf = (x: number): number => Math.min(SPARK_WIDTH - 1, Math.floor(x * SPARK_WIDTH));
  const levels: number[] = [];
  for (const [at, { x, value, since }] of points.entries()) {
    // A sample stands for the time since the one before.
    const from = Math.max(points[at - 1]?.x ?? 0, since);
    const level = Math.round((Math.min(ceiling, Math.max(0, value)) / ceiling) * (LEVELS.length - 1));
    for (let column = columnOf(from); column <= columnOf(x); column++)
      levels[column] = Math.max(levels[column] ?? 0, level);
  }
  return range(SPARK_WIDTH)
    .map((column) => LEVELS[levels[column] ?? -1] ?? ' ')
    .join('');
}
