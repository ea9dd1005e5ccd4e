import { UserError } from '../../../common/errors.ts';
import { waitingScript } from '../../../operators/background.ts';
import { inVariables, lines } from '../../../operators/shell.ts';
import { type Command, type Launch, RELAY_SECONDS, type Site } from '../../../operators/types.ts';
import type { K8sSettings } from '../../../recipe/kubernetes/operator.ts';
import type { KubernetesBackend } from '../../../recipe/types.ts';
import type { Cluster } from '../client/objects.ts';

/** All that the supervisor of one attempt is told. */
export interface PodTask
  extends Pick<Site, 'hosts' | 'gpus' | 'asked'>,
    Pick<Launch, 'name' | 'grace' | 'shellOptions' | 'env' | 'cwd' | 'mounts' | 'needsWholeLog' | 'failureFile'> {
  readonly backend: KubernetesBackend;
  readonly cluster: Cluster;
  readonly settings: K8sSettings;
  /** With its setup. */
  readonly script: string;
  /** Shell text that runs the script and waits for what it leaves running. */
  readonly waiting?: string;
  readonly artifacts: ReturnType<Launch['artifacts']>;
}

/** Kubernetes chooses the devices, so only their number counts. */
export function gpusPerPod({ asked, hosts }: PodTask): number {
  return Math.ceil(asked.gpus / hosts.length);
}

/** A Secret holds 1 MiB, spflow's own files included. */
const MOST_SCRIPT_BYTES = 960 * 1024;

/** spflow itself, as the supervisor of the attempt's pods. The task's variables are for those, and not for it. */
export function k8sCommand(settings: K8sSettings, launch: Launch): Command {
  const { name, shellOptions, env, cwd, mounts, needsWholeLog, failureFile, site } = launch;
  const script = lines(launch.setup, launch.script);
  if (Buffer.byteLength(script) > MOST_SCRIPT_BYTES)
    throw new UserError(`The script of ${name} is over the 960 KB that Kubernetes can give a pod. Put it in a file.`);
  const grace = settings.grace ?? launch.grace;
  const task = {
    ...site,
    artifacts: launch.artifacts(),
    name,
    grace,
    shellOptions,
    env,
    cwd,
    mounts,
    settings,
    script,
    waiting: launch.background && waitingScript(launch.background, grace),
    needsWholeLog,
    failureFile,
  };
  return {
    argv: [process.execPath, ...process.argv.slice(1, 2), 'k8s-task', '--', name],
    env: inVariables('SCRIPT', JSON.stringify(task)),
    grace: grace + RELAY_SECONDS,
    failureFile,
  };
}
