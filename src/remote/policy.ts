import { traitsOf } from '../backends/index.ts';
import { type JobOptions, shepherdRequest } from '../backends/slurm/commands.ts';
import { ExitCode, UserError } from '../common/errors.ts';
import { formatDuration, slurmSeconds } from '../common/quantities.ts';
import { counted } from '../common/words.ts';
import type { Mapping } from '../expression/types.ts';
import type { Recipe } from '../recipe/types.ts';
import { capacityRequestsOf } from '../run/requests.ts';
import { policyFiles } from './paths.ts';
import { fields, listOf, mapOf, readSettings, scalar, text } from './settings-file.ts';

const limits = {
  max_time: scalar('a time such as 30 (minutes), 12h or 2-00:00:00', (value) =>
    slurmSeconds(value) ? value : undefined,
  ),
  gpus: scalar('a count or a range such as 1-4', (value) => {
    const [, least, most = least] = /^(\d+)(?:-(\d+))?$/.exec(value) ?? [];
    return Number(least) <= Number(most) ? value : undefined;
  }),
  warning: text,
};
const partitionShape = fields(limits);

/** It stays as it was typed, so that `sync` can leave it on the target as a policy file. */
export const policyShape = fields({
  ...limits,
  default_partition: text,
  forbidden_qos: listOf(text),
  partitions: mapOf((value, path) => partitionShape(value || {}, path)),
});
export type SitePolicy = ReturnType<typeof policyShape>;
type Limits = ReturnType<typeof partitionShape>;

interface SlurmRequest {
  /** Such as `Backend "cluster"`. */
  readonly who: string;
  readonly command: readonly string[];
}

/** Throws the refusals of every policy that binds this folder, and gives their warnings. */
export function enforcePolicies(requests: readonly SlurmRequest[]): string[] {
  const warnings = new Set<string>();
  const refusals = policyFiles().flatMap((file) => {
    const policy = readSettings(file, policyShape);
    const lines = requests.flatMap(({ who, command }) => {
      const read = readOptions(command, process.env);
      const places = partitionsOf(policy, read);
      for (const { limits } of places) if (limits?.warning) warnings.add(`Site policy warns: ${limits.warning}`);
      return refusalsOf(policy, read).map((refusal) => `  ${who} ${refusal}.`);
    });
    return lines.length > 0 ? [`Refused by the site policy in ${file}:`, ...new Set(lines)] : [];
  });
  if (refusals.length > 0) throw new UserError([...refusals, '--yes does not lift this.'].join('\n'), ExitCode.refused);
  return [...warnings];
}

/** The longest time that every policy allows such a job. */
function longestAllowed(command: readonly string[]): number {
  const read = readOptions(command, process.env);
  const places = policyFiles().flatMap((file) => partitionsOf(readSettings(file, policyShape), read));
  return Math.min(...places.flatMap(({ limits }) => slurmSeconds(limits?.max_time) ?? []));
}

/** Each partition that the job could land in. One that the policy does not list has no `limits`. */
function partitionsOf(policy: SitePolicy, read: Reading): { name?: string; limits?: Limits }[] {
  const { partitions, default_partition: usual } = policy;
  const named = read('partition').flatMap((list) => list.split(','));
  return (named.length > 0 ? named : [usual]).map((name) => {
    if (!partitions) return { name, limits: policy };
    return { name, limits: name && Object.hasOwn(partitions, name) ? { ...policy, ...partitions[name] } : undefined };
  });
}

function refusalsOf(policy: SitePolicy, read: Reading): string[] {
  const forbidden = (policy.forbidden_qos ?? []).map((qos) => qos.toLowerCase());
  const asked = read('qos').flatMap((list) => list.split(','));
  return [
    ...asked.filter((qos) => forbidden.includes(qos.toLowerCase())).map((qos) => `asks for the forbidden QOS ${qos}`),
    ...partitionsOf(policy, read).flatMap(({ name, limits }) => {
      if (limits) return excesses(limits, read).map((excess) => (name ? `${excess} in ${name}` : excess));
      const allowed = Object.keys(policy.partitions ?? {}).join(', ');
      return `${name ? `asks for partition ${name}` : 'names no partition'}; the policy allows ${allowed}`;
    }),
  ];
}

function excesses({ max_time: maxTime, gpus }: Limits, read: Reading): string[] {
  const found: string[] = [];
  const longest = slurmSeconds(maxTime);
  if (longest) {
    const most = `the most is ${formatDuration(longest)}`;
    if (read('time').length === 0) found.push(`sets no time limit; ${most}`);
    for (const time of [...read('time'), ...read('time-min')]) {
      // 0, -1 and UNLIMITED all mean no limit.
      const seconds = slurmSeconds(time);
      if (!seconds || seconds > longest)
        found.push(`asks for ${seconds ? formatDuration(seconds) : `unlimited time (${time})`}; ${most}`);
    }
  }
  if (gpus) {
    const [least = 0, most = least] = gpus.split('-').map(Number);
    const count = gpusOf(read);
    if (!(count >= least && count <= most))
      found.push(
        `asks for ${Number.isNaN(count) ? 'an unknown number of GPUs' : counted(count, 'GPU')}; a job may have ${gpus}`,
      );
  }
  return found;
}

/** A shepherd's request, whose time keeps to the site's policy unless the user gave one. */
export async function shepherdWithinPolicy(
  recipe: Recipe,
  options: JobOptions,
  scope: Mapping,
): ReturnType<typeof shepherdRequest> {
  const usual = await shepherdRequest(recipe, options, scope);
  const command = ['sbatch', ...usual.sbatch.flat()];
  const longest = longestAllowed(command);
  const given = readOptions(['sbatch', ...(options.sbatchExtraArgs ?? []).flatMap((arg) => arg.split(/\s+/))], {});
  const seconds = slurmSeconds(readOptions(command, {})('time')[0]);
  if (options.time || given('time').length > 0 || (seconds !== undefined && seconds <= longest)) return usual;
  return shepherdRequest(recipe, { ...options, time: `${longest}s` }, scope);
}

/** Judges every shape of job that a run of this recipe could send, and gives the warnings. */
export function enforceOnRecipe(recipe: Recipe): string[] {
  const requests = capacityRequestsOf(recipe, '', true).filter(
    ({ tasks: [task] }) => task && traitsOf(task.backend).batch,
  );
  return enforcePolicies(requests.map(({ backend, command }) => ({ who: `Backend "${backend}"`, command })));
}

/** Every value that salloc or sbatch could read for each option that a policy judges. */
type Reading = (option: keyof typeof OPTIONS) => string[];

/** The short flag of each, and the variable that sets it after SALLOC_ or SBATCH_. */
const OPTIONS = {
  time: ['t', 'TIMELIMIT'],
  'time-min': [],
  partition: ['p', 'PARTITION'],
  qos: ['q', 'QOS'],
  nodes: ['N'],
  ntasks: ['n'],
  'ntasks-per-node': [],
  gpus: ['G', 'GPUS'],
  gres: [undefined, 'GRES'],
  'gpus-per-node': [undefined, 'GPUS_PER_NODE'],
  'gpus-per-task': [undefined, 'GPUS_PER_TASK'],
  'gpus-per-socket': [undefined, 'GPUS_PER_SOCKET'],
  'tres-per-task': [undefined, 'TRES_PER_TASK'],
} satisfies Record<string, (string | undefined)[]>;
const NAMES = Object.keys(OPTIONS) as (keyof typeof OPTIONS)[];

/** Slurm also takes an abbreviation (`--part`), and a flag behind others that have no value (`-Ht5`). */
function readOptions([program = '', ...words]: readonly string[], env: NodeJS.ProcessEnv): Reading {
  const found = words.flatMap((word, at) => {
    const [, long, attached] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    const [, short, rest] = /^-[hHOQsvVW]*([tpqNnG])(.*)$/s.exec(word) ?? [];
    const name = long
      ? (NAMES.find((name) => name === long) ?? NAMES.find((name) => name.startsWith(long)))
      : NAMES.find((name) => short && OPTIONS[name][0] === short);
    return name ? [{ name, value: attached ?? (rest || words[at + 1] || '') }] : [];
  });
  return (option) => {
    const given = found.filter(({ name }) => name === option).map(({ value }) => value);
    const variable = OPTIONS[option][1];
    const inherited = variable && env[`${program.toUpperCase()}_${variable}`];
    return given.length === 0 && inherited ? [inherited] : given;
  };
}

/** The most GPUs that the job could be asking for; NaN when the options do not tell. */
function gpusOf(read: Reading): number {
  const most = (counts: number[]): number => Math.max(0, ...counts);
  const total = (list: string, isGpu: RegExp): number =>
    list
      .split(',')
      .filter((item) => isGpu.test(item))
      .reduce((sum, item) => sum + Number(/(?:^|[:=])(\d+)$/.exec(item)?.[1] ?? 1), 0);
  const count = (option: keyof typeof OPTIONS, isGpu = /./): number =>
    most(read(option).map((list) => total(list, isGpu)));
  const gpu = /^(gres[:/])?gpu([:=]|$)/;
  const nodes = most(read('nodes').map((range) => Number(range.split(/[-,]/).at(-1)))) || 1;
  const tasks = Math.max(count('ntasks'), nodes * (count('ntasks-per-node') || 1));
  if (read('gpus-per-socket').length > 0) return Number.NaN;
  return Math.max(
    count('gpus'),
    nodes * Math.max(count('gpus-per-node'), count('gres', gpu)),
    tasks * Math.max(count('gpus-per-task'), count('tres-per-task', gpu)),
  );
}
