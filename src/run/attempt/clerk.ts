import { isDiskFull, messageOf, UserError } from '../../common/errors.ts';
import { writeWhole } from '../../common/files.ts';
import type { Journal } from '../../journal/journal.ts';
import {
  type EndRecord,
  instanceName,
  type ListRecord,
  type Sites,
  type StartRecord,
  type Verdict,
} from '../../journal/records.ts';
import type { Layout } from '../../plan/layout.ts';
import type { Sweeper } from '../sweeper.ts';
import { checkLinks, makeDurable, putBack } from './finals.ts';
import type { Instance, Judge, Judgement } from './judge.ts';

export interface Conclusion {
  readonly record: EndRecord;
  /** How a restore differed from the work that it was to repeat. Identities have then changed. */
  readonly difference?: string;
}

/** Turns a judgement into records and files, in an order that a crash at any point leaves safe to repeat. */
export class Clerk {
  constructor(
    private readonly layout: Layout,
    private readonly journal: Journal,
    private readonly judge: Judge,
    private readonly sweeper: Sweeper,
  ) {}

  /** `instance` is left out when the recipe no longer has the task, and the verdict is then a failure. */
  async conclude(start: StartRecord, judgement: Judgement, instance?: Instance): Promise<Conclusion> {
    let { verdict } = judgement;
    if (instance && !verdict.failure) {
      try {
        return await this.recordSuccess(start, judgement, instance);
      } catch (error) {
        if (!this.journal.state.open.has(instanceName(start)) || !(error instanceof UserError || isDiskFull(error)))
          throw error;
        verdict = {
          ...verdict,
          failure: { cause: isDiskFull(error) ? 'disk_full' : 'incomplete', message: messageOf(error) },
        };
      }
    }
    await putBack(start.finals ?? []);
    return { record: this.end(start, verdict) };
  }

  private async recordSuccess(
    start: StartRecord,
    { verdict, lists = [] }: Judgement,
    instance: Instance,
  ): Promise<Conclusion> {
    const { layout, journal } = this;
    const { node, replica } = instance;
    const finals = start.finals ?? [];
    const listed = (): ListRecord[] => lists.map((list) => list());
    const difference = start.restore && this.differenceOf(instance, verdict, listed());
    const keepsFinals = start.restore && !difference;
    const replaced = finals.filter(({ aside }) => aside !== undefined);
    for (const { path } of keepsFinals ? [] : finals) await checkLinks(path, layout.guard);
    if (finals.length > 0) await (keepsFinals ? putBack(replaced) : makeDurable(finals));

    const sites = finals.length > 0 ? await layout.inspector.finalSites(node, replica) : undefined;
    const records = listed();
    this.writeManifest(start, verdict, instance);
    for (const record of records) journal.record(record);
    let { identity } = start;
    if (difference) {
      layout.inspector.renew(node, 'restore_differs', difference);
      layout.standing.forget();
      layout.standing.workAll();
      identity = layout.standing.instanceIdentity(node, replica);
    }
    const trash = [...(keepsFinals ? [] : replaced.map(({ aside }) => aside!)), ...this.obsoleteFinals(instance)];
    const record = this.end({ ...start, identity }, verdict, trash.length > 0 ? trash : undefined, sites);
    if (trash.length > 0) await journal.sync();
    for (const path of trash) await this.sweeper.sweep(path);
    return { record, difference: difference || undefined };
  }

  private end(start: StartRecord, verdict: Verdict, trash?: readonly string[], sites?: Sites): EndRecord {
    const { task, kind, unit, replica, identity } = start;
    const record: EndRecord = {
      t: 'end',
      task,
      kind,
      unit,
      replica,
      at: Date.now(),
      identity,
      ...verdict,
      trash,
      sites,
    };
    this.journal.record(record);
    return record;
  }

  private differenceOf(
    { node, replica }: Instance,
    verdict: Verdict,
    lists: readonly ListRecord[],
  ): string | undefined {
    const { graph } = this.layout;
    const stage = graph.stageOf(node);
    const other = lists.find(
      (list) => graph.hasList(graph.kindNamed(list.kind)!, graph.unitOf(node)) && !this.layout.lists.isRecorded(list),
    );
    if (other) return `it listed other ${other.kind} units`;
    const before =
      verdict.results && this.journal.recordAt<EndRecord>(stage.rows(replica).successAt.get(graph.unitOf(node)));
    return this.judge.changedResult(stage.name, before, verdict);
  }

  /** The last chunk of a new cut takes with it the final products of the old cut that had no successor. */
  private obsoleteFinals({ node, replica }: Instance): readonly string[] {
    const { graph, standing } = this.layout;
    const obsolete = graph.stageOf(node).replicas?.split ? standing.cutOf(node)?.obsolete : undefined;
    if (!obsolete) return [];
    // Chunks mostly end in order, so from the top an unfinished one is met at once.
    for (let other = standing.widthOf(node) - 1; other >= 0; other--) {
      if (other !== replica && !standing.isInstanceCurrent(node, other)) return [];
    }
    return obsolete;
  }

  private writeManifest(start: StartRecord, verdict: Verdict, { node, replica }: Instance): void {
    const { places, graph } = this.layout;
    const manifest = places.taskOf(graph.stageOf(node)).completeness?.manifest;
    if (!manifest) return;
    const { task, kind, unit, attempt, host, job, cpus, memory } = start;
    const isShort =
      Object.values(verdict.floors ?? {}).some(({ found, min }) => found < min) ||
      Object.values(verdict.checks ?? {}).some(({ met }) => !met);
    const about = { instance: instanceName(start), task, kind, unit, status: isShort ? 'warned' : 'complete' };
    const how = { attempt, started: new Date(start.at).toISOString(), host, job, cpus, memory };
    writeWhole(
      places.ownPath(manifest, node, replica),
      `${JSON.stringify({ ...about, ...how, ...verdict }, null, 2)}\n`,
    );
  }
}
