import { sum } from '../common/collections.ts';
import { formatDuration, formatSize } from '../common/quantities.ts';
import { commandLine } from '../common/shell.ts';
import { sparseTable } from '../common/table.ts';
import { indented } from '../common/wording.ts';
import { grouped, someOf } from '../common/words.ts';
import { isAtOrBelow } from '../plan/stages.ts';
import type { Hashed } from '../run/plan-hash.ts';
import { capacityRequestsOf } from '../run/requests.ts';

/** The fields from `tasks` on are there for batch jobs only. */
export interface PlannedRequest {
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
export function plannedRequests({ plan, workload }: Hashed): PlannedRequest[] {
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
export function jobsText(requests: readonly PlannedRequest[], verbose: boolean): string[] {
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
