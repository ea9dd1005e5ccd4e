import { join } from 'node:path';
import type { Executor, Slot } from '../../backends/executor.ts';
import type { StepShape } from '../../backends/types.ts';
import { getOrCreate, range } from '../../common/collections.ts';
import type { UnitTask } from '../../plan/graph.ts';
import type { Resolver } from '../../plan/resolver.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { LIFE } from '../../products/lives.ts';
import type { Runner } from '../../runner/runner.ts';
import type { Attempt, Grant, GroupGrant } from '../../schedule/types.ts';

interface GroupRun {
  readonly executor: Executor;
  readonly key: string;
  readonly shape: StepShape;
  /** Held from first to last, which keeps the runner for the group. */
  readonly anchor: Promise<Slot>;
  /** Where its folder was made. */
  folder?: { readonly host: string; readonly dir: string };
  settled?: Promise<void>;
}

export function shapeOf({ allocation }: Executor, { hosts, cpus, memory, gpus }: Grant): StepShape {
  return { host: allocation.hosts[hosts[0]!]!.name, cpus: Math.max(1, cpus), memory, gpus: gpus.length };
}

/** How a group's run on one unit is named where a single instance's name would stand. */
export function groupRunName({ graph }: Resolver, unitTask: UnitTask): string {
  const { stage, unit } = graph.instance(unitTask, 0);
  return `group ${stage.group}[${stage.of.units.ids[unit]}]`;
}

/** False for a retry that has come to a new run of its group, where what it reads in the group's folder has yet to be made. */
export function findsHostedProducts(
  { graph, resolver, identities }: Workflow,
  { unitTask, groupGrant }: Attempt,
): boolean {
  if (!groupGrant) return true;
  return !graph.someDependency(unitTask, (dependency, { to, reads }) => {
    const product = reads.find((index) => to.products.some(({ life }, at) => at === index && LIFE[life].isOnHost));
    if (product === undefined || (graph.stageOf(unitTask).allowFailed && !identities.isCurrent(dependency)))
      return false;
    return range(resolver.widthOf(dependency)).some((replica) => !identities.isInPlace(dependency, replica, product));
  });
}

/** The runner and the node-local folder of each group that holds a host. */
export class GroupRuns {
  private readonly groupRuns = new Map<GroupGrant, GroupRun>();
  /** By host, the folders of runners that were killed before they could remove them. */
  private readonly strays = new Map<string, Set<string>>();
  private readonly erasures = new Map<string, Promise<void>>();

  constructor(private readonly resolver: Resolver) {}

  /** The first member to come starts the group's run. */
  async slotFor(unitTask: UnitTask, groupGrant: GroupGrant, executor: Executor): Promise<Slot> {
    const groupRun = getOrCreate(this.groupRuns, groupGrant, (): GroupRun => {
      const shape = shapeOf(executor, groupGrant.grant);
      const name = groupRunName(this.resolver, unitTask);
      const anchor = executor.slotFor({ name, shape, timeout: groupGrant.timeout, isGroup: true });
      return { executor, key: this.resolver.groupKey(unitTask), shape, anchor };
    });
    return (await groupRun.anchor).another();
  }

  /** Call once the runner is up, before any expression reads `group.dir`. */
  settle(groupGrant: GroupGrant, { runner }: Slot): Promise<void> {
    const groupRun = this.groupRuns.get(groupGrant)!;
    groupRun.settled ??= this.makeFolder(groupRun, runner);
    return groupRun.settled;
  }

  /** `isHeld`: the executor can still start a runner, should the group's own have been killed before it could tidy up. */
  async leave(groupGrant: GroupGrant, isHeld: (executor: Executor) => boolean): Promise<void> {
    const groupRun = this.groupRuns.get(groupGrant);
    if (!groupRun) return;
    this.groupRuns.delete(groupGrant);
    const anchor = await groupRun.anchor;
    const { runner } = anchor;
    const { folder, shape, executor } = groupRun;
    if (folder && runner.isOpen && !runner.channel.isQueued) await runner.erase(folder.dir);
    anchor.release();
    this.resolver.groupDirs.delete(groupRun.key);
    // A job removes its folder as it ends, which must be before the group's next run on the unit makes one of the same name.
    if (runner.isOpen || !folder) return;
    await runner.exited;
    if (runner.saidBye) return;
    getOrCreate(this.strays, folder.host, () => new Set()).add(folder.dir);
    // A job for the purpose could wait for hours, so in a queue it is left to the next group that lands on the host.
    if (runner.channel.isQueued || !isHeld(executor)) return;
    const status = await executor.status?.();
    if (status && (status.state !== 'live' || !status.hosts.includes(shape.host))) return;
    const tidier = await executor.slotFor({ name: groupRun.key, shape, timeout: undefined, isGroup: true });
    const place = await tidier.runner.started;
    if (place) await this.eraseStrays(tidier.runner, place.host);
    tidier.release();
  }

  private async makeFolder(groupRun: GroupRun, runner: Runner): Promise<void> {
    const { host, scratch } = runner.place!;
    const dir = join(scratch, groupRun.key);
    await this.erasures.get(dir);
    groupRun.folder = { host, dir };
    this.resolver.groupDirs.set(groupRun.key, dir);
    this.strays.get(host)?.delete(dir);
    runner.keep(dir);
    await this.eraseStrays(runner, host);
  }

  /** Hosts may share their scratch space, so a name is spared while a group on any host has it. */
  private async eraseStrays(runner: Runner, host: string): Promise<void> {
    const strays = this.strays.get(host);
    if (!strays?.size) return;
    const inUse = new Set(this.resolver.groupDirs.values());
    const erase = async (dir: string): Promise<void> => {
      strays.delete(dir);
      this.erasures.set(dir, runner.erase(dir));
      await this.erasures.get(dir);
      this.erasures.delete(dir);
    };
    await Promise.all([...strays].filter((dir) => !inUse.has(dir) && !this.erasures.has(dir)).map(erase));
  }
}
