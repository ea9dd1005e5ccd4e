import { acceptEdits } from '../plan/accept.ts';
import { Demand } from '../plan/demand.ts';
import { changesOf, describeChange } from '../plan/reasons.ts';
import { type Amender, type AmendOptions, amend, countByTask } from './amend.ts';

interface Acceptance {
  /** By task, what had changed in the task itself, and for how many units that is now taken as harmless. */
  readonly changes: ReadonlyMap<string, readonly string[]>;
  readonly accepted: Record<string, number>;
  /** Finished instances that must run again all the same. */
  readonly overtaken: number;
  readonly toRun: number;
}

export async function accept(
  selectors: readonly string[],
  options: AmendOptions,
  amender: Amender,
): Promise<Acceptance> {
  const { result, toRun } = await amend(selectors, options, amender, (workflow, isChosen) => {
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
  });
  return { ...result, toRun };
}
