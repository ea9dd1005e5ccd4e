import { posix } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { hasEntry } from '../../common/files.ts';
import { type Bind, bindFlags, withAutomaticBinds } from '../../operators/binds.ts';
import {
  exported,
  type FarEnd,
  NOTE_FOLDER,
  newMark,
  RECEIVER,
  RETURN_TO_FOLDER,
  remoteScriptCommand,
} from '../../operators/remote-script/command.ts';
import { lines, shell } from '../../operators/shell.ts';
import type { Command, Launch } from '../../operators/types.ts';
import { onDockerHost } from '../../recipe/docker.ts';
import type { DockerHost, DockerRunSettings } from '../../recipe/types.ts';
import { ALLOCATION_LABEL, dockerClient, removalScript } from './containers.ts';

const CONTAINER_LABEL = 'spflow.container';
// `--volume` creates a missing source, where `--mount` refuses it. But only `--volume` takes flags such as `z`.
const PLAIN_BIND = /^\/[^:]*:[^:]+(:r[ow])?$/;
// Debian's profile replaces the PATH on which an image has put its programs.
const KEEP_IMAGE_PATH =
  '[[ :$PATH: == *:"$SPFLOW_IMAGE_PATH":* ]] || PATH=$SPFLOW_IMAGE_PATH:$PATH; unset SPFLOW_IMAGE_PATH';

/** One container on each of the task's nodes. */
export function dockerRunCommand(settings: DockerRunSettings, launch: Launch): Command {
  const { backend, hosts, token } = launch.site;
  const mark = newMark();
  const workdir = settings.workdir ?? (launch.needsCwd ? launch.cwd : undefined);
  const env = settings.passEnvs ? withRenumberedGpus(launch) : {};
  // A terminal takes up stdin, on which a script otherwise travels.
  const session =
    launch.terminal && shell('SCRIPT', lines(exported(env), launch.setup, launch.script), launch.name, []);
  const ends = hosts.map(({ name: node }, rank): FarEnd => {
    const daemon = backend.type === 'docker' ? backend.hosts.find(({ name }) => name === node) : undefined;
    const docker = dockerClient(daemon);
    const here = daemon ? onDockerHost(settings, daemon) : settings;
    const label = `${CONTAINER_LABEL}=${mark}-${rank}`;
    const client = [
      ...docker,
      ...['run', '--interactive', '--label', label],
      ...['--name', `spflow-${`${launch.name}-${node}`.replace(/[^\w.-]+/g, '-').slice(0, 100)}-${mark.slice(-8)}`],
      ...(settings.remove ? ['--rm', ...(token ? ['--label', `${ALLOCATION_LABEL}=${token}`] : [])] : []),
      ...(launch.needsCwd ? ownerFlags(here) : []),
      ...gpuFlags(settings, launch),
      ...(workdir === undefined ? [] : ['--workdir', workdir]),
      ...mountFlags(here, launch, daemon),
      ...here.extraArgs,
      ...(session ? ['--tty', ...Object.keys(session.env).flatMap((name) => ['--env', name])] : []),
      settings.image,
      ...(session ? session.argv : RECEIVER),
    ];
    return {
      place: `the container of ${settings.image}${daemon ? ` on ${node}` : ''}`,
      client,
      check: lines('export SPFLOW_IMAGE_PATH=$PATH', NOTE_FOLDER, '_sp_contained=1'),
      cleanup: settings.remove ? removalScript(docker, label) : '',
      env: settings.passEnvs ? memberVariables(launch, rank) : {},
    };
  });
  if (session) return { argv: ends[0]?.client ?? [], env: session.env };
  return remoteScriptCommand(launch, { mark, ends, env, afterLogin: lines(KEEP_IMAGE_PATH, RETURN_TO_FOLDER) });
}

/**
 * spflow could neither clear nor reclaim products that belong to root. `--user` alone drops the user's other groups,
 * through which a project's data is usually read. A recipe that names its own user gets none of them.
 */
function ownerFlags({ extraArgs }: DockerRunSettings): string[] {
  if (extraArgs.some((word) => /^(-u|--user(=|$))/.test(word))) return [];
  const groups = (process.getgroups?.() ?? []).filter((group) => group !== process.getgid?.());
  return ['--user', `${process.getuid?.()}:${process.getgid?.()}`, ...groups.map((group) => `--group-add=${group}`)];
}

function gpuFlags({ gpus }: DockerRunSettings, { site }: Launch): string[] {
  const wanted = site.gpus.length > 0 ? `device=${site.gpus.join(',')}` : gpus;
  if (wanted === undefined) return [];
  // The value is a CSV record, in which a list of devices must be one field.
  return ['--gpus', /^device=[^=]*,[^=]*$/.test(wanted) ? `"${wanted}"` : wanted];
}

/** A container sees only its own GPUs, and counts them from 0. */
function withRenumberedGpus({ env, site: { gpus } }: Launch): Launch['env'] {
  if (gpus.length === 0 || env.CUDA_VISIBLE_DEVICES !== gpus.join(',')) return env;
  return { ...env, CUDA_VISIBLE_DEVICES: [...gpus.keys()].join(',') };
}

function mountFlags(
  { mounts, mountsRunFolders }: DockerRunSettings,
  launch: Launch,
  host: DockerHost | undefined,
): string[] {
  const declared = mounts.map((mount): Bind => {
    const [source = '', target = source, flags = ''] = mount.split(':');
    return { source, target: posix.resolve(target), readOnly: flags.split(',').includes('ro') };
  });
  if (launch.needsCwd && !mountsRunFolders)
    throw new UserError(`${launch.name} works in its campaign's folders, so it needs auto_mount_runtime_dirs.`);
  const sharesFiles = host?.sharesFiles ?? true;
  // As in sflow, any host is taken to have the fs:// artifacts. What spflow writes or downloads lies only here.
  const isThere = ({ uri, path }: { uri: string; path: string }): boolean =>
    sharesFiles ? path.startsWith('/') && hasEntry(path) : uri.startsWith('fs://');
  const artifacts = (): string[] =>
    Object.values(launch.artifacts())
      .filter(isThere)
      .map(({ path }) => path);
  const needed = sharesFiles && mountsRunFolders ? launch : { ...launch, mounts: artifacts(), env: {} };
  const automatic = withAutomaticBinds(declared, needed, sharesFiles && launch.needsCwd);
  return [
    ...mounts.flatMap((mount, at) => (PLAIN_BIND.test(mount) ? bindFlags(declared[at]!) : ['--volume', mount])),
    ...automatic.filter((bind) => !declared.includes(bind)).flatMap(bindFlags),
  ];
}

function memberVariables({ env, site: { hosts } }: Launch, rank: number): Record<string, string> {
  if (env.SFLOW_TASK_NODE_NAME === undefined) return {};
  return {
    SFLOW_TASK_NODE_NAME: hosts[rank]!.name,
    SFLOW_TASK_NODE_INDEX: String(rank),
    SFLOW_TASK_PROCESS_ID: String(rank),
    SFLOW_TASK_NUM_PROCESSES: String(hosts.length),
    SFLOW_LEADER_ADDRESS: hosts[0]!.address,
  };
}
