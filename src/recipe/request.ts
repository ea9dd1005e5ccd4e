import { type LogOptions, remark, warn } from '../common/print.ts';
import { type Diagnostic, formatDiagnostic } from './diagnostics.ts';

/** What the command line adds to the files. Plain data, so that it can be stored and repeated. */
export interface RecipeRequest {
  /** Names and relative paths resolve against this folder. */
  readonly cwd: string;
  readonly files: readonly string[];
  /** `NAME=VALUE` */
  readonly set?: readonly string[];
  /** `NAME=URI` */
  readonly artifacts?: readonly string[];
  readonly missableTasks?: readonly string[];
  readonly workspaceDir?: string;
  readonly outputDir?: string;
  readonly includeNodes?: readonly string[];
  readonly excludeNodes?: readonly string[];
  readonly extraSallocArgs?: readonly string[];
  readonly extraDockerArgs?: readonly string[];
  readonly kube?: KubeRequest;
  readonly enableWorkflowMonitor?: boolean;
  /** Names of tasks, with commas or blanks between. */
  readonly enableTaskMonitor?: readonly string[];
}

/** Files given as arguments come before those of `-f`. With neither it is sflow.yaml, as in sflow. */
export function requestOf(options: RecipeOptions, positional: readonly string[] = []): RecipeRequest {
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
    enableWorkflowMonitor: options.enableWorkflowMonitor,
    enableTaskMonitor: options.enableTaskMonitor,
    extraSallocArgs: [...(options.extraArgs ?? []), ...(options.extraSallocArgs ?? [])],
    extraDockerArgs: [...(options.extraArgs ?? []), ...(options.extraDockerArgs ?? [])],
  };
}

export function showDiagnostics(
  { warnings, overrides }: Record<'warnings' | 'overrides', readonly Diagnostic[]>,
  options: LogOptions,
): void {
  warn(options, ...warnings.map(formatDiagnostic));
  if (options.verbose || options.logLevel === 'debug') remark(...overrides.map(formatDiagnostic));
}

export interface RecipeOptions extends Omit<RecipeRequest, 'cwd' | 'files' | 'artifacts' | 'kube'> {
  readonly file?: string[];
  readonly artifact?: string[];
  readonly kubeconfig?: string;
  readonly kubeContext?: string;
  readonly kubeNamespace?: string;
  readonly kubeNodeSelector?: string[];
  readonly kubeComputeDomainChannel?: string;
  readonly kubeComputeDomainCreate?: boolean;
  readonly kubeSkipPvc?: boolean;
  readonly kubeRdma?: string;
  readonly kubeHandoff?: string;
  readonly extraKubectlArgs?: string[];
  readonly extraKubectlApplyArgs?: string[];
  readonly extraArgs?: string[];
}

/** What the command line says of every Kubernetes backend. */
export type KubeRequest = Partial<NonNullable<ReturnType<typeof kubeRequestOf>>>;

/** Nothing when no option is given. */
function kubeRequestOf(options: RecipeOptions) {
  const extraArgs: readonly string[] = [...(options.extraArgs ?? []), ...(options.extraKubectlArgs ?? [])];
  const request = {
    kubeconfig: options.kubeconfig,
    context: options.kubeContext,
    namespace: options.kubeNamespace,
    /** `KEY=VALUE`, or several with commas between. */
    nodeSelector: options.kubeNodeSelector,
    channel: options.kubeComputeDomainChannel,
    createDomain: options.kubeComputeDomainCreate,
    skipPvc: options.kubeSkipPvc,
    rdma: options.kubeRdma,
    handoff: options.kubeHandoff,
    createArgs: options.extraKubectlApplyArgs,
    extraArgs: extraArgs.length > 0 ? extraArgs : undefined,
  };
  return Object.values(request).some((value) => value !== undefined) ? request : undefined;
}
