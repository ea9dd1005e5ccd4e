import { appendFileSync, closeSync, fstatSync, mkdirSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Executor } from '../../backends/executor.ts';
import { hasEntry, isWithin } from '../../common/files.ts';
import type { Read, StartRecord } from '../../journal/records.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { clear, prepareClearing } from '../../products/clearing.ts';
import { LIFE } from '../../products/lives.ts';
import type { Mover } from '../../products/moving.ts';
import type { Trash } from '../../products/reclaiming.ts';
import type { Checks } from '../../runner/protocol.ts';
import type { Runner } from '../../runner/runner.ts';
import type { Attempt } from '../../schedule/types.ts';
import { type Prepared, prepareLaunch } from '../launch/launch.ts';
import { attemptFiles } from '../launch/script.ts';
import type { InputWatch } from '../reading/watch.ts';
import type { Underway } from '../underway.ts';
import type { Reads } from './reads.ts';

export interface StarterTools {
  readonly workflow: Workflow;
  readonly underway: Underway;
  readonly inputs: InputWatch;
  readonly mover: Mover;
  readonly trash: Trash;
  /** The user has agreed that what is not ours may be moved aside. */
  readonly movesForeign: boolean;
}

/** What is done on the disk and in the journal before a task is sent, in the order of these methods. */
export class Starter {
  constructor(
    readonly reads: Reads,
    private readonly tools: StarterTools,
  ) {}

  /** Makes the attempt's folders and resolves its expressions. */
  async prepare(
    attempt: Attempt,
    allocation: Executor['allocation'],
    runner: Runner,
    { paths }: Checks,
  ): Promise<{ id: string; prepared: Prepared }> {
    const { workflow, underway, trash } = this.tools;
    await trash.pathsFreed(workflow.graph.keyOf(attempt.unitTask));
    const log = this.makeFolders(attempt);
    const id = runner.nextId();
    const files = { ...attemptFiles(workflow.history.stateDir, id), log, products: paths };
    return { id, prepared: prepareLaunch(workflow, underway.context(), allocation, attempt, files) };
  }

  /** Nothing when an input is no longer what the plan saw. */
  lookAtInputs({ instance }: Attempt, { scope }: Prepared): Promise<Read | undefined> {
    return this.tools.inputs.before(instance, this.tools.underway.context().resolver, scope);
  }

  /**
   * Journals the start. `clearProducts` then clears the attempt's products and sets its finals aside, and gives those
   * that are left for the runner to clear.
   */
  async record(
    attempt: Attempt,
    placed: Pick<StartRecord, 'id' | 'host' | 'job' | 'streamed' | 'queued' | 'slot' | 'read'>,
  ): Promise<{ start: StartRecord; clearProducts(): Promise<string[]> }> {
    const { workflow, mover, movesForeign } = this.tools;
    const { journal } = mover;
    const { resolver, identities } = workflow;
    const { unitTask, replica, grant, instance } = attempt;
    const hasSucceeded = instance.cell('successAt') !== 0;
    const onHost = instance.stage.products
      .flatMap(({ life }, product) => (LIFE[life].isOnHost ? resolver.productPath(attempt.instance, product) : []))
      .filter((path) => path.startsWith(`${resolver.groupDir(unitTask)}/`));
    const outputs = workflow.outputs.toClear(attempt.instance);
    const clearing = await prepareClearing(mover, outputs, movesForeign);
    const { stale, finals } = clearing;
    const log = resolver.logOf(attempt.instance);
    const start: StartRecord = {
      t: 'start',
      ...instance.key,
      ...placed,
      at: Date.now(),
      attempt: attempt.number,
      identity: identities.instanceIdentity(unitTask, replica),
      basis: identities.basisOf(unitTask),
      sites: resolver.sitesOf(attempt.instance),
      restore: attempt.restore || undefined,
      checkpointOf: outputs.find(({ checkpointOf }) => checkpointOf)?.checkpointOf,
      lastTry: attempt.lastTry || undefined,
      log,
      logFrom: openSection(log, attempt, !workflow.recipe.settings.prefixesLogs),
      cpus: grant.cpus,
      memory: grant.memory || undefined,
      timeout: attempt.timeout,
      finals: finals.length > 0 ? finals : undefined,
    };
    journal.record(start);
    const clearProducts = async (): Promise<string[]> => {
      // Should this machine crash, a lost start record would leave half-made files looking like the earlier success.
      if (hasSucceeded || stale.length + finals.length > 0) await journal.sync();
      await clear(clearing);
      // A product may be the unit's whole folder.
      if (outputs.some(({ path }) => isWithin(log, path))) this.makeFolders(attempt);
      journal.flush();
      return onHost;
    };
    return { start, clearProducts };
  }

  /** Those that an instance works and logs in. Gives the path of its log. */
  private makeFolders({ unitTask, replica }: Attempt): string {
    const { resolver } = this.tools.workflow;
    const [dir, log] = [
      resolver.dirOf(resolver.graph.instance(unitTask, replica)),
      resolver.logOf(resolver.graph.instance(unitTask, replica)),
    ];
    mkdirSync(dirname(log), { recursive: true });
    if (dirname(dirname(log)) !== dir) mkdirSync(dir, { recursive: true });
    return log;
  }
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
