import { appendFileSync, closeSync, fstatSync, mkdirSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import { forEachConcurrently, getOrCreate } from '../../common/collections.ts';
import { hasEntry, isWithin } from '../../common/files.ts';
import { someOf } from '../../common/words.ts';
import type { History } from '../../journal/history.ts';
import type { Read, StartRecord } from '../../journal/records.ts';
import type { Instance, UnitTask } from '../../plan/graph.ts';
import type { Link } from '../../plan/stages.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { clear, prepareClearing } from '../../products/clearing.ts';
import { LIFE } from '../../products/lives.ts';
import type { Mover } from '../../products/moving.ts';
import type { Output } from '../../products/ownership.ts';
import type { Attempt } from '../../schedule/types.ts';
import { findsHostedProducts } from '../executors/group-runs.ts';
import { progressOf } from './checkpoints.ts';

/** What is done on the disk and in the journal before a task is sent. */
export class Starter {
  constructor(
    private readonly workflow: Workflow,
    private readonly mover: Mover,
    /** The user has agreed that what is not ours may be moved aside. */
    private readonly movesForeign: boolean,
  ) {}

  /**
   * Journals the start. `clearProducts` then clears the attempt's products and sets its finals aside, and gives those
   * that are left for the runner to clear.
   */
  async record(
    attempt: Attempt,
    placed: Pick<StartRecord, 'id' | 'host' | 'job' | 'streamed' | 'queued' | 'slot' | 'read' | 'grace'>,
  ): Promise<{ start: StartRecord; clearProducts(): Promise<string[]> }> {
    const { workflow, mover, movesForeign } = this;
    const { journal } = mover;
    const { resolver, identities } = workflow;
    const { unitTask, replica, grant, instance } = attempt;
    const hasSucceeded = instance.cell('successAt') !== 0;
    const onHost = instance.stage.products
      .flatMap(({ life }, product) => (LIFE[life].isOnHost ? resolver.productPath(instance, product) : []))
      .filter((path) => path.startsWith(`${resolver.groupDir(unitTask)}/`));
    workflow.guard.sideFiles.claim(instance);
    const outputs = workflow.outputs.toClear(instance);
    const checkpoint = outputs.find(({ checkpointOf, path }) => checkpointOf !== undefined && hasEntry(path));
    const edited = checkpoint && editedSinceLastStart(journal, checkpoint, placed.read);
    const clearing = await prepareClearing(mover, outputs, { movesForeign, resumes: !edited });
    if (edited) mover.notice(`${instance.name} starts without its checkpoint: its ${edited} has changed.`);
    const { stale, finals } = clearing;
    const resumes = checkpoint && (await progressOf(outputs));
    const log = resolver.logOf(instance);
    const start: StartRecord = {
      t: 'start',
      ...instance.key,
      ...placed,
      at: Date.now(),
      attempt: attempt.number,
      identity: identities.instanceIdentity(unitTask, replica),
      basis: identities.basisOf(unitTask),
      sites: workflow.outputs.sitesToClaim(instance, outputs),
      restore: attempt.restore || undefined,
      checkpointOf: outputs.find(({ checkpointOf }) => checkpointOf)?.checkpointOf,
      resumes,
      lastTry: attempt.lastTry || undefined,
      log,
      logFrom: openSection(log, attempt, !workflow.recipe.settings.prefixesLogs),
      cpus: grant.cpus,
      memory: grant.memory || undefined,
      timeout: attempt.timeout,
      fitted: attempt.fittedFrom && true,
      finals: finals.length > 0 ? finals : undefined,
    };
    journal.record(start);
    const clearProducts = async (): Promise<string[]> => {
      // Should this machine crash, a lost start record would leave half-made files looking like the earlier success.
      if (hasSucceeded || stale.length + finals.length > 0) await journal.sync();
      await clear(clearing);
      // A product may be the unit's whole folder.
      if (outputs.some(({ path }) => isWithin(log, path))) this.makeFolders(attempt);
      for (const folder of productFoldersOf(workflow, instance)) mkdirSync(folder, { recursive: true });
      journal.flush();
      return onHost;
    };
    return { start, clearProducts };
  }

  /** Those that an instance works and logs in. Gives the path of its log. */
  makeFolders({ instance }: Attempt): string {
    const { resolver } = this.workflow;
    const [dir, log] = [resolver.dirOf(instance), resolver.logOf(instance)];
    mkdirSync(dirname(log), { recursive: true });
    if (dirname(dirname(log)) !== dir) mkdirSync(dir, { recursive: true });
    return log;
  }
}

/** The folders that its products go into. One that is itself a product, or lies in one, is left to the script. */
export function productFoldersOf({ outputs, resolver }: Workflow, instance: Instance): string[] {
  const paths = outputs.products(instance).map(({ path }) => path);
  const isMade = (folder: string): boolean =>
    folder !== resolver.dirOf(instance) && !paths.some((path) => isWithin(folder, path));
  return paths.map((path) => dirname(path)).filter(isMade);
}

/** Identity knows only of the files that a success has named, and a checkpoint is mostly left by a failure. */
function editedSinceLastStart(history: History, { rows, unit }: Output, now: Read | undefined): string | undefined {
  const last = history.recordAt<StartRecord>(rows.startAt.get(unit))?.read;
  if (!last || !now) return undefined;
  const { sets } = history.state.named;
  const [was = {}, is = {}] = [sets.get(last.set), sets.get(now.set)];
  const written = new Set([...(last.outputs ?? []), ...(now.outputs ?? [])]);
  return Object.keys(is).find(
    (label) => label.startsWith('file ') && label in was && was[label] !== is[label] && !written.has(label),
  );
}

/** Attempts share a log. Gives the byte at which this one's output will begin. */
function openSection(log: string, attempt: Attempt, isMarked: boolean): number {
  if (!hasEntry(log)) return 0;
  // Opening it makes NFS fetch its size anew.
  const fd = openSync(log, 'a');
  try {
    const what = attempt.restore ? 'restore' : `attempt ${attempt.number}`;
    if (isMarked && fstatSync(fd).size > 0) appendFileSync(fd, `\n--- ${what}, ${new Date().toISOString()} ---\n`);
    return fstatSync(fd).size;
  } finally {
    closeSync(fd);
  }
}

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
    if (findings.has('final') || findings.has('gone')) return false;
    // While the disk was looked at, another reader may have found one of them outdated.
    return read.every(([dependency]) => identities.isCurrent(dependency)) && this.areOfOneVersion(unitTask);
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
