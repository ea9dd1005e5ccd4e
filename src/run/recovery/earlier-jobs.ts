import { readdirSync } from 'node:fs';
import type { AdoptedJob } from '../../backends/executor.ts';
import { batchSystem, traitsOf } from '../../backends/index.ts';
import { range } from '../../common/collections.ts';
import { ifPresent } from '../../common/files.ts';
import { counted, someOf } from '../../common/words.ts';
import type { Journal } from '../../journal/journal.ts';
import { instanceName, type StartRecord } from '../../journal/records.ts';
import type { Demand } from '../../plan/demand.ts';
import type { UnitTask } from '../../plan/graph.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { readRunnerRecord } from '../../runner/records.ts';
import { recordPathOf, runnerOf } from '../../runner/runner.ts';
import { groupRunName } from '../executors/group-runs.ts';

/** A batch job of an earlier driver that is still in the queue. */
export interface EarlierJob extends AdoptedJob {
  /** Its attempts that have no verdict yet. */
  readonly starts: readonly StartRecord[];
  /** The driver died between journaling a group's task and sending it. */
  readonly isStalled: boolean;
}

/** By the name of the instance or group that each holds. */
export type EarlierJobs = Map<string, EarlierJob>;

export function readEarlierJob(journal: Journal, record: EarlierJob['record']): EarlierJob {
  const starts = [...journal.state.open.values()].filter(({ id }) => id.startsWith(`${record.runner}.`));
  const path = recordPathOf(journal.stateDir, record.runner);
  const inbox = ifPresent(`${path}.in`, () => readdirSync(`${path}.in`));
  const { begun } = readRunnerRecord(path);
  const unsent = starts.filter(({ id }) => !begun.includes(id)).length;
  const isStalled = inbox !== undefined && unsent > inbox.filter((name) => name.endsWith('R')).length;
  const tasks = [...begun, ...starts.map(({ id }) => id)].reduce(
    (most, id) => Math.max(most, Number(id.split('.').at(-1))),
    0,
  );
  return { record, starts, isStalled, tasks, nextSlot: Math.max(-1, ...starts.map(({ slot = 0 }) => slot)) + 1 };
}

/** What members have made in a group's live job is still on its node. Call before planning. */
export function noteHostedProducts({ graph, identities, resolver, history }: Workflow, earlierJobs: EarlierJobs): void {
  for (const stage of earlierJobs.size > 0 ? graph.stages.filter(({ group }) => group) : []) {
    for (const unitTask of graph.unitTasksOf(stage)) {
      const runner = earlierJobs.get(groupRunName(resolver, unitTask))?.record.runner;
      for (const replica of range(runner ? resolver.widthOf(unitTask) : 0)) {
        const start = history.recordAt<StartRecord>(graph.instance(unitTask, replica).cell('successStartAt'));
        if (start && runnerOf(start.id) === runner) identities.arriveOnHost(unitTask, replica);
      }
    }
  }
}

export function forgetHostedProducts(
  { graph, identities, resolver }: Workflow,
  cancelled: readonly EarlierJob[],
): void {
  const groupRuns = new Set(cancelled.map(({ record }) => record.holds));
  for (const unitTask of graph.stages.filter(({ group }) => group).flatMap((stage) => graph.unitTasksOf(stage))) {
    if (groupRuns.has(groupRunName(resolver, unitTask))) identities.leaveHost(unitTask);
  }
}

/**
 * The unit tasks whose earlier jobs this plan can use as they are, and the jobs that it cannot. Of those, `unselected`
 * are the ones that a run of the whole campaign would have adopted.
 */
export function chooseAdopted(
  workflow: Workflow,
  demand: Demand,
  earlierJobs: EarlierJobs,
): { resumed: UnitTask[]; unusable: EarlierJob[]; unselected: EarlierJob[] } {
  const jobs = [...earlierJobs.values()];
  const { kept, resumed } = adoptable(workflow, demand, jobs, {
    includes: (unitTask) => demand.isWanted(unitTask),
    replicasOf: (unitTask) => demand.replicasToRun(unitTask),
  });
  const unusable = jobs.filter((job) => !kept.has(job));
  // Without the units that have left their list, which no run would adopt.
  const outstanding = new Set(unusable.length > 0 ? demand.outstanding() : []);
  const unselected = adoptable(workflow, demand, unusable, {
    includes: (unitTask) => outstanding.has(unitTask),
    replicasOf: (unitTask) => range(workflow.resolver.widthOf(unitTask)),
  }).kept;
  return { resumed, unusable, unselected: [...unselected] };
}

interface Work {
  includes(unitTask: UnitTask): boolean;
  replicasOf(unitTask: UnitTask): number[];
}

function adoptable(
  { graph, resolver }: Workflow,
  demand: Demand,
  jobs: readonly EarlierJob[],
  work: Work,
): { kept: Set<EarlierJob>; resumed: UnitTask[] } {
  const isQueued = (unitTask: UnitTask): boolean =>
    traitsOf(resolver.taskOf(graph.stageOf(unitTask)).backend).batch?.queue !== undefined;
  const holderOf = (unitTask: UnitTask, start: StartRecord): string =>
    graph.stageOf(unitTask).group ? groupRunName(resolver, unitTask) : instanceName(start);
  const isUsable = (start: StartRecord, holds: string): boolean => {
    const unitTask = graph.find(start);
    if (
      unitTask === undefined ||
      !work.includes(unitTask) ||
      !isQueued(unitTask) ||
      demand.needsCut(unitTask) ||
      holderOf(unitTask, start) !== holds
    )
      return false;
    const isReady = !graph.someDependency(unitTask, (dependency) => work.includes(dependency));
    const isThis = (replica: number): boolean =>
      graph.keyOf(unitTask, replica).replica === start.replica &&
      demand.identities.instanceIdentity(unitTask, replica) === start.identity;
    return isReady && work.replicasOf(unitTask).some(isThis);
  };
  const grouped =
    jobs.length > 0
      ? demand
          .outstanding()
          .filter((unitTask) => graph.stageOf(unitTask).group && work.includes(unitTask) && isQueued(unitTask))
      : [];
  const groupRuns = new Set(grouped.map((unitTask) => groupRunName(resolver, unitTask)));
  const kept = jobs.filter(
    ({ record: { holds }, starts, isStalled }) =>
      !isStalled && (starts.length === 0 ? groupRuns.has(holds) : starts.every((start) => isUsable(start, holds))),
  );
  const keptNames = new Set(kept.map(({ record }) => record.holds));
  const resumed = [
    ...kept.flatMap(({ starts }) => starts.flatMap((start) => graph.find(start) ?? [])),
    ...grouped.filter((unitTask) => keptNames.has(groupRunName(resolver, unitTask))),
  ];
  return { kept: new Set(kept), resumed };
}

export function unselectedQuestion(jobs: readonly EarlierJob[]): string {
  const names = jobs.map(({ record }) => `${record.holds} (job ${record.job})`);
  return (
    `This run would cancel ${counted(jobs.length, 'job')} of an earlier run that it does not select: ${someOf(names)}.\n` +
    'To keep their work, select them too, or wait until they have ended.'
  );
}

/** Cancels the jobs and sees them gone. Their attempts are then open and dead, for `recover` to conclude. */
export async function cancelEarlierJobs(journal: Journal, jobs: readonly EarlierJob[]): Promise<void> {
  await batchSystem().cancel(jobs.map(({ record }) => record));
  for (const { record } of jobs) journal.record({ t: 'released', token: record.token });
}
