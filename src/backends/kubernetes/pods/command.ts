import { UserError } from '../../../common/errors.ts';
import type { K8sSettings } from '../../../recipe/kubernetes-types.ts';
import { waitingScript } from '../../../operators/background.ts';
import { inVariables, lines } from '../../../operators/carry.ts';
import type { Command, Launch } from '../../../operators/types.ts';

/** A Secret holds 1 MiB, spflow's own files included. */
const MOST_SCRIPT_BYTES = 960 * 1024;

/** spflow itself, as the supervisor of the attempt's pods. The task's variables are for those, and not for it. */
export function k8sCommand(settings: K8sSettings, launch: Launch): Command {
  const { name, shellOptions, env, cwd, mounts, needsWholeLog, failureFile, site } = launch;
  const script = lines(launch.setup, launch.script);
  if (Buffer.byteLength(script) > MOST_SCRIPT_BYTES)
    throw new UserError(`The script of ${name} is over the 960 KB that Kubernetes can give a pod. Put it in a file.`);
  const order = {
    ...site,
    artifacts: launch.artifacts(),
    name,
    shellOptions,
    env,
    cwd,
    mounts,
    settings,
    script,
    waiting: launch.background && waitingScript(launch.background),
    needsWholeLog,
    failureFile,
  };
  return {
    argv: [process.execPath, process.argv[1]!, 'k8s-task', '--', name],
    env: inVariables('SCRIPT', JSON.stringify(order)),
    failureFile,
  };
}
