import { type LogOptions, remark, warn } from '../common/print.ts';
import { formatDiagnostic } from './diagnostics.ts';
import type { KubeRequest } from './kubernetes/types.ts';
import type { Recipe, RecipeRequest } from './types.ts';

/** Files given as arguments come before those of `-f`. With neither it is sflow.yaml, as in sflow. */
export function requestOf(options: RecipeOptions & KubeOptions, positional: readonly string[] = []): RecipeRequest {
  const files = [...positional, ...(options.file ?? [])];
  const hosts = (lists: readonly string[] | undefined): string[] | undefined =>
    lists?.flatMap((list) => list.split(/\s+|,(?![^[]*\])/).filter(Boolean));
  return {
    cwd: process.cwd(),
    files: files.length > 0 ? files : ['sflow.yaml'],
    set: options.set,
    artifacts: options.artifact,
    missableTasks: options.missableTasks,
    workspaceDir: options.workspaceDir,
    outputDir: options.outputDir,
    includeNodes: hosts(options.includeNodes),
    excludeNodes: hosts(options.excludeNodes),
    kube: kubeRequestOf(options),
    extraSallocArgs: [...(options.extraArgs ?? []), ...(options.extraSallocArgs ?? [])],
    extraDockerArgs: [...(options.extraArgs ?? []), ...(options.extraDockerArgs ?? [])],
  };
}

export function showDiagnostics({ warnings, overrides }: Recipe, options: LogOptions): void {
  warn(options, ...warnings.map(formatDiagnostic));
  if (options.verbose || options.logLevel === 'debug') remark(...overrides.map(formatDiagnostic));
}

export interface RecipeOptions {
  readonly file?: string[];
  readonly set?: string[];
  readonly artifact?: string[];
  readonly missableTasks?: string[];
  readonly workspaceDir?: string;
  readonly outputDir?: string;
  readonly includeNodes?: string[];
  readonly excludeNodes?: string[];
  readonly extraArgs?: string[];
  readonly extraSallocArgs?: string[];
  readonly extraDockerArgs?: string[];
}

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

/** Nothing when no option is given. */
function kubeRequestOf(options: KubeOptions): KubeRequest | undefined {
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
