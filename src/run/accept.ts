import { acceptEdits } from '../plan/accept.ts';
import { Demand } from '../plan/demand.ts';
import type { UnitTask } from '../plan/graph.ts';
import { changesOf, describeChange } from '../plan/reasons.ts';
import { type Rename, renamesIn } from '../plan/renames.ts';
import { Selector } from '../plan/selector.ts';
import type { Workflow } from '../plan/workflow.ts';
import { type Amender, type AmendOptions, amend, countByTask } from './amend.ts';

interface Acceptance {
  /** By task, what had changed in the task itself, and for how many units that is now taken as harmless. */
  readonly changes: ReadonlyMap<string, readonly string[]>;
  readonly accepted: Record<string, number>;
  /** Finished instances that must run again all the same. */
  readonly overtaken: number;
  readonly toRun: number;
  readonly renamed: readonly Rename[];
}

export async function accept(
  selectors: readonly string[],
  options: AmendOptions,
  amender: Amender,
): Promise<Acceptance> {
  let renamed: Rename[] = [];
  const followRenames = (workflow: Workflow): boolean => {
    const chosen = selectors.flatMap((text) => new Selector(text, workflow.graph).stages.map(({ name }) => name));
    renamed = renamesIn(workflow).filter(({ to }) => selectors.length === 0 || chosen.includes(to));
    for (const { kind, from, to } of renamed) workflow.history.record({ t: 'rename', kind, from, to });
    return renamed.length > 0;
  };
  const change = (
    workflow: Workflow,
    isChosen: (unitTask: UnitTask) => boolean,
  ): Omit<Acceptance, 'toRun' | 'renamed'> => {
    const planned = { demand: new Demand(workflow.identities), history: workflow.history };
    workflow.identities.workAll();
    const changes = new Map(
      workflow.graph.stages.map((stage) => [
        stage.name,
        changesOf(planned, stage)
          .filter(({ isUpstream }) => !isUpstream)
          .map(describeChange),
      ]),
    );
    const { accepted, overtaken } = acceptEdits(workflow, isChosen);
    return { changes, overtaken, accepted: countByTask(workflow, accepted) };
  };
  const { result, toRun } = await amend(selectors, options, amender, change, followRenames);
  return { ...result, toRun, renamed };
}
