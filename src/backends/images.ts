import { execa } from 'execa';
import { commandLine } from '../common/shell.ts';
import { containerImageOf } from '../operators/srun.ts';
import type { OperatorSettings } from '../recipe/operators.ts';
import type { Backend } from '../recipe/types.ts';
import { dockerClient } from './docker/containers.ts';
import type { Executor } from './executor.ts';
import { pullWithPod } from './kubernetes/pull.ts';

/** An image that comes from a registry, with an operator that runs it. */
export interface Pullable {
  readonly image: string;
  readonly backend: Backend;
  readonly operator: OperatorSettings;
}

export function pullableImage(backend: Backend, operator: OperatorSettings): Pullable | undefined {
  if (operator.type === 'apptainer') return undefined;
  const image = operator.type === 'srun' ? containerImageOf(operator) : 'image' in operator && operator.image;
  return image && !/^[./~]|\.sqsh$/.test(image) ? { image, backend, operator } : undefined;
}

/** Says why, if it fails. */
export async function pullImage(
  { image, backend, operator }: Pullable,
  allocation: Executor['allocation'],
  host: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (backend.type === 'kubernetes' && 'pod' in operator)
    return pullWithPod(backend, operator, allocation.cluster, host, signal);
  const hosts = backend.type === 'docker' ? backend.hosts : [];
  const docker = commandLine(dockerClient(hosts.find(({ name }) => name === host)));
  const script = `${docker} image inspect "$1" &>/dev/null || exec ${docker} pull --quiet "$1"`;
  const shape = { host, cpus: 1, memory: 0, gpus: 0, shared: true };
  // Pyxis imports an image for any step that names it.
  const step = operator.type === 'srun' ? allocation.step?.(shape, [`--container-image=${image}`, 'true']) : undefined;
  const [program = '', ...args] = step?.argv ?? ['bash', '--norc', '-c', script, 'spflow-pull', image];
  const options = { env: step?.env, extendEnv: !step, stdin: 'ignore', reject: false, cancelSignal: signal } as const;
  const { failed, stderr, shortMessage } = await execa(program, args, options);
  return failed ? stderr.trim().split('\n').slice(-3).join(' ') || shortMessage : undefined;
}
