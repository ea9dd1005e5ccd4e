import type { Command } from 'commander';
import type { KubeRequest } from '../recipe/kubernetes-types.ts';
import { collect, Heading } from './options.ts';

export interface KubeOptions {
  readonly kubeconfig?: string;
  readonly kubeContext?: string;
  readonly kubeNamespace?: string;
  readonly kubeNodeSelector?: string[];
  readonly kubeComputeDomainChannel?: string;
  readonly kubeComputeDomainCreate?: boolean;
  readonly kubeSkipPvc?: boolean;
  readonly extraKubectlArgs?: string[];
  readonly extraArgs?: string[];
}

export function withKubeOptions(command: Command): Command {
  return command
    .optionsGroup(Heading.kubernetes)
    .option('--kubeconfig <file>', 'the kubeconfig (default: $KUBECONFIG, or ~/.kube/config)')
    .option('--kube-context <name>', 'its context (default: the current one)')
    .option('--kube-namespace <name>', "the namespace, over the recipe's")
    .option('--kube-node-selector <KEY=VALUE>', 'a label that the nodes must have', collect)
    .option('--kube-compute-domain-channel <name>', "a ComputeDomain's channel to join, auto or disable")
    .option('--kube-compute-domain-create', 'make a ComputeDomain when none is joined')
    .option('--no-kube-compute-domain-create', 'make none, whatever the recipe says')
    .option('--kube-skip-pvc', 'leave out the volumes that are claims')
    .option('--extra-kubectl-args <arg>', 'pass this to every kubectl call', collect)
    .optionsGroup(Heading.own);
}

/** Nothing when no option is given. */
export function kubeRequestOf(options: KubeOptions): KubeRequest | undefined {
  const extraArgs = [...(options.extraArgs ?? []), ...(options.extraKubectlArgs ?? [])];
  const request = {
    kubeconfig: options.kubeconfig,
    context: options.kubeContext,
    namespace: options.kubeNamespace,
    nodeSelector: options.kubeNodeSelector,
    channel: options.kubeComputeDomainChannel,
    createDomain: options.kubeComputeDomainCreate,
    skipPvc: options.kubeSkipPvc,
    extraArgs: extraArgs.length > 0 ? extraArgs : undefined,
  };
  return Object.values(request).some((value) => value !== undefined) ? request : undefined;
}

/** What a k8s operator starts for each attempt. Its output is the task's log, and its exit status the task's. */
export function addPodCommand(program: Command): void {
  program
    .command('k8s-task', { hidden: true })
    .argument('<instance>')
    .action(async () => {
      const { superviseTask } = await import('../backends/kubernetes/pods/supervisor.ts');
      process.exitCode = await superviseTask((bytes) => process.stdout.write(bytes));
    });
}
