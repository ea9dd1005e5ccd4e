import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import type { Executor } from '../../backends/executor.ts';
import { traitsOf } from '../../backends/index.ts';
import { wantsOwnStep } from '../../backends/needs.ts';
import { containerCommand } from '../../backends/operators.ts';
import type { Host } from '../../backends/types.ts';
import { type Mapping, toJson } from '../../expression/index.ts';
import { commandFor, needsOwnStep } from '../../operators/index.ts';
import type { Background, Command, Launch, OwnStep } from '../../operators/types.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Resolver } from '../../plan/resolver.ts';
import type { Workflow } from '../../plan/workflow.ts';
import type { Probe, Text } from '../../recipe/types.ts';
import type { Attempt } from '../../schedule/types.ts';
import { checkResultsAreInert, type LaunchContext } from './context.ts';
import { devicesOf } from './devices.ts';
import { artifactPath, environmentOf } from './environment.ts';
import { mountsOf } from './mounts.ts';
import { type AttemptFiles, backgroundOf, shellTexts } from './script.ts';
import { writeUpstreamFile } from './upstream-file.ts';

/** An attempt with every expression resolved. */
export interface Prepared {
  readonly command: Command;
  readonly scope: Mapping;
  readonly cwd: string;
  readonly hosts: readonly Host[];
  /** The first of them. */
  readonly host: Host;
  readonly step: OwnStep | undefined;
  readonly readiness: readonly Probe[];
  readonly failure: readonly Probe[];
  readonly background: Background | undefined;
  /** To be removed once it has ended. */
  readonly temporaryFiles: readonly string[];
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
  files?: AttemptFiles & Pick<Background, 'products' | 'log'>,
): Prepared {
  const { resolver } = context;
  const { recipe } = resolver;
  const { instance, grant } = attempt;
  const { stage } = instance;
  const task = resolver.taskOf(stage);
  const hosts = grant.hosts.flatMap((index) => allocation.hosts[index] ?? []);
  const host = hosts[0]!;
  const scope = context.scopeOf(instance, { attempt: attempt.number, cpus: grant.cpus || host.cpus });
  const operator = task.operator.resolve(scope);
  const render = (texts: readonly Text[]): string[] => {
    for (const text of texts) checkResultsAreInert(text, scope);
    return texts.map((text) => text.render(scope));
  };

  const { jobId } = allocation;
  const way = wayOf(resolver, instance, allocation);
  const step =
    jobId !== undefined && way === 'step'
      ? {
          jobId,
          hosts: hosts.map(({ name }) => name),
          cpus: task.resources.cpus && grant.cpus,
          memory: grant.memory || undefined,
          completionToken: `spflow-end-${randomHex()}`,
        }
      : undefined;
  const devices = devicesOf(task.backend, grant.gpus);
  const gpus = way !== 'logged' || !allocation.assignsGpus ? devices : undefined;
  const named = workflow.findings.get(task)!.reading.shellNames;
  const hasTerminal = operator.type === 'srun' && operator.fields.unbuffered === true;
  const env = environmentOf(resolver, instance, { allocation, hosts, host, scope, named, gpus, hasTerminal });
  const isGather = recipe.settings.usesUnitDirs && !stage.of.parent;
  const upstreamFile = isGather ? writeUpstreamFile(context, workflow.identities, instance) : undefined;
  if (upstreamFile) env.SPFLOW_UPSTREAM_FILE = upstreamFile;

  const cwd = recipe.settings.usesUnitDirs ? resolver.dirOf(instance) : process.cwd();
  const artifacts = scope.get('artifacts') as Mapping;
  const artifactPaths = (): string[] => artifacts.keys().map((name) => artifactPath(scope, name));
  const asked = {
    cpus: task.resources.cpus && grant.cpus,
    memory: grant.memory || undefined,
    gpus: task.resources.gpus?.count ?? 0,
  };
  const mayContain =
    traitsOf(task.backend).mountsFiles ||
    operator.type === 'apptainer' ||
    operator.type === 'docker_run' ||
    needsOwnStep(operator);
  const rendered = { setup: render(task.setup), script: render(task.script) };
  const texts = shellTexts(rendered, operator.type, recipe.settings.strictShell, files);
  const background = recipe.settings.endsBackground && files ? backgroundOf(task, files) : undefined;
  const launch: Launch = {
    name: instance.name,
    ...texts,
    background,
    shellOptions: !task.failFast ? [] : recipe.settings.strictShell ? ['-e', '-o', 'pipefail'] : ['-e'],
    env,
    cwd,
    mounts: mayContain ? mountsOf(resolver, instance, artifactPaths()) : [],
    artifacts: () => toJson(artifacts) as ReturnType<Launch['artifacts']>,
    usesGpus: grant.gpus.length > 0,
    step,
    site: {
      backend: task.backend,
      token: allocation.token,
      cluster: allocation.cluster,
      asked,
      hosts,
      gpus: devices,
    },
    needsCwd: recipe.settings.usesUnitDirs,
    needsWholeLog: task.outputs.length > 0 || (task.result !== undefined && 'patterns' in task.result),
    failureFile: join(resolver.runDir, `.failure-${randomHex()}`),
  };
  const command = commandFor(operator, launch, containerCommand);
  const readiness = task.readiness.map((probe) => probe.resolve(scope));
  const failure = task.failure.map((probe) => probe.resolve(scope));
  const temporaryFiles = [texts.scriptFile, upstreamFile].filter((path) => path !== undefined);
  return { command, scope, cwd, hosts, host, step, readiness, failure, background, temporaryFiles };
}

/** Twelve digits, from a pool that Node fills ahead, where `randomBytes` would cost each task a call to OpenSSL. */
function randomHex(): string {
  return randomUUID().slice(-12);
}
