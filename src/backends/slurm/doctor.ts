import { userInfo } from 'node:os';
import { execa } from 'execa';
import { sum } from '../../common/collections.ts';
import { type Observation, ok, problem, unknown, warning } from '../../common/observations.ts';
import { formatDuration, formatSize, MEGABYTE, slurmSeconds } from '../../common/quantities.ts';
import { counted } from '../../common/words.ts';
import type { SlurmBackend } from '../../recipe/types.ts';
import type { ProviderNeeds } from '../types.ts';
import { whenUnanswered } from '../unanswered.ts';
import { ask, PROCESS_OPTIONS, slurmEnvironment } from './client.ts';
import { slurmProvider } from './provider.ts';
import { UNREACHABLE } from './words.ts';

type Setting = (name: string) => string;

export async function* checkSlurm(
  backends: readonly { readonly backend: SlurmBackend; readonly needs: ProviderNeeds }[],
): AsyncIterable<Observation> {
  if ((await sbatch('--version')).code === 'ENOENT') {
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
  for (const { backend, needs } of backends) {
    const observations = [
      ...(await judgeLimits(backend, setting)),
      ...(await judgePartition(backend, needs, setting)),
      await testRequest(backend, needs),
    ];
    for (const one of observations) yield { ...one, message: `Backend "${backend.name}": ${one.message}` };
  }
}

function sbatch(...args: string[]) {
  return execa('sbatch', args, { ...PROCESS_OPTIONS, env: slurmEnvironment(), timeout: 120_000 });
}

async function judgeLimits(backend: SlurmBackend, setting: Setting): Promise<Observation[]> {
  const found: Observation[] = [];
  const [key, jobs] =
    backend.mode === 'jobs' ? ['max_jobs', backend.maxJobs] : ['max_allocations', backend.maxAllocations];
  const over = (what: string, limit: number): string => `${key} is ${jobs}, and ${what} is ${limit}.`;
  const [mostJobs, mostSteps] = [Number(setting('MaxJobCount')), Number(setting('MaxStepCount'))];
  if (jobs >= mostJobs) found.push(problem(over("the whole cluster's MaxJobCount", mostJobs), `Lower ${key}.`));
  if (backend.mode !== 'jobs' && backend.maxSteps > mostSteps) {
    const message = `max_steps is ${backend.maxSteps}, and MaxStepCount is ${mostSteps}, so tasks will share steps.`;
    found.push(warning(message, 'Use mode: jobs if each task must have a memory limit of its own.'));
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
  const wanted = /(?:^| )(?:--partition[= ]|-p ?)(\S+)/.exec(backend.extraArgs.join(' '))?.[1] ?? backend.partition;
  const listing = await ask('sinfo', '--noheader', '--all', '--exact', '--format=%P|%l|%c|%m|%D');
  const rows = listing.split('\n').map((row) => row.split('|'));
  const nameOf = ([name = '']: string[]): string => name.replace(/\*$/, '');
  const used = rows.filter((row) => (wanted ? wanted.split(',').includes(nameOf(row)) : row[0]?.endsWith('*')));
  const [first] = used;
  if (!first) {
    const names = [...new Set(rows.map(nameOf))].join(', ');
    return wanted ? [problem(`there is no partition ${wanted}.`, `Set partition to one of: ${names}.`)] : [];
  }
  // A site may route a job that names no partition, and then only sbatch's own test counts.
  const unfit = wanted || !/\w/.test(setting('JobSubmitPlugins').replace('(null)', '')) ? problem : warning;
  const partition = `partition ${wanted ?? nameOf(first)}`;
  const isJobs = backend.mode === 'jobs';
  const { cpus = largest.cpus, memory = largest.memory, nodes = 1 } = isJobs ? ({} as Partial<SlurmBackend>) : backend;
  const countsMemory = /MEMORY/.test(setting('SelectTypeParameters'));
  const fitting = used.filter(
    (row) => Number(row[2]) >= cpus && (!countsMemory || Number(row[3]) * MEGABYTE >= memory),
  );
  const count = sum(fitting.map((row) => Number(row[4])));
  const limit = Math.max(...used.map((row) => slurmSeconds(row[1]) ?? Number.POSITIVE_INFINITY));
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
  return found;
}

/** Slurm judges the account, the QOS and the size, and queues nothing. */
async function testRequest(backend: SlurmBackend, needs: ProviderNeeds): Promise<Observation> {
  const request = slurmProvider(backend, needs).request('spflow-doctor');
  if (!request) return ok('the job that this shell is in will be used.');
  const reply = await sbatch('--test-only', ...request.slice(1).filter((word) => word !== '--no-shell'), '--wrap=true');
  const words = reply.stderr.replace(/^sbatch: /gm, '');
  if (!reply.failed) return ok(`Slurm would accept the request${/ to start at \S+/.exec(words)?.[0] ?? ''}.`);
  if (reply.timedOut || UNREACHABLE.test(words))
    return unknown(`Slurm did not judge the request: ${words}`, 'Run doctor again when the controller answers.');
  return problem(
    `Slurm would refuse the request: ${words}`,
    'Correct the backend\'s account, partition, size, time or extra_args. "sshare -U" lists your accounts.',
  );
}
