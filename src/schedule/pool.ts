import { range } from '../common/collections.ts';
import type { Capacity, Grant, Room, Size } from './types.ts';

interface Free {
  cpus: number;
  memory: number;
  gpus: number[];
  /** The grants that are out on it. */
  taken: number;
  /** It has left the allocation, or is about to. */
  isOut: boolean;
}

/** What is free on each host of one allocation, of a group's share of a host, or of a queue of jobs. */
export class Pool {
  /** The grants that are out. */
  taken = 0;
  private readonly free: Free[];
  private readonly everyHost: number[];
  readonly largest: Size;

  constructor(
    readonly capacity: Capacity,
    gpuIndices?: readonly number[],
  ) {
    this.free = capacity.hosts.map(({ cpus, memory, gpus = 0 }) => ({
      cpus,
      memory,
      gpus: [...(gpuIndices ?? range(gpus))],
      taken: 0,
      isOut: false,
    }));
    this.everyHost = range(this.free.length);
    this.largest = this.largestOf(this.everyHost);
  }

  get isFull(): boolean {
    const { mostJobs } = this.capacity;
    return mostJobs === undefined ? this.free.every(({ cpus, isOut }) => isOut || cpus <= 0) : this.taken >= mostJobs;
  }

  /** Takes the first hosts that fit, which leaves the largest gaps. `growth` multiplies memory, up to a whole host. */
  take(room: Room, replica: number, growth: number): Grant | undefined {
    const { mostJobs } = this.capacity;
    const pinned = room.pinned?.(replica);
    const candidates = pinned?.nodes ?? room.allowedHosts?.(this.free.length) ?? this.everyHost;
    const largest = candidates === this.everyHost ? this.largest : this.largestOf(candidates);
    const sized = (resource: 'cpus' | 'memory' | 'gpus', asked: number): number => {
      const most = largest[resource];
      const least = this.capacity.scalesDown && resource !== 'gpus' ? 0 : (room.least ?? room)[resource];
      return Math.max(least, Math.min(asked, most));
    };
    const size = { cpus: sized('cpus', room.cpus), memory: sized('memory', room.memory * growth) };
    const gpuCount = sized('gpus', room.gpus);
    if (mostJobs !== undefined) {
      if (this.taken >= mostJobs) return undefined;
      this.taken++;
      return { hosts: [0], ...size, gpus: range(Math.max(gpuCount, room.gpus)) };
    }

    const wanted = pinned?.nodes.length ?? room.hostCount;
    const hosts: number[] = [];
    const chosen: Free[] = [];
    let gpus = pinned?.gpus;
    for (const host of candidates) {
      const free = this.free[host];
      if (!free || free.isOut || free.cpus < size.cpus || free.memory < size.memory) continue;
      if (!pinned) {
        // A task sees the same GPU indices on all its hosts.
        if (gpus ? !gpus.every((gpu) => free.gpus.includes(gpu)) : free.gpus.length < gpuCount) continue;
        gpus ??= free.gpus.slice(0, gpuCount);
      }
      chosen.push(free);
      if (hosts.push(host) === wanted) break;
    }
    if (hosts.length < wanted) return undefined;
    for (const free of chosen) {
      free.taken++;
      free.cpus -= size.cpus;
      free.memory -= size.memory;
      if (room.gpus > 0) free.gpus = free.gpus.filter((gpu) => !gpus?.includes(gpu));
    }
    this.taken++;
    return { hosts, ...size, gpus: gpus ?? [] };
  }

  giveBack(room: Room, grant: Grant): void {
    this.taken--;
    for (const host of this.capacity.mostJobs === undefined ? grant.hosts : []) {
      const free = this.free[host];
      if (!free) continue;
      free.taken--;
      free.cpus += grant.cpus;
      free.memory += grant.memory;
      if (room.gpus > 0) free.gpus = [...free.gpus, ...grant.gpus].sort((a, b) => a - b);
    }
  }

  /** The hosts that the allocation still has. */
  get hosts(): number[] {
    return this.everyHost.filter((host) => !this.free[host]?.isOut);
  }

  isEmpty(host: number): boolean {
    return this.free[host]?.taken === 0;
  }

  /** No more is placed on a host that has left the allocation. */
  lose(host: number, isOut = true): void {
    const free = this.free[host];
    if (free) free.isOut = isOut;
  }

  private largestOf(hosts: readonly number[]): Size {
    const most = (resource: keyof Size): number =>
      hosts.reduce((largest, host) => Math.max(largest, this.capacity.hosts[host]?.[resource] ?? 0), 0);
    return { cpus: most('cpus'), memory: most('memory'), gpus: most('gpus') };
  }
}

/** How many of one size a host holds side by side. */
export function howManyFit(size: Pick<Size, 'cpus' | 'memory'>, host: Pick<Size, 'cpus' | 'memory'>): number {
  const byMemory = size.memory > 0 ? host.memory / size.memory : Number.POSITIVE_INFINITY;
  return Math.floor(Math.min(host.cpus / size.cpus, byMemory));
}
