import { commandLine } from '../../common/shell.ts';

/** Every container carries the token of its allocation under this label. */
export const ALLOCATION_LABEL = 'spflow.allocation';

export type DockerClient = [program: string, ...options: string[]];

/** The docker command that reaches one daemon. With neither setting, it is the caller's own. */
export function dockerClient(daemon: { readonly dockerHost?: string; readonly context?: string } = {}): DockerClient {
  if (daemon.dockerHost) return ['docker', '--host', daemon.dockerHost];
  return daemon.context ? ['docker', '--context', daemon.context] : ['docker'];
}

/** A bash command that removes the containers with a label. It succeeds only once the daemon says that none is left. */
export function removalScript(client: readonly string[], label: string): string {
  const docker = commandLine(client);
  const list = commandLine([...client, 'ps', '--all', '--quiet', '--filter', `label=${label}`]);
  // `rm` fails on a container that is already being removed, so it is the next listing that decides.
  return `(for _ in {1..50}; do ids=$(${list}) || exit; [[ $ids ]] || exit 0; ${docker} rm --force --volumes $ids || sleep 0.2; done; exit 1) >/dev/null`;
}
