import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { parse } from 'csv-parse';
import { sum } from '../common/collections.ts';
import { csvText } from '../common/csv.ts';
import type { Monitor, MonitorScope } from '../recipe/types.ts';

export interface Measurement {
  /** A GPU's index, a disk or an interface. Empty for the node as a whole. */
  readonly device: string;
  readonly metric: string;
  readonly value: number | string;
  readonly unit: string;
}

const USUAL_GPU_FIELDS = ['utilization.gpu', 'utilization.memory', 'memory.used', 'power.draw', 'temperature.gpu'];
const GPU_UNITS: readonly (readonly [RegExp, string])[] = [
  [/^utilization\.|^fan\.speed$/, '%'],
  [/^memory\./, 'MiB'],
  [/power\.(draw|\w*limit)/, 'W'],
  [/^temperature\./, 'C'],
  [/^clocks\./, 'MHz'],
];
/** Partitions and mapped devices would count the same bytes again. */
const WHOLE_DISK = /^((s|h|v|xv)d[a-z]+|nvme\d+n\d+|mmcblk\d+)$/;
const INNER_INTERFACE = /^(lo$|veth|cali)/;
const SECTOR_BYTES = 512;
/** In seconds. The kernel's counters move in steps of a hundredth. */
const SHORTEST_SPAN = 0.08;

export function gpuFieldsOf({ gpuFields = USUAL_GPU_FIELDS }: Monitor): string[] {
  return gpuFields.filter((field) => field !== 'index');
}

/** One line of nvidia-smi's answer for `index` and then `fields`. Nothing when the line is a complaint. */
export function gpuReadings(line: string, fields: readonly string[]): Measurement[] | undefined {
  const [device = '', ...cells] = line.split(',').map((cell) => cell.trim());
  if (!/^\d+$/.test(device) || cells.length !== fields.length) return undefined;
  return fields.flatMap((metric, at) => {
    const cell = cells[at] ?? '';
    // [N/A], [Not Supported] and the like are not zero.
    if (/^(\[.*\]|N\/A|)$/.test(cell)) return [];
    const unit = GPU_UNITS.find(([pattern]) => pattern.test(metric))?.[1] ?? '';
    return [{ device, metric, value: /^-?\d{1,9}(\.\d+)?$/.test(cell) ? Number(cell) : cell, unit }];
  });
}

type Counters = ReadonlyMap<string, readonly number[]>;

/** Reads the files of /proc for one scope of one node. Most hold counters, whose first sample is only a baseline. */
export class Meter {
  private last: { readonly uptime: number; readonly counters: Counters } | undefined;

  constructor(private readonly scope: MonitorScope) {}

  read(lines: readonly string[], uptime: number): Measurement[] {
    const rows = lines.map((line) => line.trim().split(/[\s:]+/));
    if (this.scope === 'memory') return memoryOf(rows);
    if (this.scope === 'cpu') return this.cpuOf(rows, uptime);
    const isDisk = this.scope === 'disk';
    const counters = isDisk
      ? countersOf(rows, 2, (name) => WHOLE_DISK.test(name), [5, 9], SECTOR_BYTES)
      : countersOf(rows, 0, (name) => !INNER_INTERFACE.test(name), [1, 9], 1);
    const [inward, outward] = isDisk ? ['read', 'written'] : ['received', 'sent'];
    const seconds = uptime - (this.last?.uptime ?? 0);
    return [...this.growthOf(counters, uptime)].flatMap(([device, bytes]) =>
      bytes.map((count, at) => ({
        device,
        metric: at === 0 ? inward : outward,
        value: rounded(count / 2 ** 20 / seconds),
        unit: 'MiB/s',
      })),
    );
  }

  private cpuOf([stat = [], loads]: readonly string[][], uptime: number): Measurement[] {
    // Guest time, which follows these eight, is part of user time already.
    const ticks = stat.slice(1, 9).map(Number);
    const counters = new Map([['', [sum(ticks), Number(stat[4]), Number(stat[5])]]]);
    const [all = 0, idle = 0, waiting = 0] = this.growthOf(counters, uptime).get('') ?? [];
    const share = (metric: string, part: number): Measurement[] =>
      all > 0 ? [{ device: '', metric, value: rounded((100 * Math.max(0, part)) / all), unit: '%' }] : [];
    const load = loads ? [{ device: '', metric: 'load', value: Number(loads[0]), unit: '' }] : [];
    return [...share('utilization', all - idle - waiting), ...share('iowait', waiting), ...load];
  }

  private growthOf(counters: Counters, uptime: number): Counters {
    const { last } = this;
    if (last && uptime - last.uptime < SHORTEST_SPAN) return new Map();
    this.last = { uptime, counters };
    return new Map(
      [...counters].flatMap(([device, now]) => {
        const before = last?.counters.get(device);
        // A counter can be reset, and iowait even runs backwards.
        return before && sum(now) > 0
          ? [[device, now.map((count, at) => Math.max(0, count - (before[at] ?? count)))]]
          : [];
      }),
    );
  }
}

function memoryOf(rows: readonly string[][]): Measurement[] {
  const gibibytes = (name: string): number => Number(rows.find(([label]) => label === name)?.[1]) / 2 ** 20;
  const available = gibibytes('MemAvailable');
  return Object.entries({ used: gibibytes('MemTotal') - available, available })
    .filter(([, value]) => Number.isFinite(value))
    .map(([metric, value]) => ({ device: '', metric, value: rounded(value), unit: 'GiB' }));
}

/** By the name in one column, the numbers in the `counted` columns, times `scale`. */
function countersOf(
  rows: readonly string[][],
  named: number,
  isWanted: (name: string) => boolean,
  counted: readonly number[],
  scale: number,
): Counters {
  const all = rows.map((row) => [row[named] ?? '', counted.map((at) => Number(row[at]) * scale)] as const);
  return new Map(all.filter(([name]) => isWanted(name)));
}

export function rounded(value: number): number {
  return Math.round(value * 1000) / 1000;
}

export interface NodeSample extends Measurement {
  /** When it was asked for, by the driver's clock, so that nodes and logs agree. */
  readonly at: number;
  readonly node: string;
  readonly scope: MonitorScope;
}

export const SAMPLE_HEADER: string = csvText([['time', 'node', 'scope', 'device', 'metric', 'value', 'unit']]);

export function sampleRows(samples: readonly NodeSample[]): string {
  return csvText(
    samples.map(({ at, node, scope, device, metric, value, unit }) => {
      return [new Date(at).toISOString(), node, scope, device, metric, value, unit];
    }),
  );
}

/** From the byte `start`, where a row begins. */
export async function* readSamples(path: string, start: number, signal: AbortSignal): AsyncGenerator<NodeSample> {
  const rows = pipeline(createReadStream(path, { start, signal }), parse({ relax_column_count: true }), () => {});
  for await (const [time, node, scope, device, metric, text, unit] of rows) {
    const at = Date.parse(time);
    const value = /^-?\d{1,15}(\.\d+)?$/.test(text) ? Number(text) : text;
    if (unit !== undefined && !Number.isNaN(at)) yield { at, node, scope, device, metric, value, unit };
  }
}
