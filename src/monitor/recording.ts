import type { LogRange } from '../probes/log-lines.ts';
import type { Monitor } from '../recipe/types.ts';
import type { NodeSampler, Subscription } from './node-sampler.ts';

/** In milliseconds since the epoch. */
export interface TimeSpan {
  from: number;
  to: number;
}

/** When, and at which GPUs, a monitor looked on one node. */
export interface Coverage {
  readonly spans: TimeSpan[];
  gpus: Set<number> | 'all';
}

/** One monitor's part of the samples: the workflow's, an instance's or, in a campaign, all of a task's instances'. */
export interface Consumer {
  /** Nothing for the workflow. */
  readonly task: string | undefined;
  readonly monitor: Monitor;
  readonly nodes: Map<string, Coverage & { readonly subscription: Subscription; holders: number }>;
  /** That of its last attempt. */
  log?: LogRange;
  dir?: string;
}

/** What the reports are made from. */
export interface Recording {
  /** Holds sflow_monitor.log and sflow_monitor/. */
  readonly home: string;
  readonly consumers: ReadonlyMap<string | undefined, Consumer>;
  readonly samplers: ReadonlyMap<string, NodeSampler>;
  /** From each task's first start to its last end. */
  readonly tasks: ReadonlyMap<string, TimeSpan>;
  readonly warnings: ReadonlySet<string>;
  warn(message: string): void;
}
