import { spawnSync } from 'node:child_process';
import { ExitCode, UserError } from '../../common/errors.ts';
import { commandLine } from '../../common/shell.ts';
import type { DockerBackend, DockerHost, LocalBackend } from '../../recipe/types.ts';
import { localAllocation, startedHere } from '../local/allocation.ts';
import type { BackendKind, Host, Provider, ProviderNeeds } from '../types.ts';
import { ALLOCATION_LABEL, type DockerClient, dockerClient, removalScript } from './containers.ts';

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
      const env = { ...local.env, ...(pool.length > 0 ? {} : ownDaemon().env) };
      return {
        ...startedHere(hosts, env),
        token,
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

const PATIENCE_MS = 60_000;

interface OwnDaemon {
  /** Names it in full, so that a later spflow asks the same daemon whatever its own settings say. */
  readonly client: DockerClient;
  /** Holds a bare `docker` to it. */
  readonly env: NodeJS.ProcessEnv;
}

let own: OwnDaemon | undefined;

/** The caller's daemon when first asked. `docker context use` does not move it. */
function ownDaemon(): OwnDaemon {
  own ??= findOwnDaemon();
  return own;
}

function findOwnDaemon(): OwnDaemon {
  const { DOCKER_HOST: dockerHost, DOCKER_CONTEXT: context } = process.env;
  const fromEnvironment = { client: dockerClient({ dockerHost, context }), env: {} };
  if (dockerHost || context) return fromEnvironment;
  const question = ['context', 'inspect', '--format', '{{.Name}} {{.Endpoints.docker.Host}}'];
  const { status, stdout } = spawnSync('docker', question, { encoding: 'utf8', timeout: PATIENCE_MS });
  // A client that is broken says why when its daemon is described.
  if (status !== 0) return fromEnvironment;
  const [name, endpoint] = stdout.trim().split(/ (.*)/);
  // The default context would follow a later DOCKER_HOST.
  const client = dockerClient(name === 'default' ? { dockerHost: endpoint } : { context: name });
  return { client, env: { DOCKER_CONTEXT: name } };
}

/** The size of a daemon's machine. Asking shows, before any task starts, whether it can be reached. */
async function describeDaemon(
  [program, ...options]: DockerClient,
  backend: string,
  signal: AbortSignal,
): Promise<{ cpus: number; memory: number }> {
  const { execa } = await import('execa');
  const { stdout, stderr, timedOut } = await execa(program, [...options, 'info', '--format', '{{json .}}'], {
    reject: false,
    stdin: 'ignore',
    timeout: PATIENCE_MS,
    cancelSignal: signal,
  });
  signal.throwIfAborted();
  // Some releases exit 0 without a daemon, and put the reason in the answer.
  const info: { NCPU?: number; MemTotal: number; ServerErrors?: string[] } = JSON.parse(
    /^\{.*\}$/m.exec(stdout)?.[0] ?? '{}',
  );
  if (info.NCPU) return { cpus: info.NCPU, memory: info.MemTotal };
  const why = timedOut ? 'it does not answer' : (info.ServerErrors?.join('; ') ?? stderr.trim());
  throw new UserError(`Backend "${backend}" cannot use "${commandLine([program, ...options])}": ${why}`);
}

async function succeeds(script: string): Promise<boolean> {
  const { execa } = await import('execa');
  // In a group of its own, so that a second Ctrl-C does not cut the cleaning short.
  const options = { reject: false, stdio: 'ignore', detached: true, timeout: PATIENCE_MS } as const;
  return !(await execa('bash', ['--norc', '-c', script], options)).failed;
}
