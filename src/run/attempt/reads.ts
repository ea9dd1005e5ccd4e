import { forEachConcurrently, getOrCreate } from '../../common/collections.ts';
import { someOf } from '../../common/words.ts';
import type { UnitTask } from '../../plan/graph.ts';
import type { Link } from '../../plan/stages.ts';
import type { Workflow } from '../../plan/workflow.ts';
import type { Attempt } from '../../schedule/types.ts';
import { findsHostedProducts } from '../executors/group-runs.ts';

/** Looks at what an instance is about to read, since a purge can strike at any time in a run of weeks. */
export class Reads {
  private readonly underway = new Map<UnitTask, Promise<boolean>>();
  private readonly explained = new Set<string>();

  constructor(
    private readonly workflow: Workflow,
    private readonly notice: (message: string) => void,
    private readonly onIdentitiesChanged: () => void,
  ) {}

  /** Whatever has gone is journaled. Replicas that start together share one look. */
  areIntact(attempt: Attempt): Promise<boolean> | boolean {
    const { unitTask, stage } = attempt.instance;
    if (!findsHostedProducts(this.workflow, attempt)) return false;
    if (!stage.links.some(({ reads }) => reads.length > 0)) return true;
    return getOrCreate(this.underway, unitTask, () =>
      this.look(unitTask).finally(() => this.underway.delete(unitTask)),
    );
  }

  private async look(unitTask: UnitTask): Promise<boolean> {
    const { graph, identities, inspector } = this.workflow;
    const { allowFailed } = graph.stageOf(unitTask);
    const read: [UnitTask, Link][] = [];
    graph.forEachDependency(unitTask, (dependency, link) => {
      if (link.reads.length > 0 && (!allowFailed || identities.delivers(dependency, link)))
        read.push([dependency, link]);
    });
    const findings = new Set<string>();
    await forEachConcurrently(read, async ([dependency, { reads }]) => {
      findings.add(identities.isCurrent(dependency) ? await inspector.checkProducts(dependency, reads) : 'gone');
    }).finally(() => findings.has('final') && this.onIdentitiesChanged());
    return !findings.has('final') && !findings.has('gone') && this.areOfOneVersion(unitTask);
  }

  private areOfOneVersion(unitTask: UnitTask): boolean {
    const { graph, versions, inspector } = this.workflow;
    const outdated = versions.outdatedFor(unitTask);
    const [first] = outdated;
    if (!first) return true;
    const { name } = graph.stageOf(first.source);
    if (!this.explained.has(name)) {
      this.notice(
        `${graph.nameOf(first.source)} was restored, and may differ from what was read before. So ${someOf(outdated.map((work) => graph.nameOf(work.unitTask)))} must run again before ${graph.nameOf(unitTask)}. If its restores are equivalent, give "${name}" the key "reproducible: true".`,
      );
    }
    this.explained.add(name);
    if (inspector.outdate(outdated)) this.onIdentitiesChanged();
    return false;
  }
}
