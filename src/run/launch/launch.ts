import { randomUUID } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Executor } from '../../backends/executor.ts';
import { traitsOf } from '../../backends/index.ts';
import { wantsOwnStep } from '../../backends/needs.ts';
import { containerCommand } from '../../backends/operators.ts';
import type { Host } from '../../backends/types.ts';
import { range } from '../../common/collections.ts';
import { MEGABYTE } from '../../common/quantities.ts';
import { activationOf, storedAt } from '../../conda/store.ts';
import { type Mapping, toJson, toText } from '../../expression/index.ts';
import { Flag } from '../../journal/ledger.ts';
import { idInKey, parentInKey } from '../../journal/unit-keys.ts';
import type { Device } from '../../operators/gpu-mask.ts';
import { commandFor, needsOwnStep } from '../../operators/index.ts';
import type { Background, Command, Launch, OwnStep } from '../../operators/types.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Identities } from '../../plan/identities.ts';
import type { Resolver } from '../../plan/resolver.ts';
import type { Workflow } from '../../plan/workflow.ts';
import type { OperatorSettings, Probe, Text } from '../../recipe/types.ts';
import type { Attempt } from '../../schedule/types.ts';
import { checkResultsAreInert, devicesOf, type LaunchContext } from './context.ts';
import { mountsOf } from './mounts.ts';
import { renderShellLines } from './quoting.ts';
import { type AttemptFiles, backgroundOf, shellTexts } from './script.ts';

/** An attempt with every expression resolved. */
export interface Prepared {
  readonly command: Command;
  /** What the command was made from. */
  readonly operator: OperatorSettings;
  readonly launch: Launch;
  readonly rendered: { readonly setup: readonly string[]; readonly script: readonly string[] };
  readonly scope: Mapping;
  readonly cwd: string;
  readonly hosts: readonly Host[];
  /** The first of them. */
  readonly host: Host;
  readonly step: OwnStep | undefined;
  readonly readiness: readonly Probe[];
  readonly failure: readonly Probe[];
  readonly background: Background | undefined;
  /** The seconds that the command may take to end after TERM. */
  readonly grace: number;
  /** To be removed once it has ended. */
  readonly temporaryFiles: readonly string[];
}

/** How `show`, `shell` and `audit` depart from an attempt. */
export interface ByHand extends Pick<Launch, 'terminal' | 'under'> {
  /** Where to write the upstream file, since a run may be using its own. With `null` it is only named. */
  readonly upstreamFile?: string | null;
  /** Shell text to run in place of the script. */
  readonly shell?: string;
}

/** A `logged` task writes its own log. The output of a `streamed` one, or of a `step`, passes through the driver. */
export type Way = 'logged' | 'streamed' | 'step';

export function wayOf(resolver: Resolver, { stage }: Instance, { jobId }: Executor['allocation']): Way {
  const { stepPerTask, prefixesLogs } = resolver.recipe.settings;
  const task = resolver.taskOf(stage);
  // As in sflow, the bash and python operators never become a step.
  const canBeStep = jobId !== undefined && (task.operator.type === 'srun' || task.operator.type === 'apptainer');
  if (canBeStep && (stepPerTask || wantsOwnStep(task))) return 'step';
  return prefixesLogs ? 'streamed' : 'logged';
}

export function prepareLaunch(
  workflow: Workflow,
  context: LaunchContext,
  allocation: Executor['allocation'],
  attempt: Attempt,
  /** Absent in a preview. */
  files?: AttemptFiles & Pick<Background, 'products' | 'log'> & Pick<Launch, 'sharedFiles'>,
  { shell, terminal, under, upstreamFile: upstreamAt }: ByHand = {},
): Prepared {
  const { resolver } = context;
  const { recipe, graph } = resolver;
  const { instance, grant } = attempt;
  const { stage } = instance;
  const task = resolver.taskOf(stage);
  const hosts = grant.hosts.flatMap((index) => allocation.hosts[index] ?? []);
  const host = hosts[0]!;
  // The scheduler takes no notice of a `when` or a request that cannot be evaluated, so this is where that fails.
  workflow.settings.runs(instance);
  const request = workflow.settings.requestOf(instance);
  const memory = graph.stageNamed('memory') ? undefined : Math.floor(grant.memory / MEGABYTE);
  const cpus = (attempt.fittedFrom ?? grant).cpus || host.cpus;
  const scope = context.scopeOf(instance, { attempt: attempt.number, cpus, memory });
  const declared = task.operator.resolve(scope);
  const operator: OperatorSettings = shell !== undefined && declared.type === 'python' ? { type: 'bash' } : declared;
  const render = (texts: readonly Text[], isBash = true): string[] => {
    for (const text of texts) checkResultsAreInert(text, scope);
    return isBash ? renderShellLines(texts, scope) : texts.map((text) => text.render(scope));
  };

  const { jobId } = allocation;
  const way = shell !== undefined && !needsOwnStep(operator) ? 'logged' : wayOf(resolver, instance, allocation);
  const size = { cpus: (request.cpus ?? task.resources.cpus) && grant.cpus, memory: grant.memory || undefined };
  const fillsHosts = hosts.every(({ cpus }) => cpus <= grant.cpus);
  const step =
    jobId !== undefined && way === 'step'
      ? {
          jobId,
          hosts: hosts.map(({ name }) => name),
          ...size,
          fillsHosts,
          completionToken: `spflow-end-${randomHex()}`,
        }
      : undefined;
  const devices = devicesOf(task.backend, grant.gpus);
  const gpus = way !== 'logged' || !allocation.assignsGpus ? devices : undefined;
  const named = workflow.findings.get(task)!.reading.shellNames;
  const hasTerminal = operator.type === 'srun' && operator.fields.unbuffered === true;
  const env = environmentOf(resolver, instance, { allocation, hosts, host, scope, named, gpus, hasTerminal });
  const isGather = recipe.settings.usesUnitDirs && !stage.of.parent;
  const upstreamFile = isGather
    ? (upstreamAt ?? join(resolver.runDir, 'upstream', `${instance.stem}.jsonl`))
    : undefined;
  if (upstreamFile && upstreamAt !== null) writeUpstreamFile(upstreamFile, context, workflow.identities, instance);
  if (upstreamFile) env.SPFLOW_UPSTREAM_FILE = upstreamFile;

  const cwd = recipe.settings.usesUnitDirs ? resolver.dirOf(instance) : process.cwd();
  const artifacts = scope.get('artifacts') as Mapping;
  const artifactPaths = (): string[] => artifacts.keys().map((name) => artifactPath(scope, name));
  const asked = { ...size, gpus: task.resources.gpus?.count ?? 0 };
  const mayContain =
    traitsOf(task.backend).mountsFiles ||
    operator.type === 'apptainer' ||
    operator.type === 'docker_run' ||
    needsOwnStep(operator);
  const condaFolders = task.conda ? [storedAt(task.conda).dir, ...task.conda.folders] : [];
  const rendered = {
    setup: render(task.setup),
    script: shell === undefined ? render(task.script, declared.type !== 'python') : [shell],
    warnSignal: task.timeWarning?.signal,
    activation: task.conda && activationOf(task.conda),
  };
  const texts = shellTexts(rendered, operator.type, recipe.settings.strictShell, files);
  const background = recipe.settings.endsBackground && files ? backgroundOf(task, files) : undefined;
  // A step's ranks cannot tell a warning by TERM from a stop.
  const warnedFor = step && task.timeWarning?.signal === 'SIGTERM' ? Math.ceil(task.timeWarning.before) : 0;
  const launch: Launch = {
    name: instance.name,
    ...texts,
    background,
    grace: Math.max(task.grace, warnedFor),
    sharedFiles: files?.sharedFiles,
    terminal,
    under,
    shellOptions: !task.failFast || terminal ? [] : recipe.settings.strictShell ? ['-e', '-o', 'pipefail'] : ['-e'],
    env,
    cwd,
    mounts: mayContain ? [...mountsOf(resolver, instance, artifactPaths()), ...condaFolders] : [],
    artifacts: () => toJson(artifacts) as ReturnType<Launch['artifacts']>,
    usesGpus: grant.gpus.length > 0,
    step,
    site: { backend: task.backend, token: allocation.token, cluster: allocation.cluster, asked, hosts, gpus: devices },
    needsCwd: recipe.settings.usesUnitDirs,
    needsWholeLog: task.outputs.length > 0 || (task.result !== undefined && 'patterns' in task.result),
    failureFile: join(resolver.runDir, `.failure-${randomHex()}`),
  };
  const command = commandFor(operator, launch, containerCommand);
  const readiness = task.readiness.map((probe) => probe.resolve(scope));
  const failure = task.failure.map((probe) => probe.resolve(scope));
  const temporaryFiles = [texts.scriptFile, upstreamFile].filter((path) => path !== undefined);
  return {
    command,
    operator,
    launch,
    rendered,
    scope,
    cwd,
    hosts,
    host,
    step,
    readiness,
    failure,
    background,
    temporaryFiles,
    grace: command.grace ?? launch.grace,
  };
}

/** Twelve digits, from a pool that Node fills ahead, where `randomBytes` would cost each task a call to OpenSSL. */
function randomHex(): string {
  return randomUUID().slice(-12);
}

/** Lists, as JSON lines, the instances that a task without `for_each` depends on and that have succeeded. */
function writeUpstreamFile(path: string, context: LaunchContext, identities: Identities, instance: Instance): void {
  const { unitTask } = instance;
  const { resolver } = context;
  const { graph } = resolver;
  const entries: { order: string; line: string }[] = [];
  graph.forEachDependency(unitTask, (other, link) => {
    const { to } = link;
    if (link.implied || !identities.delivers(other, link) || graph.instance(other).has(Flag.skipped)) return;
    const { unit, key } = graph.instance(other);
    const { result, outputs } = resolver.taskOf(to);
    const lists = to.lists.map((kind) => [
      kind.name,
      graph.children(kind, unit).map((child) => ({ id: kind.units.idOf(child), name: kind.units.nameOf(child) })),
    ]);
    for (const index of range(identities.widthOf(other))) {
      const entry = {
        task: to.name,
        name: graph.nameOf(other, index),
        ...(to.of.parent && {
          kind: to.kind,
          id: idInKey(key.unit),
          parent: parentInKey(key.unit),
          unit_name: to.of.units.nameOf(unit),
          columns: to.of.units.columnsOf(unit),
          members: graph.membersOf(to.of, unit),
        }),
        ...(to.replicas && { replica: index }),
        dir: resolver.dirOf(graph.instance(other, index)),
        products: Object.fromEntries(
          to.products.flatMap(({ name }, product) =>
            graph.instance(other, index).lacks(name)
              ? []
              : [[name, resolver.productPath(graph.instance(other, index), product)]],
          ),
        ),
        results: ((result || outputs.length > 0) && context.verdictOf(graph.instance(other, index))?.results) || {},
        lists: Object.fromEntries(lists),
      };
      entries.push({ order: `${to.name}\0${key.unit}`, line: `${JSON.stringify(entry)}\n` });
    }
  });
  // The order in which units were met differs from run to run, and must not show in what is made of them.
  entries.sort((a, b) => (a.order < b.order ? -1 : a.order > b.order ? 1 : 0));
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, entries.map(({ line }) => line).join(''));
}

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
function environmentOf(resolver: Resolver, instance: Instance, setting: Setting): Record<string, string> {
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

function artifactPath(scope: Mapping, name: string): string {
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
    SFLOW_TASK_NUM_NODES: String(hosts.length),
    ...(hosts.length > 1 && { SFLOW_LEADER_ADDRESS: host.address }),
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
