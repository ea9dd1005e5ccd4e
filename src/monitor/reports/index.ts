import { appendFileSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { getOrCreate, range } from '../../common/collections.ts';
import { csvText } from '../../common/csv.ts';
import { formatDuration } from '../../common/quantities.ts';
import { longTable } from '../../common/table.ts';
import { cleanLine, indented, isoTime, localTime, oneLine, paragraphs, titled } from '../../common/wording.ts';
import { someOf } from '../../common/words.ts';
import { chunksOf, everyMatch, LineSplitter, type LogRange, matchesIn } from '../../probes/log-lines.ts';
import type { Monitor } from '../../recipe/types.ts';
import { type NodeSample, readSamples, rounded, SAMPLE_HEADER, sampleRows } from '../readings.ts';
import type { Consumer, Coverage, Recording, TimeSpan } from '../recording.ts';
import { chartOf } from './chart.ts';
import { ceilingOf, deviceName, metricName, Selection, type Series } from './series.ts';

const ROWS_HELD = 20_000;
const WORKFLOW_FOLDER = 'workflow';

/** Turns a run's raw samples into each monitor's report. Gives the path of the overview. */
export async function writeMonitorReports(
  recording: Recording,
  workflow: string,
  signal: AbortSignal,
): Promise<string> {
  const selections: Selection[] = [];
  for (const consumer of recording.consumers.values()) {
    const { task, monitor, nodes } = consumer;
    const [title, folder] = task
      ? [`Task ${task}`, join('lifecycle', task)]
      : [`Workflow ${workflow}`, WORKFLOW_FOLDER];
    selections.push(new Selection(title, folder, monitor, nodes), ...(await windowOf(consumer, recording)));
  }
  const fileOf = ({ folder }: Selection, name: string): string => join(recording.home, 'sflow_monitor', folder, name);
  const reported = selections.filter(({ monitor, nodes }) => monitor.formats.length > 0 && nodes.size > 0);
  for (const selection of reported) {
    // A resumed run must not leave a chart of the last one beside its own tables.
    rmSync(fileOf(selection, ''), { recursive: true, force: true });
    mkdirSync(fileOf(selection, ''), { recursive: true });
    if (selection.monitor.formats.includes('csv')) writeFileSync(fileOf(selection, 'timeline.csv'), SAMPLE_HEADER);
  }
  for (const sampler of recording.samplers.values()) {
    await distribute(
      readSamples(sampler.path, sampler.earlier, signal),
      sampler.node,
      selections,
      (selection, samples) => appendFileSync(fileOf(selection, 'timeline.csv'), sampleRows(samples)),
    );
  }
  const overview = join(recording.home, 'sflow_monitor.log');
  mkdirSync(recording.home, { recursive: true });
  writeFileSync(overview, overviewOf(selections, recording.warnings));

  for (const selection of reported) {
    const { formats } = selection.monitor;
    if (formats.includes('csv')) writeFileSync(fileOf(selection, 'summary.csv'), summaryOf(selection));
    if (selection.metrics.length === 0 || formats.every((format) => format === 'csv')) continue;
    const svg = chartOf(selection, selection.folder === WORKFLOW_FOLDER ? recording.tasks : undefined);
    if (formats.includes('svg')) writeFileSync(fileOf(selection, 'timeline.svg'), svg);
    if (formats.includes('png')) {
      const { toPng } = await import('../rasteriser.ts');
      writeFileSync(fileOf(selection, 'timeline.png'), await toPng(svg));
    }
  }
  return overview;
}

async function windowOf({ task, monitor, nodes, log }: Consumer, recording: Recording): Promise<Selection[]> {
  const { window } = monitor;
  if (!window || !log || !task) return [];
  const found = await findMarkers(log, window);
  const missing = (['start', 'end'] as const).find((marker) => window[marker] && found[marker] === undefined);
  if (missing) {
    recording.warn(
      `The log of ${task} has no line that marks the ${missing} of its window, so there is no such report.`,
    );
    return [];
  }
  const clipped = [...nodes].map(([node, { spans, gpus }]): [string, Coverage] => {
    const clip = ({ from, to }: TimeSpan): TimeSpan => ({
      from: Math.max(from, found.start ?? from),
      to: Math.min(to, found.end ?? to),
    });
    return [node, { gpus, spans: spans.slice(-1).map(clip) }];
  });
  return [new Selection(`Task ${task}, between its markers`, join('windowed', task), monitor, new Map(clipped))];
}

/** Reads a node's samples once, however many reports want them. */
async function distribute(
  samples: AsyncIterable<NodeSample>,
  node: string,
  selections: readonly Selection[],
  keep: (selection: Selection, samples: readonly NodeSample[]) => void,
): Promise<void> {
  const here = selections.filter(({ nodes }) => nodes.has(node));
  const held = new Map<Selection, NodeSample[]>();
  let rows = 0;
  const flush = (): void => {
    for (const [selection, samples] of held) keep(selection, samples);
    held.clear();
    rows = 0;
  };
  let moment: { at: number; watching: { selection: Selection; span: TimeSpan }[] } | undefined;
  for await (const sample of samples) {
    const { at } = sample;
    if (moment?.at !== at) {
      const watching = here.flatMap((selection) => {
        const span = selection.spanAt(node, at);
        return span ? { selection, span } : [];
      });
      moment = { at, watching };
    }
    for (const { selection, span } of moment.watching) {
      if (!selection.take(sample, span) || !selection.monitor.formats.includes('csv')) continue;
      getOrCreate(held, selection, () => []).push(sample);
      if (++rows >= ROWS_HELD) flush();
    }
  }
  flush();
}

function summaryOf({ metrics }: Selection): string {
  const rows = metrics.flat().map(({ first: { node, scope, device, metric, unit }, count, min, mean, max }) => {
    return [node, scope, device, metric, unit, count, min, rounded(mean), max];
  });
  return csvText([['node', 'scope', 'device', 'metric', 'unit', 'samples', 'min', 'avg', 'max'], ...rows]);
}

const STAMPED = /^(\S+) (\S+),(\d{3}) - sflow\.task\..*? - INFO - ?(.*)/s;

/** When the chosen `start` line was logged, and the chosen `end` line among those after it. */
async function findMarkers(
  log: LogRange,
  { start, end }: NonNullable<Monitor['window']>,
): Promise<{ start?: number; end?: number }> {
  let found: { start?: number; end?: number } = {};
  const [starts = [], ends = []] = [start, end].map((marker) => marker?.patterns.map(everyMatch));
  const splitter = new LineSplitter((line) => {
    const [, day, time, milliseconds, text] = STAMPED.exec(line) ?? [];
    if (text === undefined) return;
    const holds = (pattern: RegExp): boolean => matchesIn(cleanLine(text), pattern, log).length > 0;
    const loggedAt = (): number => new Date(`${day}T${time}.${milliseconds}`).getTime();
    const mayStart = found.start === undefined || start?.select === 'last';
    const mayEnd = (!start || found.start !== undefined) && (found.end === undefined || end?.select === 'last');
    if (mayStart && starts.some(holds)) found = { start: loggedAt() };
    else if (mayEnd && ends.some(holds)) found.end = loggedAt();
  });
  for await (const chunk of chunksOf(log.path, (size) => [log.from, size])) splitter.push(chunk);
  return found;
}

const LEVELS = '_.-:=+*#@';
const SPARK_WIDTH = 40;

/** The text of sflow_monitor.log. */
function overviewOf(selections: readonly Selection[], warnings: Iterable<string>): string {
  const lines = paragraphs(
    [`Each timeline spans its section's time, from 0 (${LEVELS[0]}) to 100% or the metric's peak (${LEVELS.at(-1)}).`],
    titled('Warnings', [...warnings].map(oneLine)),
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
