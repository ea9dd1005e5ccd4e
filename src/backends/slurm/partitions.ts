import { sum } from '../../common/collections.ts';
import { MEGABYTE, slurmSeconds } from '../../common/quantities.ts';
import type { SlurmBackend } from '../../recipe/types.ts';
import type { ProviderNeeds } from '../types.ts';
import { whenUnanswered } from '../unanswered.ts';
import { ask, whenSaid } from './client.ts';
import { leavesCpusOpen, leavesMemoryOpen, partitionOf } from './request.ts';
import { isImpossible, type Job } from './tracker.ts';
import { HIDDEN } from './words.ts';

/** `cpus: auto` takes a quarter of a node, which starts much sooner than a whole one, or this many if that is more. */
const LEAST_SHARE_CPUS = 32;
/** Sites keep some of a node's memory for the system, and sinfo does not show how much. */
const USABLE_MEMORY = 0.9;

/** The nodes of a partition that are alike. */
interface NodeClass {
  readonly partition: string;
  readonly isDefault: boolean;
  /** The partition's time limit. */
  readonly seconds: number;
  readonly count: number;
  readonly cpus: number;
  /** As many of them as the partition lets jobs have. */
  readonly usableCpus: number;
  readonly memory: number;
  readonly gpuTypes: readonly string[];
  readonly hasGpus: boolean;
}

export async function readNodeClasses(): Promise<NodeClass[]> {
  const listing = await ask('sinfo', '--noheader', '--all', '--exact', '--format=%P|%l|%D|%c|%B|%m|%G');
  return listing.split('\n').flatMap((row) => {
    const [name = '', limit, count, cpus, mostCpus, memory, gres] = row.split('|');
    if (gres === undefined) return [];
    return {
      partition: name.replace(/\*$/, ''),
      isDefault: name.endsWith('*'),
      seconds: slurmSeconds(limit) ?? Number.POSITIVE_INFINITY,
      count: Number(count),
      cpus: Number(cpus),
      usableCpus: Math.min(Number(cpus), Number(mostCpus) || Number.POSITIVE_INFINITY),
      memory: Number(memory) * MEGABYTE,
      gpuTypes: [...gres.matchAll(/(?:^|,)gpu:([^:(,]+):\d/g)].flatMap(([, type]) => type ?? []),
      hasGpus: /(^|,)gpu:/.test(gres),
    };
  });
}

/** Those of a list of partitions as Slurm takes it, or else of the default one. */
export const inPartitions = (classes: readonly NodeClass[], wanted: string | undefined): NodeClass[] =>
  classes.filter(({ partition, isDefault }) => (wanted ? wanted.split(',').includes(partition) : isDefault));

/** The backend with numbers for `cpus: auto` and `memory: auto`. Where sinfo shows no fitting node, they stay open. */
export async function withNodeShare(backend: SlurmBackend, { largest }: ProviderNeeds): Promise<SlurmBackend> {
  const choosesCpus = backend.autoCpus && leavesCpusOpen(backend);
  const choosesMemory = backend.autoMemory && leavesMemoryOpen(backend);
  if (!choosesCpus && !choosesMemory) return backend;
  const classes = await readNodeClasses().catch(whenSaid<NodeClass[]>(HIDDEN, []));
  // A site that does not count memory often declares 1 MB a node.
  const countsMemory = ({ memory }: NodeClass): boolean => memory > MEGABYTE;
  const least = { cpus: backend.cpus ?? largest.cpus, memory: backend.memory ?? largest.memory };
  const fits = (node: NodeClass): boolean =>
    node.usableCpus >= least.cpus &&
    (!countsMemory(node) || node.memory >= least.memory) &&
    (largest.gpus === 0 || (backend.gpuType ? node.gpuTypes.includes(backend.gpuType) : node.hasGpus));
  const wanted = partitionOf(backend);
  const candidates = inPartitions(classes, wanted);
  // A site that routes jobs itself may have no default partition.
  const fitting = (candidates.length > 0 || wanted ? candidates : classes).filter(fits);
  const alike = (one: NodeClass): number =>
    sum(fitting.map((other) => (other.cpus === one.cpus && other.memory === one.memory ? other.count : 0)));
  const [node] = fitting.toSorted((a, b) => alike(b) - alike(a));
  if (!node) return backend;

  const perCpu = countsMemory(node) ? (node.memory * USABLE_MEMORY) / node.cpus : undefined;
  // The site bills for the CPUs that go with the largest task's memory anyway.
  const forMemory = perCpu ? least.memory / perCpu : 0;
  const share = Math.min(node.usableCpus, Math.ceil(Math.max(LEAST_SHARE_CPUS, node.cpus / 4, least.cpus, forMemory)));
  const cpus = choosesCpus ? share : backend.cpus;
  if (!choosesMemory || !perCpu) return { ...backend, cpus };
  const memory = Math.floor((perCpu * (cpus ?? least.cpus)) / MEGABYTE) * MEGABYTE;
  return { ...backend, cpus, memory: Math.max(memory, least.memory) };
}

/** Slurm gives the reason PartitionNodeLimit also while nodes are down or drained, so then the numbers decide. */
export async function canNeverStart(job: Job): Promise<boolean> {
  if (!isImpossible(job)) return false;
  if (job.reason !== 'PartitionNodeLimit') return true;
  const answers = await Promise.all([
    ask('squeue', '--noheader', `--jobs=${job.id}`, '--format=%D'),
    ask('scontrol', '--all', '--oneliner', 'show', 'partition', job.partitions.join()),
  ]).catch(whenUnanswered(() => []));
  const [asked = '', partition = ''] = answers;
  const nodes = Number.parseInt(asked, 10);
  const limit = (name: string): number => Number(RegExp(`\\b${name}=(\\d+)`).exec(partition)?.[1]);
  return nodes < limit('MinNodes') || nodes > limit('MaxNodes') || nodes > limit('TotalNodes');
}
