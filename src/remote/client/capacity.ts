import { GPU_QUERY, readGpus } from '../../backends/gpus.ts';
import { getOrCreate, sum } from '../../common/collections.ts';
import { messageOf, UserError } from '../../common/errors.ts';
import { configDir } from '../../common/package-root.ts';
import { loadTarget, type Target, targetNames } from '../targets.ts';
import { framed, hookLines, runScript, Unobservable } from './ssh.ts';

export interface Capacity {
  readonly partition: string | null;
  free_cpus: number;
  cpus: number;
  free_gpus: number;
  gpus: number;
}

const QUERIES = {
  slurm: ["sinfo --noheader --Node --Format='Partition:0|,StateCompact:0|,CPUsState:0|,Gres:0|,GresUsed:0|' || exit"],
  workstation: ['echo "$(getconf _NPROCESSORS_ONLN) $(cut -d" " -f1 /proc/loadavg)"', `${GPU_QUERY} || exit`],
};

/** Of the targets named, or of all. One that cannot be asked has an `error`. */
export function capacityOfTargets(
  given: readonly string[] | undefined,
  seconds: number,
): Promise<{ target: string; capacity: Capacity[] | null; error: string | null }[]> {
  const names = given?.map((name) => loadTarget(name).name) ?? targetNames();
  if (names.length === 0)
    throw new UserError(
      `There is no target in ${configDir()}/targets or in a pack. Write one as docs/remote.md shows.`,
    );
  const ask = async (target: string) => {
    try {
      return { target, capacity: await capacityOf(loadTarget(target), seconds), error: null };
    } catch (error) {
      return { target, capacity: null, error: messageOf(error) };
    }
  };
  return Promise.all(names.map(ask));
}

/** It needs neither Node nor a synced folder there. */
async function capacityOf(target: Target, seconds: number): Promise<Capacity[]> {
  const { stdout } = await runScript(target, [...hookLines(target), ...framed(QUERIES[target.kind])], seconds);
  const found = { slurm: partitionsIn, workstation: machineIn }[target.kind](stdout);
  if (found.length === 0) throw new Unobservable(target, `its answer cannot be read: ${stdout.slice(0, 200)}`);
  const listed = target.policy?.partitions;
  return found.filter(({ partition }) => !partition || !listed || Object.hasOwn(listed, partition));
}

function machineIn(output: string): Capacity[] {
  const [, cpus, load] = /^(\d+) ([\d.]+)\n/.exec(output)?.map(Number) ?? [];
  if (!cpus || load === undefined) return [];
  const { total, free } = readGpus(output);
  return [
    { partition: null, free_cpus: Math.max(0, cpus - Math.round(load)), cpus, free_gpus: free.length, gpus: total },
  ];
}

function partitionsIn(output: string): Capacity[] {
  const gpusIn = (gres: string): number =>
    sum(
      [...gres.replace(/\([^)]*\)/g, '').matchAll(/(?:^|,)gpu:(?:[^,]*:)?(\d+)(?=,|$)/g)].map(([, count]) =>
        Number(count),
      ),
    );
  const partitions = new Map<string, Capacity>();
  for (const line of output.split('\n')) {
    const [name = '', state = '', cpus = '', gres = '', used] = line.split('|').map((cell) => cell.trim());
    const [, idle, total] = /^\d+\/(\d+)\/\d+\/(\d+)$/.exec(cpus) ?? [];
    if (used === undefined || total === undefined) continue;
    const partition = name.replace(/\*$/, '');
    const row = getOrCreate(partitions, partition, () => ({ partition, free_cpus: 0, cpus: 0, free_gpus: 0, gpus: 0 }));
    row.cpus += Number(total);
    row.gpus += gpusIn(gres);
    // Any other state or mark means a node that is full, reserved, drained or silent. `~` only saves power.
    if (!/^(idle|mix)[~-]?$/.test(state)) continue;
    row.free_cpus += Number(idle);
    row.free_gpus += gpusIn(gres) - gpusIn(used);
  }
  return [...partitions.values()];
}
