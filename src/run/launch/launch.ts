import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { containerCommand } from '../../backends/operators.ts';
import type { Host } from '../../backends/types.ts';
import { type Mapping, toJson, toText } from '../../expression/index.ts';
import { commandFor, needsOwnStep } from '../../operators/index.ts';
import type { Background, Command, Launch, OwnStep } from '../../operators/types.ts';
import type { UnitTask } from '../../plan/graph.ts';
import type { Layout } from '../../plan/layout.ts';
import type { Places } from '../../plan/places.ts';
import type { Probe, Text } from '../../recipe/types.ts';
import type { Attempt } from '../../schedule/types.ts';
import type { Executor } from '../executors/executor.ts';
import { wantsOwnStep } from '../policy.ts';
import { checkResultsAreInert, type LaunchContext } from './context.ts';
import { devicesOf } from './devices.ts';
import { environmentOf } from './environment.ts';
import { mountsOf } from './mounts.ts';
import { type AttemptFiles, backgroundOf, shellTexts } from './script.ts';
import { writeUpstreamFile } from './upstream-file.ts';

/** An attempt with every expression resolved. */
export interface Prepared {
  readonly command: Command;
  readonly scope: Mapping;
  readonly cwd: string;
  readonly hosts: readonly Host[];
  /** Its output passes through the driver, from a runner of its own on this machine. */
  readonly streamed: boolean;
  readonly step: OwnStep | undefined;
  readonly readiness: readonly Probe[];
  readonly failure: readonly Probe[];
  readonly background: Background | undefined;
  readonly scriptFile: string | undefined;
  readonly upstreamFile: string | undefined;
}

export function isStreamed(places: Places, unitTask: UnitTask, { jobId }: Executor['allocation']): boolean {
  return places.recipe.settings.prefixesLogs || (jobId !== undefined && isOwnStep(places, unitTask));
}

/** As in sflow, the bash and python operators never become a step. */
function isOwnStep(places: Places, unitTask: UnitTask): boolean {
  const task = places.taskOf(places.graph.stageOf(unitTask));
  return (
    (places.recipe.settings.stepPerTask || wantsOwnStep(task)) &&
    (task.operator.type === 'srun' || task.operator.type === 'apptainer')
  );
}

export function prepareLaunch(
  layout: Layout,
  context: LaunchContext,
  allocation: Executor['allocation'],
  attempt: Attempt,
  /** Absent in a rehearsal. */
  files?: AttemptFiles,
): Prepared {
  const { places } = context;
  const { recipe, graph } = places;
  const { unitTask, replica, grant } = attempt;
  const stage = graph.stageOf(unitTask);
  const task = places.taskOf(stage);
  const hosts = grant.hosts.map((host) => allocation.hosts[host]!);
  const scope = context.scopeOf(attempt, { attempt: attempt.number, cpus: grant.cpus || hosts[0]!.cpus });
  const operator = task.operator.resolve(scope);
  const render = (texts: readonly Text[]): string[] => {
    for (const text of texts) checkResultsAreInert(text, scope);
    return texts.map((text) => text.render(scope));
  };

  const { jobId } = allocation;
  const step =
    jobId !== undefined && isOwnStep(places, unitTask)
      ? {
          jobId,
          hosts: hosts.map(({ name }) => name),
          cpus: task.resources.cpus && grant.cpus,
          memory: grant.memory || undefined,
          completionToken: `spflow-end-${randomBytes(6).toString('hex')}`,
        }
      : undefined;
  const streamed = isStreamed(places, unitTask, allocation);
  const devices = devicesOf(task.backend, grant.gpus);
  const gpus = streamed || !allocation.assignsGpus ? devices : undefined;
  const named = layout.findings.get(task)!.reading.shellNames;
  const hasTerminal = operator.type === 'srun' && operator.fields.unbuffered === true;
  const env = environmentOf(places, attempt, { allocation, hosts, scope, named, gpus, hasTerminal });
  const isGather = recipe.settings.usesUnitDirs && !stage.of.parent;
  const upstreamFile = isGather ? writeUpstreamFile(context, layout.identities, attempt) : undefined;
  if (upstreamFile) env.SPFLOW_UPSTREAM_FILE = upstreamFile;

  const cwd = recipe.settings.usesUnitDirs ? places.dirOf(unitTask, replica) : process.cwd();
  const artifacts = scope.get('artifacts') as Mapping;
  const artifactPaths = (): string[] =>
    artifacts.keys().map((name) => toText((artifacts.get(name) as Mapping).get('path')!));
  const asked = {
    cpus: task.resources.cpus && grant.cpus,
    memory: grant.memory || undefined,
    gpus: task.resources.gpus?.count ?? 0,
  };
  const podsShareFiles = task.backend.type === 'kubernetes' && task.backend.sharedFiles;
  const mayContain =
    podsShareFiles || operator.type === 'apptainer' || operator.type === 'docker_run' || needsOwnStep(operator);
  const rendered = { setup: render(task.setup), script: render(task.script) };
  const texts = shellTexts(rendered, operator.type, recipe.settings.strictShell, files);
  const made = [
    ...stage.products.map((_, at) => places.productPath(unitTask, replica, at)),
    ...places.listPathsOf(unitTask),
  ];
  const background =
    recipe.settings.endsBackground && files
      ? backgroundOf(task, made, places.logOf(unitTask, replica), files.note)
      : undefined;
  const command = commandFor(
    operator,
    {
      name: graph.nameOf(unitTask, replica),
      ...texts,
      background,
      shellOptions: !task.failFast ? [] : recipe.settings.strictShell ? ['-e', '-o', 'pipefail'] : ['-e'],
      env,
      cwd,
      mounts: mayContain ? mountsOf(places, attempt, artifactPaths()) : [],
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
      failureFile: join(places.runDir, `.failure-${randomBytes(6).toString('hex')}`),
    },
    containerCommand,
  );
  const readiness = task.readiness.map((probe) => probe.resolve(scope));
  const failure = task.failure.map((probe) => probe.resolve(scope));
  return {
    command,
    scope,
    cwd,
    hosts,
    streamed,
    step,
    readiness,
    failure,
    background,
    scriptFile: texts.scriptFile,
    upstreamFile,
  };
}
