import { ExitCode, UserError } from '../../common/errors.ts';
import type { DockerBackend, DockerHost, LocalBackend } from '../../recipe/types.ts';
import { localAllocation } from '../local/allocation.ts';
import type { BackendKind, Host, Provider, ProviderNeeds } from '../types.ts';
import { ALLOCATION_LABEL, dockerClient, removalScript } from './containers.ts';
import { describeDaemon, ownDaemon, succeeds } from './daemon.ts';

export const docker: BackendKind<DockerBackend> = {
  traits: ({ hosts }) => ({
    isLocal: true,
    isThisMachine: hosts.length === 0,
    whyNoShell: hosts.length > 0 ? 'its Docker hosts are other machines' : undefined,
  }),
  provider: dockerProvider,
  async settle({ token, whereabouts }) {
    const clients = (whereabouts as string[][] | undefined) ?? [dockerClient()];
    return (await succeeds(releaseScript(clients, token))) ? 'gone' : 'unknown';
  },
};

/** Tasks are started from this machine, as local ones are. What is acquired is only the label on their containers. */
export function dockerProvider(backend: DockerBackend | LocalBackend, needs: ProviderNeeds): Provider {
  const pool = backend.type === 'docker' ? backend.hosts : [];
  const clients = (): string[][] => (pool.length > 0 ? pool.map(dockerClient) : [ownDaemon().client]);
  return {
    programs: ['bash', 'docker'],
    request: () => undefined,
    releaseScript: (token) => releaseScript(clients(), token),
    whereabouts: clients,
    async acquire({ token, signal }) {
      const local = localAllocation(backend, needs);
      const hostOf = async (host: DockerHost): Promise<Host> => {
        const { name, address, gpus } = host;
        const size = await describeDaemon(dockerClient(host), backend.name, signal);
        const cpus = needs.jobs ?? backend.cpus ?? size.cpus;
        return { name, address, gpus, cpus, memory: backend.memory ?? size.memory };
      };
      if (pool.length === 0) await describeDaemon(ownDaemon().client, backend.name, signal);
      const hosts = pool.length > 0 ? await Promise.all(pool.map(hostOf)) : local.hosts;
      const names = hosts.map(({ name }) => name);
      const env = { ...local.env, ...(pool.length > 0 ? {} : ownDaemon().env) };
      return {
        ...local,
        env,
        step: (_shape, argv) => ({ argv, env }),
        token,
        hosts,
        nodeList: names.join(','),
        status: async () => ({ state: 'live', hosts: names }),
        async release() {
          if (await succeeds(releaseScript(clients(), token))) return;
          throw new UserError(
            `Docker does not confirm that the containers labelled ${ALLOCATION_LABEL}=${token} are gone. "spflow cancel" tries again.`,
            ExitCode.unknown,
          );
        },
      };
    },
  };
}

/** A daemon that does not answer must not hold up the others. */
function releaseScript(clients: readonly (readonly string[])[], token: string): string {
  const removals = clients.map((client) => `${removalScript(client, `${ALLOCATION_LABEL}=${token}`)} & pids+=($!)`);
  const wait = 'failed=0; for pid in "${pids[@]}"; do wait "$pid" || failed=1; done; exit "$failed"';
  return ['pids=()', ...removals, wait].join('\n');
}
