import { resolve } from 'node:path';
import { expandHome } from '../common/files.ts';
import { didYouMean } from '../common/nearest.ts';
import { type Backend, readSlurmTime, warnOfLogSetting } from './backends.ts';
import type { Position, Problems, Text } from './diagnostics.ts';
import { type DockerRunSettings, type DockerSetting, readDockerRun } from './docker.ts';
import { mergeArguments } from './extra-args.ts';
import type * as Format from './generated/format.ts';
import { type K8sSettings, readK8sOperator } from './kubernetes/operator.ts';
import { effectsOf } from './operator-effects.ts';
import { MAX_PORT } from './probes.ts';
import { type Deferred, defer, type Reader } from './reader.ts';
import { checkOperatorShape } from './schema.ts';
import { textOf } from './text.ts';
import { childOf, entriesOf, type MapNode, nodeOf, positionOf, type Scalar, scalarAt, specOf } from './tree.ts';

const SRUN_FIELDS = {
  word: [
    'job_id',
    'partition',
    'account',
    'qos',
    'reservation',
    'constraint',
    'chdir',
    'gpus',
    'gpus_per_task',
    'gres',
    'mem',
    'mem_per_cpu',
    'export',
    'mpi',
    'container_image',
    'container_name',
    'container_workdir',
  ],
  integer: ['nodes', 'ntasks', 'ntasks_per_node', 'cpus_per_task', 'wait'],
  boolean: [
    'exclusive',
    'unbuffered',
    'label',
    'kill_on_bad_exit',
    'overlap',
    'container_mount_home',
    'container_writable',
    'container_remap_root',
  ],
} as const;
const DEFAULT_TYPES: Partial<Record<Backend['type'], Operator['type']>> = { slurm: 'srun', docker: 'docker_run' };
const IMAGE_OPTION = '--container-image';
const URI = /^([a-z][a-z\d+.-]*:\/\/|docker-daemon:)/i;
const ARCHIVE = /^(docker|oci)-archive:/;

/** A named operator with the task's overrides applied. An implicit one is called `default_<backend>`. */
export interface Operator extends Deferred<OperatorSettings> {
  readonly name: string;
  readonly type: OperatorSettings['type'];
  /** It is an srun operator with options, which only a step of its own can honour. */
  readonly hasStepOptions: boolean;
  /** The templates that name its container image, which enters identity. */
  readonly image: readonly Text[];
  /** The other settings that change what its program does, and so enter identity. */
  readonly effects: ReadonlyMap<string, readonly Text[]>;
}

export type OperatorSettings =
  | { readonly type: 'bash' }
  | PythonSettings
  | DockerRunSettings
  | SshSettings
  | ApptainerSettings
  | SrunSettings
  | K8sSettings;

/** An operator with the overrides so far. */
interface Draft {
  readonly name: string;
  readonly fields: MapNode;
}

function bare(name: string, type: string, at: Position): Draft {
  return {
    name,
    fields: { kind: 'map', entries: new Map([['type', { keyAt: at, value: scalarAt(type, at, '') }]]), at },
  };
}

export class Operators {
  private readonly declared: ReadonlyMap<string, Draft>;

  constructor(
    file: Format.RecipeFile,
    private readonly workspaceDir: string,
    private readonly problems: Problems,
    private readonly extraDockerArgs: readonly string[],
  ) {
    this.declared = new Map(
      entriesOf(file.operators).map(({ name, spec }) => [name, { name, fields: nodeOf(spec) as MapNode }]),
    );
  }

  /** The operator after the choices of workflow, unit kind and task, in that order. */
  choose(layers: readonly Pick<Format.Task, 'operator'>[], backend: Backend, at: Position, read: Reader): Operator {
    let draft = bare(`default_${backend.name}`, DEFAULT_TYPES[backend.type] ?? 'bash', at);
    for (const { operator: choice } of layers) {
      if (choice) draft = this.override(this.baseOf(choice, draft, read), nodeOf(choice) as MapNode);
    }
    const spec = specOf<Format.Operator>(draft.fields);
    warnOfLogSetting(spec.log_to_file, read);
    checkFit(spec, backend, this.problems);
    const base = backend.type === 'docker' ? backend : undefined;
    const setting = { base, workspaceDir: this.workspaceDir, extraDockerArgs: this.extraDockerArgs };
    return {
      ...defer(spec, (reader) => readSettings(spec, setting, reader)),
      name: draft.name,
      type: spec.type.text,
      hasStepOptions: stepOptionsOf(spec).length > 0,
      image: imageScalars(spec, base).map(textOf),
      effects: effectsOf(spec.type.text, draft.fields, setting, (scalar) => read.preview(scalar)),
    };
  }

  private baseOf(choice: Format.OperatorChoice, outer: Draft, read: Reader): Draft | undefined {
    const type = childOf(nodeOf(choice), 'type');
    const name = read.string(choice.name);
    if (name === undefined) {
      // With a type and no name, it is an operator of its own.
      return type?.kind === 'scalar'
        ? { name: type.text, fields: { kind: 'map', entries: new Map(), at: type.at } }
        : outer;
    }
    const hint = didYouMean(name, this.declared.keys()) || ' Declare it under "operators".';
    return this.declared.get(name) ?? this.problems.error(`There is no operator "${name}".${hint}`, choice.name?.at);
  }

  private override(base: Draft | undefined, choice: MapNode): Draft {
    const stand = bare('bash', 'bash', choice.at);
    if (!base) return stand;
    const entries = new Map(base.fields.entries);
    for (const [key, entry] of choice.entries) {
      const [old, { value }] = [entries.get(key)?.value, entry];
      if (key === 'type' && old?.kind === 'scalar' && (value.kind !== 'scalar' || value.text !== old.text)) {
        this.problems.error(`Operator "${base.name}" has type ${old.text}, which cannot be changed here.`, value.at);
      } else if (key === 'extra_args' && old?.kind === 'list' && value.kind === 'list') {
        entries.set(key, { ...entry, value: { ...value, items: [...old.items, ...value.items] } });
      } else if (key !== 'name') {
        entries.set(key, entry);
      }
    }
    const fields: MapNode = { kind: 'map', entries, at: choice.at };
    return checkOperatorShape(fields, this.problems) ? { name: base.name, fields } : stand;
  }
}

function stepOptionsOf(spec: Format.Operator): string[] {
  const keys = spec.type.text === 'srun' ? Object.keys(spec) : [];
  return keys.filter((key) => !['type', 'description', 'log_to_file'].includes(key));
}

/** A bare srun operator also serves on this machine, so that one recipe can run in both places. */
function checkFit(spec: Format.Operator, { name, type }: Backend, problems: Problems): void {
  const backend = `backend "${name}" has type ${type}`;
  if (spec.type.text === 'docker_run' && type !== 'docker' && type !== 'local') {
    problems.error(`A docker_run operator needs a docker or local backend, and ${backend}.`, spec.type.at);
  }
  if (spec.type.text !== 'srun' || type === 'slurm') return;
  const [field] = stepOptionsOf(spec);
  if (field)
    problems.error(`Only Slurm can honour "${field}" of an srun operator, and ${backend}.`, positionOf(spec, field));
  else if (type !== 'local') problems.error(`An srun operator needs a Slurm backend, and ${backend}.`, spec.type.at);
}

function imageScalars(spec: Format.Operator, base: DockerSetting['base']): Scalar[] {
  if ('image' in spec && spec.image) return [spec.image];
  if (spec.type.text === 'docker_run') return base?.image && base.at ? [scalarAt(base.image, base.at, '')] : [];
  const { container_image, extra_args = [] } = spec as Format.SrunOperator;
  const namesImage = ({ text }: Scalar, index: number): boolean =>
    text.startsWith(`${IMAGE_OPTION}=`) || extra_args[index - 1]?.text === IMAGE_OPTION;
  return [container_image ?? [], extra_args.filter(namesImage)].flat();
}

function readSettings(spec: Format.Operator, setting: DockerSetting, read: Reader): OperatorSettings {
  const { base, workspaceDir } = setting;
  for (const scalar of imageScalars(spec, base)) checkImage(scalar, spec.type.text === 'srun', read);
  switch (spec.type.text) {
    case 'bash':
      return { type: 'bash' };
    case 'python':
      return readPython(spec as Format.PythonOperator, read);
    case 'apptainer':
      return readApptainer(spec as Format.ApptainerOperator, workspaceDir, read);
    case 'docker_run':
      return readDockerRun(spec as Format.DockerRunOperator, setting, read);
    case 'k8s':
    case 'k8s_mpi':
      return readK8sOperator(spec as Format.K8SOperator, read);
    case 'ssh':
      return readSsh(spec as Format.SshOperator, workspaceDir, read);
    case 'srun':
      return readSrun(spec as Format.SrunOperator, read);
  }
}

export type PythonSettings = ReturnType<typeof readPython>;

function readPython({ python_exec, extra_args }: Format.PythonOperator, read: Reader) {
  return {
    type: 'python',
    pythonExec: read.word(python_exec) ?? 'python',
    extraArgs: read.strings(extra_args),
  } as const;
}

export type ApptainerSettings = ReturnType<typeof readApptainer>;

/** The file or folder that an Apptainer image is read from, as it is written. Nothing for one that is fetched. */
export function imagePathOf(image: string): string | undefined {
  return URI.test(image) ? undefined : image.replace(ARCHIVE, '');
}

function readApptainer(spec: Format.ApptainerOperator, workspaceDir: string, read: Reader) {
  const absolute = (mount: string): string => mount.replace(/^[^:]*/, (source) => resolve(workspaceDir, source));
  const image = read.string(spec.image)?.trim();
  if (image === '') read.problems.error('The container image is empty.', spec.image.at);
  const [written, path] = [image ?? '', imagePathOf(image ?? '')];
  const home = read.word(spec.home);
  return {
    type: 'apptainer',
    image: path === undefined ? written : (ARCHIVE.exec(written)?.[0] ?? '') + resolve(workspaceDir, path),
    /** `SOURCE[:TARGET[:ro]]` */
    binds: read.strings(spec.binds).map(absolute),
    home: home && absolute(home),
    cleanEnv: read.boolean(spec.clean_env) ?? true,
    extraArgs: read.strings(spec.extra_args),
  } as const;
}

export type SrunSettings = ReturnType<typeof readSrun>;

function readSrun(spec: Format.SrunOperator, read: Reader) {
  const values = [
    ...SRUN_FIELDS.word.map((key) => [key, read.word(spec[key])]),
    ...SRUN_FIELDS.integer.map((key) => [key, read.integer(spec[key], key === 'wait' ? 0 : 1)?.toString()]),
    ...SRUN_FIELDS.boolean.map((key) => [key, read.boolean(spec[key])]),
    ['time', readSlurmTime(spec.time, read)],
    ['nodelist', read.strings(spec.nodelist).join(',') || undefined],
  ];
  const fields: Readonly<Record<string, string | boolean>> = Object.fromEntries(
    values.filter(([, value]) => value !== undefined),
  );
  if (fields.container_image && fields.container_name) {
    const message = `Set "container_image" or "container_name", not both. To name an imported image, put ${IMAGE_OPTION}=IMAGE in "extra_args".`;
    read.problems.error(message, spec.container_name?.at);
  }
  return {
    type: 'srun',
    /** Only those that the recipe sets, under their recipe names (`ntasks_per_node`), numbers as text. */
    fields,
    containerMounts: read.strings(spec.container_mounts),
    extraArgs: mergeArguments(read.strings(spec.extra_args)),
  } as const;
}

function checkImage(scalar: Scalar, isPyxis: boolean, read: Reader): void {
  const image = read.word(scalar)?.replace(`${IMAGE_OPTION}=`, '');
  if (!image) return;
  if (/<.*>/.test(image)) {
    const variable = textOf(scalar).references.find(({ path }) => path[0] === 'variables')?.path[1];
    const hint = variable ? ` Name a real one with --set ${variable}=IMAGE.` : '';
    read.problems[read.problems.isDraft ? 'warn' : 'error'](
      `The container image "${image}" is a placeholder.${hint}`,
      scalar.at,
    );
  } else if (isPyxis && !/\.sqsh$|\$\{|^([a-z]+:\/\/)?\w[\w.:@#/+-]*$/.test(image)) {
    read.problems.warn(`"${image}" looks like neither a registry reference nor a .sqsh file.`, scalar.at);
  }
}

/** Each of these takes away the stdin on which the script travels, or turns it into a terminal. */
const DETACHING = /^-[46AaCgKkqvXxYy]*[fnNt]/;

export type SshSettings = ReturnType<typeof readSsh>;

function readSsh(spec: Format.SshOperator, workspaceDir: string, read: Reader) {
  const extraArgs = read.strings(spec.extra_args);
  for (const option of extraArgs.filter((argument) => DETACHING.test(argument))) {
    const message = `ssh cannot be given ${option}: spflow sends the script on stdin, without a terminal.`;
    read.problems.error(message, positionOf(spec, 'extra_args'));
  }
  const identityFile = read.word(spec.identity_file);
  return {
    type: 'ssh',
    host: read.matching(spec.host, 'a host name', /^[^\s-]\S*$/) ?? '',
    user: read.word(spec.user),
    port: read.integer(spec.port, 1, MAX_PORT),
    identityFile: identityFile && resolve(workspaceDir, expandHome(identityFile)),
    extraArgs,
  } as const;
}
