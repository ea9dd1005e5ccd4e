import { join } from 'node:path';
import type { Executor } from '../../backends/executor.ts';
import type { Host } from '../../backends/types.ts';
import { type Mapping, toText } from '../../expression/index.ts';
import type { Device } from '../../operators/gpu-mask.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Resolver } from '../../plan/resolver.ts';

interface Setting {
  readonly allocation: Executor['allocation'];
  readonly hosts: readonly Host[];
  /** The first of them. */
  readonly host: Host;
  readonly scope: Mapping;
  /** The names that the script expands. A campaign's task gets only these; a plain recipe's gets all. */
  readonly named: ReadonlySet<string>;
  /** srun gives it a terminal, and makes a line of each write. */
  readonly hasTerminal: boolean;
  /** Only when it is spflow that chooses them. */
  readonly gpus: readonly Device[] | undefined;
}

/** What spflow adds to the caller's environment, weakest first. */
export function environmentOf(resolver: Resolver, instance: Instance, setting: Setting): Record<string, string> {
  const { recipe } = resolver;
  const { scope, named, gpus } = setting;
  const task = resolver.taskOf(instance.stage);
  const isWanted = (name: string): boolean => recipe.settings.exportsAll || named.has(name);
  const env: Record<string, string> = {};
  // Without a terminal Python would hold back the very lines that a probe waits for.
  if (!setting.hasTerminal && (recipe.settings.prefixesLogs || task.readiness.length + task.failure.length > 0))
    env.PYTHONUNBUFFERED = process.env.PYTHONUNBUFFERED ?? '1';
  for (const { name } of recipe.artifacts.filter((artifact) => isWanted(artifact.name))) {
    env[name] = artifactPath(scope, name);
  }
  const variables = scope.get('variables') as Mapping;
  const swept = task.replicas?.sweep(instance.replica);
  for (const name of recipe.settings.exportsAll ? variables.keys() : [...named, ...(swept?.keys() ?? [])]) {
    const value = variables.get(name);
    if (value !== undefined && /^[A-Za-z_]\w*$/.test(name)) env[name] = toText(value);
  }
  if (recipe.settings.exportsAll || [...named].some((name) => name.startsWith('SFLOW_')))
    Object.assign(env, reserved(resolver, instance, setting));
  if (gpus?.length) env.CUDA_VISIBLE_DEVICES = env.SFLOW_GPU_PLAN = gpus.join(',');
  for (const [name, text] of task.env) env[name] = text.render(scope);
  return env;
}

export function artifactPath(scope: Mapping, name: string): string {
  return toText(((scope.get('artifacts') as Mapping).get(name) as Mapping).get('path')!);
}

/** Inside a step of its own, those that describe the process are set again for each rank. */
function reserved(
  resolver: Resolver,
  instance: Instance,
  { allocation, hosts, host }: Setting,
): Record<string, string> {
  const { replica } = instance;
  const { recipe, runDir } = resolver;
  const dir = resolver.dirOf(instance);
  return {
    SFLOW_WORKSPACE_DIR: recipe.workspaceDir,
    SFLOW_OUTPUT_DIR: recipe.outputDir,
    SFLOW_WORKFLOW_OUTPUT_DIR: runDir,
    SFLOW_TASK_OUTPUT_DIR: dir,
    SFLOW_TASK_RESULT_FILE: join(dir, 'result.json'),
    SFLOW_WORKFLOW_RESULT_FILE: join(runDir, 'results.json'),
    SFLOW_REPLICA_INDEX: String(replica),
    SFLOW_TASK_ASSIGNED_NODE_NAMES: hosts.map(({ name }) => name).join(','),
    SFLOW_TASK_ASSIGNED_NODE_IPS: hosts.map(({ address }) => address).join(','),
    SFLOW_BACKEND_JOB_ID: allocation.jobId ?? 'local',
    SFLOW_BACKEND_NODELIST: allocation.nodeList,
    SFLOW_BACKEND_NUM_NODES: String(allocation.hosts.length),
    SFLOW_BACKEND_STEP_ID: '',
    SFLOW_TASK_NODE_NAME: host.name,
    SFLOW_TASK_NODE_INDEX: '0',
    SFLOW_TASK_PROCESS_ID: '0',
    SFLOW_TASK_LOCAL_PROCESS_ID: '0',
    SFLOW_TASK_NUM_PROCESSES: '1',
  };
}
