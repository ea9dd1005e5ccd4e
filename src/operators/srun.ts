import { posix } from 'node:path';
import { UserError } from '../common/errors.ts';
import { megabytes } from '../common/quantities.ts';
import type { SrunSettings } from '../recipe/types.ts';
import { rankCommand } from './completion.ts';
import type { Command, Launch, OwnStep } from './types.ts';

type Fields = Record<string, string | boolean | undefined>;

/** In sflow's order. Each is spelt as its flag, with underscores. */
const STEP_FIELDS = `jobid partition account qos reservation time constraint exclusive chdir nodes nodelist ntasks
  ntasks_per_node cpus_per_task gpus gpus_per_task gres mem mem_per_cpu job_name unbuffered export label
  kill_on_bad_exit overlap cpu_bind wait mpi`.split(/\s+/);
const CONTAINER_FIELDS = `container_image container_mount_home no_container_mount_home container_name
  container_writable container_mounts container_workdir container_remap_root container_env`.split(/\s+/);

/** `command` in a step of its own, if the launch has one. */
export function srunCommand(settings: SrunSettings, launch: Launch, command: Command): Command {
  const { step } = launch;
  if (step === undefined) return command;
  const { fields } = settings;
  const given = (...flags: string[]): string | undefined => takeOption(settings.extraArgs, ...flags).values.at(-1);
  if (given('--error', '-e') !== undefined) {
    throw new UserError(
      `The srun operator of ${launch.name} cannot take --error: spflow learns from stderr how each rank ended. ` +
        "--output holds both of the script's streams.",
    );
  }

  const hasContainer = Boolean(
    fields.container_image || fields.container_name || given('--container-image', '--container-name'),
  );
  // A container starts in a folder of its own choosing.
  const folder = posix.resolve(launch.cwd, given('--chdir', '-D') ?? String(fields.chdir ?? '.'));
  const rank = rankCommand(
    sharesCpus(settings, step) ? toldOfCpus(command, step) : command,
    launch,
    step.completionToken,
    hasContainer ? undefined : folder,
    Boolean(
      fields.gpus ||
        fields.gres ||
        fields.gpus_per_task ||
        given('--gpus', '--gres', '--gpus-per-task', '--gpus-per-node'),
    ),
  );
  const lifted = takeOption(settings.extraArgs, '--container-mounts');
  const named = takeOption(lifted.rest, '--container-env');
  const argv = [
    'srun',
    ...flagsOf(STEP_FIELDS, { ...stepFields(settings, launch.name, step), export: exportList(fields.export, rank) }),
    ...(hasContainer ? flagsOf(CONTAINER_FIELDS, containerFields(settings, launch, lifted.values, named.values)) : []),
    // Otherwise stderr would follow stdout into the file.
    ...(given('--output', '-o') === undefined ? [] : ['--error', 'all']),
    ...(hasContainer ? named.rest : settings.extraArgs),
    ...rank.argv,
  ];
  return { argv, env: rank.env };
}

/** The image that Pyxis is to import, if any. */
export function containerImageOf({ fields, extraArgs }: SrunSettings): string | undefined {
  return takeOption(extraArgs, '--container-image').values.at(-1) ?? (fields.container_image as string | undefined);
}

/** Whether the step may ask for memory that the plan has not found for it. */
export function choosesMemory({ fields, extraArgs }: SrunSettings): boolean {
  const given = takeOption(extraArgs, '--mem', '--mem-per-cpu', '--mem-per-gpu', '--jobid').values;
  return given.length > 0 || [fields.mem, fields.mem_per_cpu, fields.job_id].some((field) => field !== undefined);
}

/** srun refuses --overlap beside --exclusive. */
const overlaps = ({ fields, extraArgs }: SrunSettings): boolean =>
  !fields.exclusive && !extraArgs.includes('--exclusive');

/**
 * Given --cpus-per-task, Slurm pins every overlapping step to the same first cores. So unless the recipe itself speaks
 * of CPUs to srun, a step with part of a node may run on all of it, and is told how many CPUs are its own.
 */
function sharesCpus(settings: SrunSettings, { cpus, fillsHosts }: OwnStep): boolean {
  const { fields, extraArgs } = settings;
  const given = takeOption(extraArgs, '--cpus-per-task', '-c', '--cpus-per-gpu', '--cpu-bind').values;
  const isOurs = fields.cpus_per_task === undefined && given.length === 0;
  return Boolean(cpus) && !fillsHosts && isOurs && overlaps(settings) && fields.overlap !== false;
}

function toldOfCpus(command: Command, { cpus }: OwnStep): Command {
  const env = { OMP_NUM_THREADS: process.env.OMP_NUM_THREADS ?? String(cpus), ...command.env };
  // In srun's own environment, it would count as --cpus-per-task.
  return { ...command, env, argv: ['env', `SLURM_CPUS_PER_TASK=${cpus}`, ...command.argv] };
}

function stepFields(settings: SrunSettings, name: string, step: OwnStep): Fields {
  const { fields, extraArgs } = settings;
  const says = (...flags: string[]): boolean => takeOption(extraArgs, ...flags).values.length > 0;
  // The plan's nodes give way to the recipe's, since srun refuses a list longer than the count.
  const hosts = step.hosts.slice(0, Number(fields.nodes) || undefined);
  const setsMemory = fields.mem_per_cpu !== undefined || says('--mem-per-cpu', '--mem-per-gpu');
  const cpus = fields.cpus_per_task ?? (step.cpus && !says('--cpus-per-gpu') ? String(step.cpus) : undefined);
  const setsRanks = fields.ntasks !== undefined || says('--ntasks', '-n', '--ntasks-per-node', '--ntasks-per-gpu');
  return {
    jobid: fields.job_id ?? step.jobId,
    nodes: fields.nodelist === undefined && String(hosts.length),
    nodelist: hosts.join(','),
    // Given CPUs and no rank count, srun asks for too many when the step has only some of the job's nodes.
    ntasks_per_node: cpus && !setsRanks ? '1' : undefined,
    ...(sharesCpus(settings, step) ? { cpu_bind: 'none' } : { cpus_per_task: cpus }),
    mem: step.memory && !setsMemory ? megabytes(step.memory) : undefined,
    job_name: name,
    // Unlike sflow, no --unbuffered: with --label it ends a line at every write.
    label: true,
    overlap: overlaps(settings),
    ...fields,
  };
}

/** However little the recipe exports, the script and the task's `env` have to arrive. By name, they arrive intact. */
function exportList(field: string | boolean = 'ALL', { env }: Command): string {
  const items = String(field).split(',');
  if (items.some((item) => item.toUpperCase() === 'ALL')) return String(field);
  // Slurm looks for bash on the exported PATH.
  return ['PATH', ...Object.keys(env), ...items.filter((item) => !/^(NONE|NIL|)$/i.test(item))].join(',');
}

function containerFields(
  { fields, containerMounts }: SrunSettings,
  launch: Launch,
  lifted: readonly string[],
  named: readonly string[],
): Fields {
  // As in sflow, an image that is named only in extra_args gets no automatic mounts.
  const automatic = fields.container_image || fields.container_name ? launch.mounts : [];
  const declared = [...containerMounts, ...lifted].flatMap((list) => list.split(','));
  const targets = new Set(declared.map((mount) => mount.split(':')[1] ?? mount));
  const added = automatic.filter((path) => !path.endsWith('.sqsh') && !targets.has(path));
  const awkward = added.find((path) => /[,:]/.test(path));
  if (awkward !== undefined) {
    throw new UserError(
      `${launch.name} needs "${awkward}", but Pyxis cannot mount a path with a comma or a colon. Rename it.`,
    );
  }
  const mounts = [...containerMounts, ...added.map((path) => `${path}:${path}:rw`), ...lifted];
  return {
    container_writable: true,
    ...fields,
    // The image's variables win over all that are not named here.
    container_env: [...new Set([...Object.keys(launch.env), ...named.flatMap((list) => list.split(','))])].join(','),
    no_container_mount_home: !fields.container_mount_home,
    container_mounts: [...new Set(mounts.flatMap((list) => list.split(',')))].join(','),
  };
}

function flagsOf(names: readonly string[], fields: Fields): string[] {
  return names.flatMap((name) => {
    const value = fields[name];
    const flag = `--${name.replaceAll('_', '-')}`;
    if (!value) return [];
    if (value === true) return [flag];
    // The value of these two is optional, so srun would take a separate argument for the program.
    return name === 'exclusive' || name === 'kill_on_bad_exit' ? [`${flag}=${value}`] : [flag, value];
  });
}

/** Parts the values of an option, as `--flag=value`, `--flag value` or `-fvalue`, from the other arguments. */
function takeOption(args: readonly string[], ...flags: string[]): { values: string[]; rest: string[] } {
  const values: string[] = [];
  const rest: string[] = [];
  const prefixes = flags.map((flag) => (flag.startsWith('--') ? `${flag}=` : flag));
  const remaining = args.values();
  for (const arg of remaining) {
    const prefix = prefixes.find((start) => arg.startsWith(start));
    if (flags.includes(arg)) values.push(remaining.next().value ?? '');
    else if (prefix !== undefined) values.push(arg.slice(prefix.length));
    else rest.push(arg);
  }
  return { values, rest };
}
