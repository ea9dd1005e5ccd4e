import { userInfo } from 'node:os';
import { sum } from '../../common/collections.ts';
import { type Observation, ok, problem, unknown, warning } from '../../common/observations.ts';
import { formatDuration, formatSize, slurmSeconds } from '../../common/quantities.ts';
import { counted } from '../../common/words.ts';
import type { SlurmBackend } from '../../recipe/types.ts';
import type { ProviderNeeds } from '../types.ts';
import { whenUnanswered } from '../unanswered.ts';
import { ask, call } from './client.ts';
import { inPartitions, readNodeClasses, withNodeShare } from './partitions.ts';
import { ADVICE_ON_SBATCH, slurmProvider, tryAsBatchJob } from './provider.ts';
import { allocationCommand, leavesGpuTypeOpen, partitionOf } from './request.ts';
import { trySalloc } from './salloc.ts';
import { type Trial, trySbatch } from './sbatch.ts';

type Setting = (name: string) => string;

export async function* checkSlurm(
  backends: readonly { readonly backend: SlurmBackend; readonly needs: ProviderNeeds }[],
): AsyncIterable<Observation> {
  if ((await call('sbatch', ['--version'])).code === 'ENOENT') {
    yield backends.length > 0
      ? problem('sbatch is not on the PATH.', "Run on a login node, or load Slurm's module.")
      : ok('Slurm is not installed, so only local backends work.');
    return;
  }
  const config = await ask('scontrol', 'show', 'config');
  const setting: Setting = (name) => new RegExp(`^${name}\\s*= *(.*)`, 'm').exec(config)?.[1] ?? '';
  const version = setting('SLURM_VERSION');
  const summary = `Slurm ${version}; MaxJobCount ${setting('MaxJobCount')}, MaxStepCount ${setting('MaxStepCount')}`;
  yield Number.parseFloat(version) >= 22.05
    ? ok(summary)
    : warning(summary, 'spflow is made for Slurm 22.05 and later.');
  for (const { backend: written, needs } of backends) {
    const backend = written.mode === 'jobs' ? written : await withNodeShare(written, needs);
    const observations = [
      ...(await judgeLimits(backend, setting)),
      ...(await judgePartition(backend, needs, setting)),
      await testRequest(
        backend,
        countsMemory(setting) ? needs : { ...needs, largest: { ...needs.largest, memory: 0 } },
      ),
    ];
    for (const one of observations) yield { ...one, message: `Backend "${backend.name}": ${one.message}` };
  }
}

const countsMemory = (setting: Setting): boolean => /MEMORY/.test(setting('SelectTypeParameters'));

async function judgeLimits(backend: SlurmBackend, setting: Setting): Promise<Observation[]> {
  const found: Observation[] = [];
  const [key, jobs] =
    backend.mode === 'jobs' ? ['max_jobs', backend.maxJobs] : ['max_allocations', backend.maxAllocations];
  const over = (what: string, limit: number): string => `${key} is ${jobs}, and ${what} is ${limit}.`;
  const [mostJobs, mostSteps] = [Number(setting('MaxJobCount')), Number(setting('MaxStepCount'))];
  if (jobs >= mostJobs) found.push(problem(over("the whole cluster's MaxJobCount", mostJobs), `Lower ${key}.`));
  if (backend.mode !== 'jobs' && backend.maxSteps && backend.maxSteps > mostSteps) {
    const message = `max_steps is ${backend.maxSteps}, and MaxStepCount is ${mostSteps}, so tasks will share steps.`;
    found.push(warning(message, 'Lower max_steps, or leave it out.'));
  }
  if (!/limits|safe/.test(setting('AccountingStorageEnforce'))) return found;
  const limit = await submitLimit(backend).catch(whenUnanswered((why) => why));
  if (typeof limit === 'string')
    return [...found, unknown(`your submit limit could not be read: ${limit}`, `Keep ${key} below the site's limit.`)];
  if (jobs > limit) found.push(warning(over('your submit limit', limit), `Lower ${key}, and leave two for shepherds.`));
  return found;
}

/** The least of the association's limit and that of the QOS which the jobs will have. */
async function submitLimit({ account, extraArgs }: SlurmBackend): Promise<number> {
  const show = async (...args: string[]): Promise<string[][]> =>
    (await ask('sacctmgr', '--noheader', '--parsable2', 'show', ...args)).split('\n').map((row) => row.split('|'));
  const whose = [`user=${userInfo().username}`, ...(account ? [`account=${account}`] : [])];
  const associations = await show('assoc', ...whose, 'format=MaxSubmit,DefaultQOS');
  const qos = /(?:--qos[= ]|-q ?)(\S+)/.exec(extraArgs.join(' '))?.[1] ?? (associations[0]?.[1] || 'normal');
  const limits = [...associations, ...(await show('qos', `name=${qos}`, 'format=MaxSubmitPU'))];
  return Math.min(...limits.flatMap(([limit]) => (limit ? Number(limit) : [])));
}

async function judgePartition(
  backend: SlurmBackend,
  { largest }: ProviderNeeds,
  setting: Setting,
): Promise<Observation[]> {
  const wanted = partitionOf(backend);
  const all = await readNodeClasses();
  const used = inPartitions(all, wanted);
  const [first] = used;
  if (!first) {
    const names = [...new Set(all.map(({ partition }) => partition))].join(', ');
    return wanted ? [problem(`there is no partition ${wanted}.`, `Set partition to one of: ${names}.`)] : [];
  }
  // A site may route a job that names no partition, and then only Slurm's own test counts.
  const unfit = wanted || !/\w/.test(setting('JobSubmitPlugins').replace('(null)', '')) ? problem : warning;
  const partition = `partition ${wanted ?? first.partition}`;
  const isJobs = backend.mode === 'jobs';
  const { cpus = largest.cpus, memory = largest.memory, nodes = 1 } = isJobs ? ({} as Partial<SlurmBackend>) : backend;
  const fitting = used.filter((node) => node.usableCpus >= cpus && (!countsMemory(setting) || node.memory >= memory));
  const count = sum(fitting.map((node) => node.count));
  const limit = Math.max(...used.map(({ seconds }) => seconds));
  const seconds = slurmSeconds(backend.time) ?? 0;
  const size = `${counted(cpus, 'CPU')}${memory > 0 ? ` and ${formatSize(memory)}` : ''}`;
  const room = `${partition} has ${counted(count, 'node')} with ${size}`;
  const found = [
    count >= nodes ? ok(`${room}.`) : unfit(`${room}, and needs ${nodes}.`, 'Ask for less, or use another partition.'),
  ];
  if (seconds > limit) {
    const message = `its time is ${formatDuration(seconds)}, and ${partition} allows ${formatDuration(limit)}.`;
    found.push(unfit(message, "Lower the backend's time, or use another partition."));
  }
  const types = [...new Set(used.flatMap(({ gpuTypes }) => gpuTypes))];
  const remedy = types.length > 0 ? `Set gpu_type to one of: ${types.join(', ')}.` : 'Leave gpu_type out.';
  if (largest.gpus > 0 && backend.gpuType && !types.includes(backend.gpuType))
    found.push(unfit(`${partition} has no GPUs of the type ${backend.gpuType}.`, remedy));
  if (largest.gpus > 0 && leavesGpuTypeOpen(backend) && types.length > 1)
    found.push(warning(`${partition} has several types of GPU, and a job may get any, even a slice of one.`, remedy));
  return found;
}

/** With the program that will send it, since sites judge salloc and sbatch by different rules. */
async function testRequest(backend: SlurmBackend, needs: ProviderNeeds): Promise<Observation> {
  const [program, ...options] = slurmProvider(backend, needs).request('spflow-doctor') ?? [];
  if (!program) return ok('the job that this shell is in will be used.');
  if (program === 'sbatch') return judgeTrial(program, await trySbatch(options));
  const own = await trySalloc((token) => allocationCommand(backend, needs, token));
  if (own.is === 'unknown') return judgeTrial(program, own);
  const batch = await tryAsBatchJob(backend, needs);
  if (own.is === 'refused') return judgeTrial(program, own, batch.is === 'accepted' ? ADVICE_ON_SBATCH : undefined);
  if (batch.is !== 'refused') return judgeTrial(program, { ...own, words: batch.words });
  // A request on hold is not yet matched with nodes, as a test of sbatch is.
  return warning(
    `Slurm would queue the request from salloc, but would refuse it from sbatch: ${batch.words}`,
    `It may never start, and a shepherd uses sbatch. ${CORRECT_IT}`,
  );
}

const CORRECT_IT =
  'Correct the backend\'s account, partition, size, time or extra_args. "sshare -U" lists your accounts.';

function judgeTrial(program: string, { is, words }: Trial, remedy = CORRECT_IT): Observation {
  if (is === 'accepted')
    return ok(`Slurm would accept the request from ${program}${/ to start at \S+/.exec(words)?.[0] ?? ''}.`);
  if (is === 'refused') return problem(`Slurm would refuse the request from ${program}: ${words}`, remedy);
  return unknown(`Slurm did not judge the request: ${words}`, 'Run doctor again when the controller answers.');
}
