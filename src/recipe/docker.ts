import { isIPv6 } from 'node:net';
import { resolve } from 'node:path';
import { expandHome } from '../common/files.ts';
import type { Position } from './diagnostics.ts';
import { mergeArguments, wordsOf } from './extra-args.ts';
import type * as Format from './generated/format.ts';
import type { Reader } from './reader.ts';
import { positionOf, type Scalar } from './tree.ts';

/** Options that add up, so that one from the command line does not replace the recipe's. */
const REPEATABLE = new RegExp(
  `^(-[elpv]|--(${[
    'env|env-file|label|label-file|annotation|log-opt|storage-opt|ulimit|sysctl',
    'volume|volumes-from|mount|tmpfs|device|device-cgroup-rule|device-(read|write)-(bps|iops)|blkio-weight-device',
    'publish|expose|add-host|dns|dns-option|dns-search|link|link-local-ip|network-alias',
    'cap-add|cap-drop|group-add|security-opt',
  ].join('|')}))$`,
);
/** spflow holds the container's stdin and reads its output, for one run of the script. Short flags may be joined, as in `-dp`. */
const DETACHING =
  /^(-[iPq]*[adt].*|--(detach|tty)(=(1|[tT].*))?|--(attach|restart)(=.*)?|(-i|--interactive)=(0|[fF].*))$/;

interface Common extends Record<'includeNodes' | 'excludeNodes', readonly string[]> {
  readonly at: Position;
  readonly nodes: number;
  readonly gpusPerNode?: number;
}

export type DockerSettings = ReturnType<typeof readDockerBackend>;

export function readDockerBackend(
  spec: Format.DockerBackend,
  common: Common,
  extraArgs: readonly string[],
  read: Reader,
) {
  const { includeNodes, excludeNodes } = common;
  const pool = readPool(spec.hosts ?? [], common.gpusPerNode, read);
  const hosts = pool.filter(
    ({ name }) => !excludeNodes.includes(name) && (includeNodes.length === 0 || includeNodes.includes(name)),
  );
  if (pool.length === 0 && includeNodes.length + excludeNodes.length > 0) {
    read.problems.warn('Node lists have no effect on a docker backend without "hosts".', common.at);
  } else if (pool.length > 0 && hosts.length === 0) {
    const names = pool.map(({ name }) => name).join(', ');
    read.problems.error(`The node lists leave none of this backend's hosts (${names}).`, common.at);
  }
  if (pool.length > 0 && spec.wait_for_gpus)
    read.problems.warn('"wait_for_gpus" has no effect with "hosts": it looks at this machine.', spec.wait_for_gpus.at);
  const counts = hosts.flatMap(({ gpus }) => gpus ?? []);
  return {
    extraArgs,
    type: 'docker',
    nodes: hosts.length || common.nodes,
    // Placement takes all nodes to be alike.
    gpusPerNode: counts.length > 0 ? Math.min(...counts) : common.gpusPerNode,
    /** What the node lists leave of the pool. With none, every node is this machine. */
    hosts,
    image: read.word(spec.image),
    mounts: readMounts(spec.mounts, read),
    workdir: read.word(spec.workdir),
    /** In seconds, where 0 is for ever. */
    waitForGpus: read.duration(spec.wait_for_gpus),
  } as const;
}

export type DockerHost = Readonly<ReturnType<typeof readPool>[number]>;

function readPool(specs: readonly Format.DockerHost[], gpus: number | undefined, read: Reader) {
  const names = new Set<string>();
  return specs.map((spec) => {
    const name = read.matching(spec.name, 'a host name', /^[^\s,]+$/) ?? '';
    const [endpoint, context] = [read.word(spec.docker_host), read.word(spec.context)];
    const [machine, user] = [spec.address, spec.user].map(
      (scalar) =>
        read.word(scalar) && read.matching(scalar, 'a name or an address, as ssh takes it', /^[\w:][\w.:@-]*$/),
    );
    if (endpoint && context)
      read.problems.error('A host takes "docker_host" or "context", not both.', positionOf(spec));
    if (!endpoint && !context && !read.word(spec.address))
      read.problems.error('A host needs "address", "docker_host" or "context".', positionOf(spec));
    if (user && (endpoint || context))
      read.problems.warn('"user" has no effect beside "docker_host" or "context".', spec.user?.at);
    const overSsh = `ssh://${user ? `${user}@` : ''}${machine && isIPv6(machine) ? `[${machine}]` : machine}`;
    const extraArgs = wordsOf(read.strings(spec.extra_args), read.problems, positionOf(spec, 'extra_args'));
    checkArguments([extraArgs], positionOf(spec, 'extra_args'), read);
    if (names.has(name)) read.problems.error(`The host "${name}" is listed twice.`, spec.name.at);
    names.add(name);
    if (spec.shared_files === undefined)
      read.problems.warn(
        `Files that tasks write to their output folder on "${name}" are lost with the container. ` +
          'Give the host "shared_files: true" if it sees this machine\'s folders, or "shared_files: false" if only logs matter.',
        spec.name.at,
      );
    return {
      name,
      dockerHost: context ? undefined : (endpoint ?? overSsh),
      context,
      address: read.word(spec.rendezvous_address) ?? read.word(spec.ip_address) ?? machine ?? name,
      mounts: readMounts(spec.mounts, read),
      extraArgs,
      gpus: read.integer(spec.gpus_per_node, 0) ?? gpus,
      /** It has this machine's files under the same paths. */
      sharesFiles: read.boolean(spec.shared_files) ?? false,
    };
  });
}

function readMounts(scalars: readonly Scalar[] = [], read: Reader): string[] {
  const expected = 'SOURCE:TARGET[:FLAGS] with an absolute TARGET';
  return scalars.flatMap((scalar) =>
    read
      .strings(scalar)
      .flatMap((text) => read.matching({ ...scalar, text }, expected, /^([^:]+:)?\/[^:]*(:[^:]+)?$/) ?? []),
  );
}

export interface DockerSetting {
  /** The task's backend, if it is a docker one. */
  readonly base?: DockerSettings & { readonly at?: Position };
  readonly workspaceDir: string;
  /** From the command line, one argument each. */
  readonly extraDockerArgs: readonly string[];
}

/** Words that are neither an option nor the value of the one before. */
function strayWords(words: readonly string[]): string[] {
  return words.filter((word, at) => !word.startsWith('-') && !/^-[^=]+$/.test(words[at - 1] ?? ''));
}

function checkArguments(lists: readonly (readonly string[])[], at: Position, { problems }: Reader): void {
  for (const word of lists.flatMap(strayWords))
    problems.error(`The extra argument "${word}" belongs to no option, so docker would take it for the image.`, at);
  for (const option of lists.flat().filter((argument) => DETACHING.test(argument)))
    problems.error(
      `docker run cannot be given ${option}: spflow stays attached to the container, without a terminal.`,
      at,
    );
}

/** Docker refuses two mounts at one target, so the later is kept. */
function oneForEachTarget(mounts: readonly string[]): string[] {
  return [...new Map(mounts.map((mount) => [mount.split(':')[1] ?? mount, mount])).values()];
}

/** A task's settings with those of the host that it is placed on. */
export function onDockerHost(settings: DockerRunSettings, host: DockerHost): DockerRunSettings {
  return {
    ...settings,
    mounts: oneForEachTarget([...settings.mounts, ...host.mounts]),
    extraArgs: mergeArguments(settings.extraArgs, host.extraArgs, REPEATABLE),
  };
}

/** Whether it has a Docker host with files of its own, so that an `fs://` path need not exist here. */
export function usesOtherFiles(backend: { readonly type: string } | DockerSettings): boolean {
  return 'hosts' in backend && backend.hosts.some(({ sharesFiles }) => !sharesFiles);
}

export type DockerRunSettings = ReturnType<typeof readDockerRun>;

/** The operator's fields over the backend's, with the command line's options merged in. */
export function readDockerRun(spec: Format.DockerRunOperator, setting: DockerSetting, read: Reader) {
  const { base } = setting;
  const at = positionOf(spec);
  const image = read.string(spec.image)?.trim() ?? base?.image;
  if (spec.image ? image === '' : !image)
    read.problems.error(
      'A docker_run operator needs an "image", of its own or from its docker backend.',
      spec.image?.at ?? base?.at ?? at,
    );
  if (image?.startsWith('-')) read.problems.error(`"${image}" cannot name an image.`, spec.image?.at ?? base?.at);
  const lists = [base?.extraArgs ?? [], read.strings(spec.extra_args), setting.extraDockerArgs];
  checkArguments(lists, at, read);
  const extraArgs = lists.reduce((weaker, stronger) => mergeArguments(weaker, stronger, REPEATABLE));
  // A source without a slash is the name of a volume.
  const absolute = (mount: string): string =>
    mount.replace(/^[^:]+(?=:)/, (source) =>
      /^[.~]|\//.test(source) ? resolve(setting.workspaceDir, expandHome(source)) : source,
    );
  const mounts = [...(base?.mounts ?? []), ...readMounts(spec.mounts, read)].map(absolute);
  return {
    type: 'docker_run',
    image: image ?? '',
    workdir: read.word(spec.workdir) ?? base?.workdir,
    /** `SOURCE:TARGET[:FLAGS]`, from an absolute path or a volume. */
    mounts: oneForEachTarget(mounts),
    mountsRunFolders: read.boolean(spec.auto_mount_runtime_dirs) ?? true,
    gpus: read.word(spec.gpus),
    passEnvs: read.boolean(spec.pass_envs) ?? true,
    remove: read.boolean(spec.rm) ?? true,
    extraArgs,
  } as const;
}
