import { spawnSync } from 'node:child_process';
import { UserError } from '../../common/errors.ts';
import { commandLine } from '../../common/shell.ts';
import { type DockerClient, dockerClient } from './containers.ts';

const PATIENCE_MS = 60_000;

interface OwnDaemon {
  /** Names it in full, so that a later spflow asks the same daemon whatever its own settings say. */
  readonly client: DockerClient;
  /** Holds a bare `docker` to it. */
  readonly env: NodeJS.ProcessEnv;
}

let own: OwnDaemon | undefined;

/** The caller's daemon when first asked. `docker context use` does not move it. */
export function ownDaemon(): OwnDaemon {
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
export async function describeDaemon(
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

export async function succeeds(script: string): Promise<boolean> {
  const { execa } = await import('execa');
  // In a group of its own, so that a second Ctrl-C does not cut the cleaning short.
  const options = { reject: false, stdio: 'ignore', detached: true, timeout: PATIENCE_MS } as const;
  return !(await execa('bash', ['--norc', '-c', script], options)).failed;
}
