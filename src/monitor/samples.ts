import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { parse } from 'csv-parse';
import { csvText } from '../common/csv.ts';
import type { MonitorScope } from '../recipe/types.ts';
import type { Measurement } from './readings.ts';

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
