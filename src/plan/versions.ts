// A restore need not give the same bytes. A version of an instance's products is named by the journal offset of the
// success that first made it, so offsets also serve as the times at which products were read.
import { getOrCreate } from '../common/collections.ts';
import { addDigests, fold } from '../common/digest.ts';
import type { History } from '../journal/history.ts';
import { Flag } from '../journal/ledger.ts';
import type { EndRecord } from '../journal/records.ts';
import { LIFE } from '../products/lives.ts';
import type { Instance, UnitTask } from './graph.ts';
import type { Identities } from './identities.ts';
import type { Link, Stage } from './stages.ts';

const NOW = Number.POSITIVE_INFINITY;

export function versionOf(instance: Instance): number {
  return instance.cell('sameAs') || instance.cell('successAt');
}

/** Changes whenever a product that the unit task reads comes in another version. */
export function versionsReadBy(identities: Identities, unitTask: UnitTask): number {
  const { graph } = identities;
  let digest = 0;
  graph.forEachDependency(unitTask, (dependency, { reads }) => {
    for (const instance of reads.length > 0 ? graph.instancesOf(dependency, identities) : [])
      digest = addDigests(digest, fold(1, versionOf(instance)));
  });
  return digest;
}

/** Finished work that must be done again before a unit task may run, since it read another version of `source`'s products. */
export interface Outdated {
  readonly unitTask: UnitTask;
  readonly source: UnitTask;
  /** Making its products again is enough: it has no final ones, and what stands on it reads only those. */
  readonly canBeRestored: boolean;
}

/** A unit task as it was made at some time. */
interface Work {
  readonly unitTask: UnitTask;
  readonly at: number;
  readonly dependents: { work: Work; link: Link }[];
}

interface VersionRead {
  readonly by: Work;
  readonly version: number;
}

/** By the unit task whose products were read. */
type VersionsRead = Map<UnitTask, VersionRead[]>;

export class Versions {
  private affected: Set<Stage> | undefined;
  private readonly underGathers = new Map<string, VersionsRead>();

  constructor(
    private readonly identities: Identities,
    private readonly history: History,
  ) {}

  /** Call when a restore has given another version. */
  changed(): void {
    this.affected = undefined;
    this.underGathers.clear();
  }

  /** Each comes after those that it depends on. */
  outdatedFor(unitTask: UnitTask): Outdated[] {
    const { graph } = this.identities;
    if (!this.isAffected(graph.stageOf(unitTask)) || this.oldReadings(this.quickReadings(unitTask)).length === 0)
      return [];
    const outdated = new Map<UnitTask, Outdated>();
    const pending = this.oldReadings(this.readingsUnder({ unitTask, at: NOW, dependents: [] }));
    const seen = new Set<Work>();
    for (const [work, source] of pending) {
      if (seen.has(work) || work.at === NOW) continue;
      seen.add(work);
      for (const { work: dependent } of work.dependents) pending.push([dependent, source]);
      if (!this.timesOf(work.unitTask, NOW).includes(work.at)) continue;
      const { products } = graph.stageOf(work.unitTask);
      const canBeRestored =
        products.every(({ life }) => LIFE[life].isCleared && !LIFE[life].isOnHost) &&
        work.dependents.every(({ link }) => link.reads.length > 0);
      outdated.set(work.unitTask, { unitTask: work.unitTask, source, canBeRestored });
    }
    return [...outdated.values()].sort((a, b) => graph.stageOf(a.unitTask).depth - graph.stageOf(b.unitTask).depth);
  }

  /**
   * VersionsRead clash when the unit task that is about to run made one of them, or both were made on one unit. Units that
   * share a product may each have their own version, or appending one would redo its neighbours.
   */
  private oldReadings(readings: VersionsRead): [Work, UnitTask][] {
    const { graph } = this.identities;
    const old: [Work, UnitTask][] = [];
    for (const [source, all] of readings) {
      const byUnit = new Map<string, VersionRead[]>();
      const isReadNow = all.some(({ by }) => by.at === NOW);
      for (const reading of all) {
        const { kind, unit } = graph.keyOf(reading.by.unitTask);
        getOrCreate(byUnit, isReadNow ? '' : `${kind}/${unit}`, () => []).push(reading);
      }
      // If it has to be restored once more, that will be yet another version.
      const readable = graph.stageOf(source).dependents.flatMap(({ reads }) => reads);
      const present =
        isReadNow || this.identities.allInPlace(source, readable) ? this.versionAt(source, NOW) : undefined;
      for (const group of byUnit.values()) {
        if (group.every(({ version }) => version === group[0]?.version)) continue;
        for (const { by, version } of group) if (version !== present) old.push([by, source]);
      }
    }
    return old;
  }

  /** Many units may stand on one gather, whose history is walked only once. */
  private quickReadings(unitTask: UnitTask): VersionsRead {
    const gathers: Work[] = [];
    const readings = this.readingsUnder({ unitTask, at: NOW, dependents: [] }, gathers);
    for (const gather of gathers) {
      const under = getOrCreate(this.underGathers, `${gather.unitTask}@${gather.at}`, () => this.readingsUnder(gather));
      const hasUnit = this.identities.graph.stageOf(unitTask).of.parent !== undefined;
      for (const source of hasUnit ? [...readings.keys()] : under.keys())
        readings.set(source, (readings.get(source) ?? []).concat(under.get(source) ?? []));
    }
    return readings;
  }

  /** With `gathers`, work without a unit is put there and not followed. */
  private readingsUnder(top: Work, gathers?: Work[]): VersionsRead {
    const { graph } = this.identities;
    const readings: VersionsRead = new Map();
    const known = new Map<string, Work>();
    const pending = [top];
    for (const work of pending) {
      graph.forEachDependency(work.unitTask, (dependency, link) => {
        if (!this.isAffected(link.to) || (link.orderOnly && link.reads.length === 0)) return;
        // What was skipped has read nothing, and made nothing.
        if (!this.identities.isCurrent(dependency) || graph.instance(dependency).has(Flag.skipped)) return;
        if (link.reads.length > 0 && isRemade(link.to))
          getOrCreate(readings, dependency, () => []).push({ by: work, version: this.versionAt(dependency, work.at) });
        for (const at of this.timesOf(dependency, work.at)) {
          getOrCreate(known, `${dependency}@${at}`, () => {
            const earlier: Work = { unitTask: dependency, at, dependents: [] };
            (gathers && !link.to.of.parent ? gathers : pending).push(earlier);
            return earlier;
          }).dependents.push({ work, link });
        }
      });
    }
    return readings;
  }

  private versionAt(unitTask: UnitTask, time: number): number {
    return this.replicaVersionsAt(unitTask, time).reduce((latest, { version }) => Math.max(latest, version), 0);
  }

  /** When the first and the last of the replicas that stood at `time` read their own inputs. */
  private timesOf(unitTask: UnitTask, time: number): number[] {
    const times = this.replicaVersionsAt(unitTask, time).map(({ readAt }) => readAt);
    return [...new Set([times.reduce((a, b) => Math.min(a, b)), times.reduce((a, b) => Math.max(a, b))])];
  }

  private replicaVersionsAt(unitTask: UnitTask, time: number): { version: number; readAt: number }[] {
    const { graph } = this.identities;
    return graph.instancesOf(unitTask, this.identities).map((instance) => {
      let version = versionOf(instance);
      // A restore that gave the same stands for the success that it repeated.
      if (version <= time) return { version, readAt: instance.cell('successAt') };
      while (version > time) version = this.history.recordAt<EndRecord>(version)?.replaces ?? 0;
      return { version, readAt: version || time };
    });
  }

  /** Whether it, or a task upstream, has ever been restored to another version. */
  private isAffected(stage: Stage): boolean {
    if (!this.affected) {
      const affected = new Set<Stage>();
      for (const each of this.identities.graph.stages)
        if (isRemade(each) || each.links.some(({ to }) => affected.has(to))) affected.add(each);
      this.affected = affected;
    }
    return this.affected.has(stage);
  }
}

function isRemade({ ledger }: Stage): boolean {
  for (const { remade } of ledger.rows.values()) if (remade.isUsed) return true;
  return false;
}
