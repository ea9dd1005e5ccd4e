import { bisector, group, max, min } from 'd3-array';
import { getOrCreate } from '../../common/collections.ts';
import type { Monitor } from '../../recipe/types.ts';
import { gpuFieldsOf, type NodeSample } from '../readings.ts';
import type { Coverage, TimeSpan } from '../recording.ts';

/** However long the run, a series keeps this many points to draw. */
const BUCKETS = 240;
const GAP_MS = 5000;
const ORDER = ['gpu', 'cpu utilization', 'cpu', 'memory', 'disk', 'network'];
const byX = bisector((point: Point) => point.x);
const byEnd = bisector((span: TimeSpan) => span.to);

export interface Point {
  /** From 0 to 1 over the selection's time. */
  readonly x: number;
  readonly value: number;
  /** The `x` from which the samples up to this one have no gap. */
  readonly since: number;
}

/** One metric of one device, folded as its samples come. */
export class Series {
  count = 0;
  min = Number.POSITIVE_INFINITY;
  max = Number.NEGATIVE_INFINITY;
  private total = 0;
  private weight = 0;
  private lastAt = 0;
  private unbrokenSince = 0;
  private readonly buckets: { x: number; total: number; weight: number; since: number }[] = [];

  constructor(
    readonly first: NodeSample,
    private readonly interval: number,
    private readonly whole: TimeSpan,
  ) {}

  /** Over time, not over samples: those at a task's start and end come between the regular ones. */
  get mean(): number {
    return this.total / this.weight;
  }

  get points(): Point[] {
    return Object.values(this.buckets).map(({ x, total, weight, since }) => ({ x, value: total / weight, since }));
  }

  add(at: number, value: number, span: TimeSpan): void {
    // The node may have been out of reach, as between two allocations.
    if (at - this.lastAt > 2 * this.interval + GAP_MS) this.unbrokenSince = at - this.interval;
    this.unbrokenSince = Math.max(this.unbrokenSince, span.from);
    const weight = Math.max(1, at - Math.max(this.lastAt, this.unbrokenSince));
    const [x, since] = [at, this.unbrokenSince].map(
      (time) => (time - this.whole.from) / (this.whole.to - this.whole.from),
    ) as [number, number];
    const index = Math.floor(x * BUCKETS);
    const { total = 0, weight: before = 0 } = this.buckets[index] ?? {};
    this.buckets[index] = { x, total: total + value * weight, weight: before + weight, since };
    this.count++;
    this.min = Math.min(this.min, value);
    this.max = Math.max(this.max, value);
    this.total += value * weight;
    this.weight += weight;
    this.lastAt = at;
  }
}

/** The series of one metric. */
export type Metric = [Series, ...Series[]];

/** The samples that one report is about. */
export class Selection {
  readonly whole: TimeSpan;
  private readonly series = new Map<string, Series>();
  private readonly gpuFields: readonly string[];
  private readonly gpusSeen = new Set<string>();

  constructor(
    readonly title: string,
    /** Under sflow_monitor/. */
    readonly folder: string,
    readonly monitor: Monitor,
    readonly nodes: ReadonlyMap<string, Coverage>,
  ) {
    const spans = [...nodes.values()].flatMap((coverage) => coverage.spans);
    this.whole = { from: min(spans, ({ from }) => from) ?? 0, to: max(spans, ({ to }) => to) ?? 0 };
    this.gpuFields = gpuFieldsOf(monitor);
  }

  /** The series of each metric, GPUs first. */
  get metrics(): Metric[] {
    const metrics = group(this.series.values(), ({ first }) => `${first.scope} ${first.metric}`) as Map<string, Metric>;
    const rank = ([series]: Metric): number => ORDER.findIndex((start) => metricName(series).startsWith(start));
    return [...metrics.values()].sort((a, b) => rank(a) - rank(b));
  }

  /** A sample speaks of the time before it, so one taken as a span begins is not of that span. */
  spanAt(node: string, at: number): TimeSpan | undefined {
    const spans = this.nodes.get(node)?.spans ?? [];
    const span = spans[byEnd.left(spans, at)];
    return span && at > span.from ? span : undefined;
  }

  /** Says whether the sample belongs here. */
  take(sample: NodeSample, span: TimeSpan): boolean {
    const { at, node, scope, device, metric, value } = sample;
    const seconds = this.monitor.scopes.get(scope);
    if (seconds === undefined || (scope === 'gpu' && !this.wantsGpu(sample))) return false;
    if (typeof value !== 'number') return true;
    const create = (): Series => new Series(sample, seconds * 1000, this.whole);
    getOrCreate(this.series, `${node} ${scope} ${device} ${metric}`, create).add(at, value, span);
    return true;
  }

  private wantsGpu({ node, device, metric }: NodeSample): boolean {
    const gpus = this.nodes.get(node)?.gpus;
    if (!this.gpuFields.includes(metric) || (gpus !== 'all' && !gpus?.has(Number(device)))) return false;
    const most = this.monitor.resources.gpus?.count ?? Number.POSITIVE_INFINITY;
    if (this.gpusSeen.size < most) this.gpusSeen.add(`${node} ${device}`);
    return this.gpusSeen.has(`${node} ${device}`);
  }
}

/** Nodes are not sampled in step, so they are compared by the sample that stands for a moment: the next one. */
export function valueAt(points: readonly Point[], x: number): number | undefined {
  const next = points[byX.left(points, x)];
  return next && next.since <= x ? next.value : undefined;
}

export function metricName({ first: { scope, metric, unit } }: Series): string {
  return `${scope} ${metric}${unit && ` (${unit})`}`;
}

export function deviceName({ first: { scope, device } }: Series): string {
  return scope === 'gpu' ? `GPU ${device}` : device;
}

/** The top of the scale that a metric's series share. */
export function ceilingOf(metric: Metric): number {
  return metric[0].first.unit === '%' ? 100 : metric.reduce((most, series) => Math.max(most, series.max), 0) || 1;
}
