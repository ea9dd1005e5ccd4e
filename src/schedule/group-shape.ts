import { getOrCreate, sum } from '../common/collections.ts';
import { replicaCount } from '../plan/stages.ts';
import { howManyFit } from './pool.ts';
import type { Needs, Room, Size } from './types.ts';

interface Member {
  readonly name: string;
  readonly dependencies: readonly { readonly task: string }[];
  readonly replicas?: { readonly suffixes: readonly string[]; readonly sequential: boolean };
}

/** What a group reserves: its widest level, for the sum of its levels' times. A level is what can run side by side. */
export class GroupShape<T extends Member> {
  readonly room: Room;
  private readonly levels: T[][] = [];

  constructor(
    members: readonly T[],
    private readonly needsOf: (member: T) => Needs,
  ) {
    const levelOf = new Map<T, number>();
    const above = (member: T): T[] =>
      members.filter(({ name }) => member.dependencies.some(({ task }) => task === name));
    const find = (member: T): number =>
      getOrCreate(levelOf, member, () => Math.max(0, ...above(member).map((other) => find(other) + 1)));
    for (const member of members) this.levels[find(member)] = [...(this.levels[find(member)] ?? []), member];
    const sizeBy = (pick: (resource: keyof Size) => number[]): Size => ({
      cpus: Math.max(...pick('cpus')),
      memory: Math.max(...pick('memory')),
      gpus: Math.max(...pick('gpus')),
    });
    const widths = (resource: keyof Size): number[] =>
      this.levels.map((level) => sum(level.map((member) => needsOf(member)[resource] * this.atOnce(member))));
    this.room = {
      ...sizeBy(widths),
      hostCount: 1,
      least: sizeBy((resource) => members.map((member) => needsOf(member)[resource])),
    };
  }

  /** Nothing if `secondsOf` gives nothing for a member. On a smaller host than `room`, a level runs in turns. */
  seconds(
    secondsOf: (member: T) => number | undefined,
    host: Pick<Size, 'cpus' | 'memory'> = this.room,
  ): number | undefined {
    const times = this.levels.map((level) =>
      level.map((member) => {
        const sideBySide = Math.min(howManyFit(this.needsOf(member), host), this.atOnce(member));
        const turns = Math.ceil(replicaCount(member) / Math.max(1, sideBySide));
        return (secondsOf(member) ?? Number.NaN) * turns;
      }),
    );
    const total = sum(times.map((level) => Math.max(...level)));
    return Number.isNaN(total) ? undefined : total;
  }

  private atOnce(member: T): number {
    const { replicas } = member;
    const count = replicas && !replicas.sequential ? replicas.suffixes.length : 1;
    return Math.min(count, this.needsOf(member).maxParallel ?? count);
  }
}
