import { sum } from '../../common/collections.ts';
import { MEGABYTE } from '../../common/quantities.ts';
import type { Host } from '../types.ts';
import { Unanswered, whenUnanswered } from '../unanswered.ts';
import { ask, expandHosts } from './client.ts';
import { HIDDEN } from './words.ts';

/** A node's share of a job, as Slurm counts it. */
export interface Share extends Host {
  readonly gpus: number;
  /** Above 1 where hyperthreads count as CPUs. Slurm gives a step whole cores. */
  readonly cpusPerCore: number;
}

interface Hardware {
  readonly address: string;
  readonly threadsPerCore: number;
  readonly cpusPerCore: number;
}

/** The variables of a step describe only that step, so the job's shares are read from the controller. */
export async function readShares(jobId: string, nodeList: string): Promise<Share[]> {
  const [records, hardware] = await Promise.all([
    ask('scontrol', '--details', 'show', 'job', jobId),
    readHardware(nodeList),
  ]);
  const record = records.split(/^(?=JobId=)/m).find((text) => text.startsWith(`JobId=${jobId} `)) ?? '';
  const threadLimit = Number(/ReqB:S:C:T=\S*:(\d+)\s/.exec(record)?.[1]) || Number.POSITIVE_INFINITY;
  const groups = record.matchAll(/^\s+Nodes=(\S+) CPU_IDs=(\S+) Mem=(\d+)(.*)$/gm);

  const shares: Share[] = [];
  for (const [, nodes = '', cpuIds = '', memory, gres = ''] of groups) {
    for (const name of await expandHosts(nodes)) {
      const node = hardware.get(name) ?? { address: name, threadsPerCore: 1, cpusPerCore: 1 };
      // CPU_IDs lists every thread of each core, even those that the site or the job does not use.
      const cores = Math.ceil(countIds(cpuIds) / node.threadsPerCore);
      const cpusPerCore = Math.min(node.cpusPerCore, threadLimit);
      shares.push({
        name,
        address: node.address,
        cpus: cores * cpusPerCore,
        cpusPerCore,
        memory: Number(memory) * MEGABYTE || Number.POSITIVE_INFINITY,
        gpus: countGpus(gres),
      });
    }
  }
  if (shares.length === 0) throw new Unanswered(`scontrol lists no nodes for job ${jobId}.`);
  return withinTotal(shares, Number(/\bNumCPUs=(\d+)/.exec(record)?.[1]));
}

/** A site that hands out single threads may have granted only part of each node's last core. It does not say where. */
function withinTotal(shares: Share[], granted: number): Share[] {
  const excess = sum(shares.map(({ cpus }) => cpus)) - granted;
  if (!(excess > 0)) return shares;
  return shares.map((share) => ({ ...share, cpus: share.cpus - Math.min(excess, share.cpusPerCore - 1) }));
}

async function readHardware(nodeList: string): Promise<Map<string, Hardware>> {
  const args = ['--noheader', '--all', '--Node', `--nodes=${nodeList}`, '--format=%N %o %c %X %Y %Z'];
  const rows = await ask('sinfo', ...args).catch(
    whenUnanswered((why) => {
      // The nodes' names then serve as addresses.
      if (HIDDEN.test(why)) return '';
      throw new Unanswered(why);
    }),
  );
  const hardware = new Map<string, Hardware>();
  for (const [, name = '', address = '', cpus, sockets, cores, threads] of rows.matchAll(
    /^(\S+) (\S+) (\d+) (\d+) (\d+) (\d+)/gm,
  )) {
    const cpusPerCore = Math.max(1, Math.round(Number(cpus) / (Number(sockets) * Number(cores))));
    hardware.set(name, { address, threadsPerCore: Number(threads), cpusPerCore });
  }
  return hardware;
}

/** `0-3,8` holds five. */
function countIds(ranges: string): number {
  let count = 0;
  for (const [, first, last = first] of ranges.matchAll(/(\d+)(?:-(\d+))?/g)) count += Number(last) - Number(first) + 1;
  return count;
}

/** From `GRES=gpu:2(IDX:0-1)`, `GRES=gpu:h100:1(IDX:3),gpu:a100:1(IDX:0)` or `GRES=gpu(CNT:2)`. */
export function countGpus(gres: string): number {
  let count = 0;
  for (const [, number] of gres.matchAll(/[=,](?:gres[:/])?gpu(?::[^:(,]+)?(?::|\(CNT:)(\d+)(?=[(),\s]|$)/g)) {
    count += Number(number);
  }
  return count;
}
