// The settings of an operator that change what its program does, as against where and with how much it runs.

import { showSecret } from '../common/secrets.ts';
import type { Text } from './diagnostics.ts';
import type { DockerSetting } from './docker.ts';
import { optionsIn } from './extra-args.ts';
import type * as Format from './generated/format.ts';
import { textOf } from './text.ts';
import { childOf, type MapNode, type Scalar, scalarAt, scalarsIn, type YamlNode } from './tree.ts';

type Type = Format.Operator['type']['text'];

const POD = [
  'env',
  'working_dir',
  'pass_envs',
  'run_as_root',
  'lifecycle',
  'mpi.slots_per_worker',
  ...['env', 'envFrom', 'command', 'args', 'workingDir'].map((key) => `container_overrides.${key}`),
];
const KEYS: Readonly<Record<Type, readonly string[]>> = {
  bash: [],
  python: ['python_exec'],
  srun: 'chdir export ntasks ntasks_per_node container_name container_workdir container_mount_home container_remap_root'.split(
    ' ',
  ),
  apptainer: ['home', 'clean_env'],
  docker_run: ['workdir', 'pass_envs'],
  ssh: [],
  k8s: POD,
  k8s_mpi: POD,
};
const MOUNT_KEYS = ['binds', 'mounts', 'container_mounts'];
const MOUNT_OPTION = /^(?:-[Bv]|--bind|--volume|--container-mounts)[= ](.*)/s;
const PLACES_CONTAINER =
  /^(-[mlqs]\b|--(nv|rocm|gpus|cpu|memory|shm-size|ulimit|pids-limit|blkio|ipc|net|dns|name|label|pull|quiet|silent|runtime|device|cgroup|oom|log-))/;
/** Most options of srun and ssh only place the program, and most of the others' do more. */
const ARGUMENT_COUNTS: Partial<Record<Type, (option: string) => boolean>> = {
  python: () => true,
  srun: (option) =>
    /^(-[nDi]|--(ntasks|chdir|export|input|multi-prog|task-|container-(env|workdir|entrypoint|mount|remap-root|name)))/.test(
      option,
    ),
  ssh: (option) => /^-o ?(SetEnv|SendEnv)/i.test(option),
  apptainer: (option) => !PLACES_CONTAINER.test(option),
  docker_run: (option) => !PLACES_CONTAINER.test(option),
};

/** By setting, as written. `given` has what the backend and the command line add to `docker run`. */
export function effectsOf(
  type: Type,
  fields: MapNode,
  given: DockerSetting,
  textIn: (scalar: Scalar) => string,
): Map<string, Text[]> {
  const effects = new Map<string, Scalar[]>();
  const add = (key: string, scalars: readonly Scalar[]): void => {
    if (scalars.length > 0) effects.set(key, [...(effects.get(key) ?? []), ...scalars]);
  };
  const remapped = (mounts: readonly Scalar[]): Scalar[] => mounts.filter((mount) => isRemapped(textIn(mount)));
  const addArguments = (words: readonly Scalar[], counts = (_option: string): boolean => true): void => {
    for (const group of optionsIn(words, textIn)) {
      const option = group.map(textIn).join(' ');
      const mount = MOUNT_OPTION.exec(option)?.[1];
      if (ARGUMENT_COUNTS[type]?.(option) && counts(option) && (mount === undefined || isRemapped(mount)))
        add('extra_args', group);
    }
  };
  const scalarsOf = (key: string): Scalar[] => [childOf(fields, key) ?? []].flat().flatMap(scalarsIn);

  for (const key of KEYS[type])
    for (const [path, scalar] of leavesOf(childOf(fields, ...key.split('.')), key)) add(path, [scalar]);
  for (const key of MOUNT_KEYS) add(key, remapped(scalarsOf(key)));
  addArguments(scalarsOf('extra_args'));
  if (type === 'docker_run') {
    const { base } = given;
    const constants = (texts: readonly string[] = []): Scalar[] =>
      texts.map((text) => scalarAt(text.replaceAll(given.workspaceDir, '.').replaceAll('${{', '{{'), fields.at, ''));
    if (base?.workdir && !effects.has('workdir')) add('workdir', constants([base.workdir]));
    const hosts = base?.hosts ?? [];
    add('mounts', remapped(constants([...(base?.mounts ?? []), ...hosts.flatMap(({ mounts }) => mounts)])));
    // A run's record leaves out what looks secret, so later commands could not find it the same.
    const shared = [...(base?.extraArgs ?? []), ...hosts.flatMap(({ extraArgs }) => extraArgs)];
    addArguments(constants([...shared, ...given.extraDockerArgs]), (text) => !showSecret([text]));
  }
  return new Map([...effects].map(([key, scalars]) => [key, scalars.map(textOf)]));
}

/** A folder that is mounted under its own path is only made visible. */
function isRemapped(mounts: string): boolean {
  return mounts.split(',').some((mount) => {
    const [source, target] = mount.split(':');
    return target !== undefined && target !== '' && target !== source;
  });
}

function leavesOf(node: YamlNode | undefined, path: string): [string, Scalar][] {
  if (node?.kind === 'list') return node.items.flatMap((item) => leavesOf(item, path));
  if (node?.kind === 'map') return [...node.entries].flatMap(([key, { value }]) => leavesOf(value, `${path}.${key}`));
  return node?.kind === 'scalar' ? [[path, node]] : [];
}
