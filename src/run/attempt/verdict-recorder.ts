import { isDiskFull, messageOf, UserError } from '../../common/errors.ts';
import { isWithin, writeWhole } from '../../common/files.ts';
import {
  type EndRecord,
  instanceName,
  type ListRecord,
  type Stamp,
  type Stamps,
  type StartRecord,
  type Verdict,
} from '../../journal/records.ts';
import type { Layout } from '../../plan/layout.ts';
import { contentsOf } from '../../products/contents.ts';
import { discardNew, dropFailed, makeDurable, putBack } from '../../products/finals.ts';
import type { Mover } from '../../products/moving.ts';
import type { Output } from '../../products/ownership.ts';
import type { Trash } from '../../products/reclaiming.ts';
import type { Instance, Judge, Judgement } from './judge.ts';
import { type Ended, linksOf, lookAt, sitesOf, stampsOf, untilVisible, writtenAfter } from './made.ts';
import { differenceOf, versionAfter } from './restores.ts';

export interface Conclusion {
  readonly record: EndRecord;
  /** How a restore differed from the work that it was to repeat. Identities have then changed. */
  readonly difference?: string;
}

const OVERWRITTEN = { cause: 'interrupted', message: 'its driver died, and its products were changed since' } as const;

/** Turns a judgement into records and files, in an order that a crash at any point leaves safe to repeat. */
export class VerdictRecorder {
  constructor(
    private readonly layout: Layout,
    private readonly mover: Mover,
    private readonly judge: Judge,
    private readonly trash: Trash,
  ) {}

  /**
   * `instance` is left out when the recipe no longer has the task, and the verdict is then a failure. `ended` is given
   * for a dead driver's attempt: what was written later is not the attempt's.
   */
  async conclude(start: StartRecord, judgement: Judgement, instance?: Instance, ended?: Ended): Promise<Conclusion> {
    const { journal } = this.mover;
    const outputs = instance ? this.layout.outputs.claimedBy(start, instance.unitTask, instance.replica) : [];
    const manifest = instance && this.manifestOf(instance);
    const paths = [...outputs.filter(({ life }) => life !== 'persistent'), ...(start.finals ?? [])];
    const foreign = ended
      ? await writtenAfter(new Set(paths.map(({ path }) => path)), ended, manifest)
      : new Set<string>();
    let verdict: Verdict & Pick<EndRecord, 'over'> = { ...judgement.verdict, over: ended?.at };
    if (foreign.size > 0 && !verdict.failure) verdict = { ...verdict, failure: OVERWRITTEN };
    if (instance && !verdict.failure) {
      try {
        return await this.recordSuccess(start, { ...judgement, verdict }, instance, outputs);
      } catch (error) {
        if (!journal.state.open.has(instanceName(start)) || !(error instanceof UserError || isDiskFull(error)))
          throw error;
        verdict = {
          ...verdict,
          failure: { cause: isDiskFull(error) ? 'disk_full' : 'incomplete', message: messageOf(error) },
        };
      }
    }
    await putBack(this.mover, start.finals ?? [], (path) => foreign.has(path));
    const stamps = await this.stampLeftovers(
      // What it wrote across an edit belongs to neither version.
      verdict.failure?.cause === 'edited' ? { ...start, checkpointOf: undefined } : start,
      outputs.filter(({ path }) => !foreign.has(path)),
    );
    // Format 1 has no stamp of a final folder, so anything at its path would pass for the last success.
    const replaced = outputs.filter(
      (output) => foreign.has(output.path) && this.mover.ownership.stampFor(output) === undefined,
    );
    const none = replaced.length > 0 ? Object.fromEntries(replaced.map(({ name }) => [name, null])) : undefined;
    return { record: this.end(start, { ...verdict, stamps: none ? { ...none, ...stamps } : stamps }) };
  }

  private async recordSuccess(
    start: StartRecord,
    { verdict, lists = [] }: Judgement,
    instance: Instance,
    outputs: readonly Output[],
  ): Promise<Conclusion> {
    const { layout, mover } = this;
    const { journal, ownership } = mover;
    const { unitTask, replica } = instance;
    const finals = start.finals ?? [];
    const listed = (): ListRecord[] => lists.map((list) => list());
    const manifest = this.manifestOf(instance);
    if (start.job || start.queued) {
      const isDue = ({ life, checkpointOf }: Output): boolean => life !== 'persistent' && checkpointOf === undefined;
      await untilVisible(
        layout.outputs
          .products(unitTask, replica)
          .filter(isDue)
          .map(({ path }) => path),
      );
    }
    const made = await lookAt(ownership, outputs, start.checkpointOf);
    const links = await linksOf(layout.guard, made);
    const stamps = { ...stampsOf(made) };
    const difference =
      start.restore && differenceOf(layout, this.judge, { instance, verdict, lists: listed(), stamps });
    const isKept = ({ path }: Output): boolean =>
      start.restore === true && !difference && finals.some((final) => final.path === path && final.aside);
    const keepsFinals = outputs.some(isKept);
    if (keepsFinals) await discardNew(finals);
    for (const { output, contents } of made)
      if (output.life === 'final' && contents && !isKept(output)) await makeDurable(output.path, contents);
    if (manifest && !outputs.some((output) => isKept(output) && isWithin(manifest, output.path))) {
      listed();
      writeWhole(manifest, manifestText(start, verdict));
      const holders = outputs.filter(({ path }) => isWithin(manifest, path));
      Object.assign(stamps, stampsOf(await lookAt(ownership, holders, start.checkpointOf)));
    }
    for (const output of outputs.filter(isKept)) stamps[output.name] = ownership.stampFor(output) ?? null;
    const obsolete = await this.unchangedObsolete(instance);

    for (const record of listed()) journal.record(record);
    let { identity } = start;
    if (difference) {
      layout.inspector.renew(unitTask, 'restore_differs', difference);
      layout.identities.forget();
      layout.identities.workAll();
      identity = layout.identities.instanceIdentity(unitTask, replica);
    }
    const trash = [
      ...finals.flatMap(({ aside }) => (aside && !keepsFinals ? aside : [])),
      ...(obsolete.length > 0 && this.completesCut(instance) ? obsolete : []),
    ];
    const record = this.end(
      { ...start, identity },
      {
        ...verdict,
        ...(difference ? {} : versionAfter(layout, start, instance, stamps)),
        sites: sitesOf(outputs.filter(({ name, site }) => start.sites?.[name] !== site)),
        stamps: outputs.length > 0 ? stamps : undefined,
        links: links.length > 0 ? links : undefined,
        trash: trash.length > 0 ? trash : undefined,
      },
    );
    if (record.replaces) layout.versions.changed();
    if (trash.length > 0) await journal.sync();
    for (const path of trash) await this.trash.empty(path);
    for (const { path } of finals) await dropFailed(mover, path);
    return { record, difference };
  }

  /** Where the recipe now has another path, what was left at the old one cannot be told from a user's file. */
  private async stampLeftovers(
    { sites, checkpointOf }: StartRecord,
    outputs: readonly Output[],
  ): Promise<Stamps | undefined> {
    if (!sites) return undefined;
    const stamps: Record<string, Stamp | null> = Object.fromEntries(Object.keys(sites).map((name) => [name, null]));
    for (const { name, site, life, path } of outputs) {
      const left = sites[name] === site && life !== 'persistent' && (await contentsOf(path).catch(() => undefined));
      if (left) stamps[name] = { ...(await this.mover.ownership.stamp(left)), unfinished: true, checkpointOf };
    }
    return stamps;
  }

  private end(start: StartRecord, rest: Partial<EndRecord>): EndRecord {
    const { task, kind, unit, replica, identity } = start;
    const record: EndRecord = { t: 'end', task, kind, unit, replica, at: Date.now(), identity, ...rest };
    this.mover.journal.record(record);
    return record;
  }

  /** The final products of an old cut that have no successor. They go with the last chunk of the new one. */
  private async unchangedObsolete({ unitTask }: Instance): Promise<string[]> {
    const { graph, identities } = this.layout;
    const cut = graph.stageOf(unitTask).replicas?.split ? identities.cutOf(unitTask) : undefined;
    const unchanged: string[] = [];
    for (const path of cut?.obsolete ?? []) {
      const now = await contentsOf(path);
      if (now && (cut?.obsoleteKeys?.includes(now.key) ?? true)) unchanged.push(path);
    }
    return unchanged;
  }

  private completesCut({ unitTask, replica }: Instance): boolean {
    const { identities } = this.layout;
    // Chunks mostly end in order, so from the top an unfinished one is met at once.
    for (let other = identities.widthOf(unitTask) - 1; other >= 0; other--)
      if (other !== replica && !identities.isInstanceCurrent(unitTask, other)) return false;
    return true;
  }

  private manifestOf({ unitTask, replica }: Instance): string | undefined {
    const { places, graph } = this.layout;
    const manifest = places.taskOf(graph.stageOf(unitTask)).completeness?.manifest;
    return manifest && places.ownPath(manifest, unitTask, replica);
  }
}

function manifestText(start: StartRecord, verdict: Verdict): string {
  const { task, kind, unit, attempt, host, job, cpus, memory } = start;
  const isShort =
    Object.values(verdict.floors ?? {}).some(({ found, min }) => found < min) ||
    Object.values(verdict.checks ?? {}).some(({ met }) => !met);
  const about = { instance: instanceName(start), task, kind, unit, status: isShort ? 'warned' : 'complete' };
  const how = { attempt, started: new Date(start.at).toISOString(), host, job, cpus, memory };
  return `${JSON.stringify({ ...about, ...how, ...verdict }, null, 2)}\n`;
}
