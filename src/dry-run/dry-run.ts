import { needsOf } from '../backends/needs.ts';
import { range, sum } from '../common/collections.ts';
import { formatDuration, formatSize } from '../common/quantities.ts';
import { commandLine } from '../common/shell.ts';
import { sparseTable } from '../common/table.ts';
import { firstLines, indented, paragraphs, titled } from '../common/wording.ts';
import { counted, grouped, someOf } from '../common/words.ts';
import { environmentsOf, isBuilt } from '../conda/store.ts';
import type { Forecast } from '../forecast/forecast.ts';
import type { UnitTask } from '../plan/graph.ts';
import { isAtOrBelow } from '../plan/kinds.ts';
import { reasonFor } from '../plan/reasons.ts';
import type { Stage } from '../plan/stages.ts';
import { formatPosition } from '../recipe/diagnostics.ts';
import type { Diagnostic } from '../recipe/types.ts';
import { type Hashed, hashOf } from '../run/plan-hash.ts';
import type { PolicyOptions } from '../run/policy.ts';
import type { Proposal } from '../run/propose.ts';
import { capacityRequestsOf } from '../run/requests.ts';
import type { PlannedHooks } from './planned-hooks.ts';

interface PlannedInstance {
  readonly name: string;
  readonly depends_on: readonly string[];
  readonly backend: string;
  readonly operator: string;
  readonly nodes: readonly number[];
  readonly gpus: readonly number[];
  readonly reason?: string;
}

interface DryRunOptions extends PolicyOptions {
  readonly verbose?: boolean;
  readonly forecast?: boolean;
}

const MOST_LISTED = 10;
/** Up to this many instances, a forecast adds too little time to be noticed. */
const INSTANT = { toRun: 1000, inAll: 20_000 };

export async function dryRunJson(proposal: Proposal, options: DryRunOptions): Promise<object> {
  const verbose = options.verbose === true;
  const { plan, workload, unmet, questions } = proposal;
  const { recipe } = plan.workflow;
  const counts = workloadOf(proposal).map(([{ name }, { total, toRun }]) => [name, { total, to_run: toRun }]);
  return {
    workflow: recipe.name,
    hash: hashOf(proposal),
    to_run: workload.total,
    to_skip: workload.toSkip || undefined,
    counts: Object.fromEntries(counts),
    tasks: verbose || recipe.settings.listsInstances ? instancesOf(proposal) : [],
    unlisted: workload
      .unlisted()
      .map(({ kind, parents, estimate }) => ({ kind: kind.name, parents, estimate: estimate ?? null })),
    files: recipe.files,
    backends: Object.fromEntries(
      recipe.backends.map(({ name, type, nodes, gpusPerNode }) => [
        name,
        { type, nodes, gpus_per_node: gpusPerNode ?? null },
      ]),
    ),
    allocations: plannedRequests(proposal),
    ...(await plannedOf(proposal))?.json,
    preflight: preflightOf(proposal),
    conda_to_build: unbuiltOf(proposal),
    unmet: unmet.map(({ message }) => message),
    warnings: [...recipe.warnings.map(({ message }) => message), ...(proposal.remote?.warnings ?? [])],
    questions: questions.map(({ text }) => text),
    forecast: (await forecastFor(proposal, options)) ?? null,
  };
}

export async function dryRunText(proposal: Proposal, options: DryRunOptions): Promise<string[]> {
  const verbose = options.verbose === true;
  const { plan, workload, unmet, questions } = proposal;
  const { recipe } = plan.workflow;
  const section = (title: string, lines: readonly string[]): string[] =>
    titled(title, verbose ? lines : firstLines(lines, MOST_LISTED, ' (--verbose lists them)'));
  const placed = ({ message, at }: Diagnostic): string => (at ? `${message} (${formatPosition(at)})` : message);
  const unlisted = workload.unlisted().map(({ kind, parents, estimate }) => {
    const who = kind.parent?.parent ? counted(parents, kind.parent.name) : kind.lister?.name;
    return `The ${kind.name} units of ${who} are listed during the run, and are not counted here${estimate ? ` (about ${grouped(estimate)} more)` : ''}.`;
  });
  const requests = plannedRequests(proposal);
  const plainly = paragraphs(
    section('Files, in the order merged:', recipe.files),
    section('Overrides:', recipe.overrides.map(placed)),
    taskTable(proposal),
    unlisted,
    verbose || (recipe.settings.listsInstances && workload.total <= 100) ? instanceLines(proposal) : [],
    section(
      'Would ask Slurm for:',
      requests.flatMap(({ command, tasks }) => (tasks ? [] : commandLine(command))),
    ),
    jobsText(requests, verbose),
    section(
      'Steps, whose scripts travel in the environment:',
      verbose
        ? [...(proposal.commands ?? [])]
            .filter(([, argv]) => argv[0] === 'srun')
            .map(([{ name }, argv]) => `${name}: ${commandLine(argv.slice(0, argv.lastIndexOf('bash')))} bash`)
        : [],
    ),
    ...((await plannedOf(proposal))?.sections ?? []).map(([title, lines]) => section(title, lines)),
    section(
      'Preflight checks, which a real run and "spflow doctor" make, and a dry-run does not:',
      preflightOf(proposal).map((line) => line.trim().replace(/\n.*/s, ' ...')),
    ),
    section('Conda environments that a real run would build first:', unbuiltOf(proposal)),
    section('Unmet preconditions, which would stop a real run here:', unmet.map(placed)),
    ...questions.map(({ text }) => text.split('\n')),
  );
  const closing = `${recipe.name}: ${counted(workload.total, 'instance')} to run${workload.toSkip > 0 ? `, ${grouped(workload.toSkip)} to skip` : ''}. Plan ${hashOf(proposal)}; nothing was ${proposal.remote ? 'started yet' : 'written'}.`;
  const forecast = await forecastFor(proposal, options);
  const offer =
    recipe.settings.elastic && workload.total > 0 ? ['Add --forecast for core-hours, wall time and peak disk.'] : [];
  return paragraphs(plainly, forecast ? (await import('../forecast/text.ts')).forecastText(forecast) : offer, [
    closing,
  ]);
}

function unbuiltOf({ plan, workload }: Proposal): string[] {
  const needed = workload.total > 0 ? environmentsOf(plan.workflow.recipe) : [];
  return needed.flatMap((conda) => (isBuilt(conda) ? [] : conda.path));
}

function preflightOf({ plan, workload }: Proposal): string[] {
  return workload.total > 0 ? (plan.workflow.recipe.preflight?.lines.map(({ source }) => source) ?? []) : [];
}

async function plannedOf({ plan: { workflow }, placement }: Proposal): Promise<PlannedHooks | undefined> {
  const { storage, monitor, tasks } = workflow.recipe;
  if (storage.length === 0 && !monitor && !tasks.some((task) => task.monitor || task.backend.prefetchesImages))
    return undefined;
  return (await import('./planned-hooks.ts')).plannedHooks(workflow, placement);
}

/** Call it last, since a forecast uses the plan up. */
async function forecastFor(
  { plan, workload, placement }: Proposal,
  options: DryRunOptions,
): Promise<Forecast | undefined> {
  const toCome = sum(workload.unlisted().map(({ kind, parents, estimate = parents }) => estimate * kind.stages.length));
  const all = sum([...workload.stages.values()].map(({ total }) => total));
  const isInstant = workload.total + toCome <= INSTANT.toRun && all <= INSTANT.inAll;
  if (!options.forecast && !(plan.workflow.recipe.settings.elastic && workload.total > 0 && isInstant))
    return undefined;
  return (await import('../forecast/forecast.ts')).forecastOf(plan, placement, options);
}

/** In the order of the recipe. */
function workloadOf({ plan, workload }: Proposal): [Stage, { total: number; toRun: number }][] {
  return plan.workflow.graph.declared.map((stage) => [stage, workload.stages.get(stage)!]);
}

function taskTable(proposal: Proposal): string[] {
  const { plan, placement } = proposal;
  const head = 'task,for each,instances,to run,cpus,memory,gpus,timeout,retries,backend,operator'.split(',');
  const rows = workloadOf(proposal).map(([stage, { total, toRun }]) => {
    const task = plan.workflow.resolver.taskOf(stage);
    const { cpus, memory, timeout, retries } = needsOf(task, placement);
    const varying = task.request?.keys ?? [];
    const counts = total === 0 && stage.of.above.some(({ lister }) => lister) ? ['?', '?'] : [total, toRun];
    const resources = [
      varying.includes('cpus') ? 'varies' : cpus || '',
      varying.includes('memory') ? 'varies' : memory ? formatSize(memory) : '',
      (task.resources.gpus?.count ?? task.resources.gpus?.indices?.length) || '',
      varying.includes('timeout') ? 'varies' : timeout ? formatDuration(timeout) : '',
      retries.count || '',
    ];
    return [stage.name, stage.kind, ...counts, ...resources, task.backend.name, task.operator.type];
  });
  return sparseTable(head, rows);
}

function instanceLines(proposal: Proposal): string[] {
  const instances = instancesOf(proposal);
  const width = instances.reduce((widest, { name }) => Math.max(widest, name.length), 0);
  return instances.map(({ name, nodes, gpus, depends_on: after, reason }) => {
    const place = [
      `nodes ${nodes.join(',')}`,
      gpus.length > 0 && `gpus ${gpus.join(',')}`,
      after.length > 0 && `after ${someOf(after)}`,
    ];
    return `${name.padEnd(width)}  ${reason ?? place.filter(Boolean).join('; ')}`;
  });
}

/** All of a plain recipe's; of a campaign, those that would run. */
function instancesOf({ plan, workload, placement }: Proposal): PlannedInstance[] {
  const { graph, resolver, history } = plan.workflow;
  const { demand } = plan;
  const widthOf = (unitTask: UnitTask): number =>
    demand.isWanted(unitTask) && workload.startsOver(unitTask)
      ? (graph.instance(unitTask).stage.replicas?.suffixes.length ?? 1)
      : demand.identities.widthOf(unitTask);
  return (placement ? graph.declared.map((stage) => graph.unitTask(stage, 0)) : workload.unitTasks).flatMap(
    (unitTask) => {
      const { stage } = graph.instance(unitTask);
      const task = resolver.taskOf(stage);
      const upstream: string[] = [];
      graph.forEachDependency(unitTask, (other, { to, implied }) => {
        const replicas = implied ? [] : to.replicas?.sequential ? [widthOf(other) - 1] : range(widthOf(other));
        for (const replica of replicas) upstream.push(graph.nameOf(other, replica));
      });
      upstream.sort();
      return (placement ? range(widthOf(unitTask)) : workload.replicasOf(unitTask)).map((replica) => ({
        name: graph.nameOf(unitTask, replica),
        depends_on: replica > 0 && stage.replicas?.sequential ? [graph.nameOf(unitTask, replica - 1)] : upstream,
        backend: task.backend.name,
        operator: task.operator.type,
        nodes: placement?.of(task, replica).nodes ?? [],
        gpus: placement?.of(task, replica).gpus ?? [],
        reason: placement ? undefined : reasonFor({ demand, history }, graph.instance(unitTask, replica)).summary,
      }));
    },
  );
}

/** The fields from `tasks` on are there for batch jobs only. */
interface PlannedRequest {
  readonly backend: string;
  readonly command: readonly string[];
  readonly tasks?: readonly string[];
  readonly group?: string | null;
  /** How many, for the units that are listed so far. */
  readonly jobs?: number;
  readonly more_to_list?: boolean;
  readonly cpus?: number;
  readonly memory?: number | null;
  readonly gpus?: number;
  /** Null when the job has the backend's time. */
  readonly seconds?: number | null;
}

/** What the work that is left would ask its backends for. */
function plannedRequests({ plan, workload }: Hashed): PlannedRequest[] {
  const { recipe, graph } = plan.workflow;
  const unlisted = workload.unlisted();
  return (workload.total > 0 ? capacityRequestsOf(recipe, 'TOKEN') : []).flatMap(({ backend, command, tasks, job }) => {
    if (!job) return { backend, command };
    const stages = tasks.flatMap(({ name }) => graph.stageNamed(name) ?? []);
    const instances = job.group ? workload.unitTasks.map((unitTask) => graph.instance(unitTask)) : [];
    const jobs = job.group
      ? new Set(instances.flatMap(({ stage, unit }) => (stages.includes(stage) ? unit : []))).size
      : sum(stages.map((stage) => workload.stages.get(stage)?.toRun ?? 0));
    const mayGrow = stages.some(({ of }) => unlisted.some(({ kind }) => isAtOrBelow(of, kind)));
    if (jobs === 0 && !mayGrow) return [];
    const { group = null, cpus, memory, gpus, seconds } = job;
    const size = { cpus, memory: memory || null, gpus, seconds: seconds ? Math.ceil(seconds / 60) * 60 : null };
    return { backend, command, tasks: tasks.map(({ name }) => name), group, jobs, more_to_list: mayGrow, ...size };
  });
}

/** A row for each kind of batch job, and the command of the first or, if `verbose`, of each. */
function jobsText(requests: readonly PlannedRequest[], verbose: boolean): string[] {
  const jobs = requests.filter(({ tasks }) => tasks);
  if (jobs.length === 0) return [];
  const nameOf = ({ group, tasks = [] }: PlannedRequest): string => (group ? `group ${group}` : tasks.join());
  const rows = jobs.map((job) => [
    nameOf(job),
    job.more_to_list ? (job.jobs ? `${grouped(job.jobs)}+` : '?') : grouped(job.jobs ?? 0),
    job.cpus ?? '',
    job.memory ? formatSize(job.memory) : '',
    job.gpus || '',
    job.seconds ? formatDuration(job.seconds) : "the backend's",
    job.group ? someOf(job.tasks ?? [], verbose ? Number.POSITIVE_INFINITY : 5) : '',
  ]);
  const head = ['job', 'jobs', 'cpus', 'memory', 'gpus', 'time', 'tasks'];
  return [
    'Would submit to Slurm:',
    ...indented([
      ...sparseTable(head, rows),
      ...jobs.slice(0, verbose ? undefined : 1).map((job) => `${nameOf(job)}: ${commandLine(job.command)}`),
      ...(verbose || jobs.length === 1 ? [] : ['(--verbose gives the command of each)']),
    ]),
  ];
}
