import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { orNothing } from '../../common/system-errors.ts';

// What the steps of a run cost the driver's host, which is often a login node that many people share.

/** Each open step has a client here. 48 of them take about 250 threads and 180 MB. */
const MOST_STEPS = 48;
const EACH_STEP = { threads: 6, files: 3 };
/** The driver itself, with the short commands that it runs. */
const DRIVER = { threads: 24, files: 32 };

/** With less, not even one step is sure to start. */
export const LEAST_LIMITS: HostLimits = { threads: 64, files: 128 };

/** Each is infinite where there is no limit, or none can be read. */
interface HostLimits {
  /** Linux counts every thread of every process of the user. */
  readonly threads: number;
  readonly files: number;
}

export function readHostLimits(): HostLimits {
  const limits = textOf('/proc/self/limits');
  const soft = (name: string): number => numberOrInfinity(RegExp(`^Max ${name} +(\\d+)`, 'm').exec(limits)?.[1]);
  return { threads: Math.min(soft('processes'), ...cgroupLimits()), files: soft('open files') };
}

/** How many steps the host has room for. Half of each limit is left for the user's other work. */
export function roomForSteps(limits: HostLimits): number {
  const by = (what: keyof HostLimits): number => Math.floor((limits[what] / 2 - DRIVER[what]) / EACH_STEP[what]);
  return Math.max(1, Math.min(by('threads'), by('files')));
}

/** The steps that one of a run's allocations may have open, given the backend's `max_steps`. */
export function stepsPerAllocation(maxSteps: number | undefined, allocations: number, limits: HostLimits): number {
  const share = (steps: number): number => Math.max(1, Math.floor(steps / allocations));
  return Math.min(maxSteps ?? share(MOST_STEPS), share(roomForSteps(limits)));
}

/** systemd's TasksMax, of our cgroup and of those above it. */
function cgroupLimits(): number[] {
  const cgroups = textOf('/proc/self/cgroup');
  const v1 = /^\d+:pids:(\/.*)/m.exec(cgroups)?.[1];
  const limits: number[] = [];
  for (let path = v1 ?? /^0::(\/.*)/m.exec(cgroups)?.[1] ?? '/'; ; path = dirname(path)) {
    limits.push(numberOrInfinity(textOf(`/sys/fs/cgroup${v1 ? '/pids' : ''}${path}/pids.max`)));
    if (path === '/') return limits;
  }
}

const numberOrInfinity = (text: string | undefined): number => Number(text) || Number.POSITIVE_INFINITY;

function textOf(path: string): string {
  return orNothing(() => readFileSync(path, 'utf8')) ?? '';
}
