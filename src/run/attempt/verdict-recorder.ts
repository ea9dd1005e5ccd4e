import { isDiskFull, messageOf, UserError } from '../../common/errors.ts';
import { isWithin, writeWhole } from '../../common/files.ts';
import type { TaskOutline } from '../../journal/outline.ts';
import {
  type EndRecord,
  type InstanceKey,
  instanceName,
  type ListRecord,
  type Stamp,
  type Stamps,
  type StartRecord,
  type Verdict,
} from '../../journal/records.ts';
import type { Instance } from '../../plan/graph.ts';
import { versionOf } from '../../plan/versions.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { contentsOf } from '../../products/contents.ts';
import { discardNew, dropFailed, makeDurable, putBack } from '../../products/finals.ts';
import { LIFE } from '../../products/lives.ts';
import type { Mover } from '../../products/moving.ts';
import type { Output } from '../../products/ownership.ts';
import type { Trash } from '../../products/reclaiming.ts';
import { haveSameDigest } from '../../products/stamp.ts';
import type { Judge, Judgement } from './judge.ts';
import {
  type Ended,
  type LeftOutput,
  linksOf,
  linksOutside,
  lookAt,
  sitesOf,
  stampsOf,
  untilVisible,
  writtenAfter,
} from './stamping.ts';

interface Conclusion {
  readonly record: EndRecord;
  /** How a restore differed from the work that it was to repeat. Identities have then changed. */
  readonly difference?: string;
}

const NO_PATHS = new Set<string>();
const OVERWRITTEN = { cause: 'interrupted', message: 'its driver died, and its products were changed since' } as const;

/** Turns a judgement into records and files, in an order that a crash at any point leaves safe to repeat. */
export class VerdictRecorder {
  constructor(
    private readonly workflow: Workflow,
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
    const outputs = instance ? this.workflow.outputs.claimedBy(start, instance) : [];
    let foreign: ReadonlySet<string> = NO_PATHS;
    if (ended) {
      const paths = [...outputs.filter(({ life }) => LIFE[life].isStamped), ...(start.finals ?? [])];
      foreign = await writtenAfter(
        new Set(paths.map(({ path }) => path)),
        ended,
        instance && this.manifestOf(instance),
      );
    }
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

  /** For a failure outside an attempt's own span: before it could start, or after a service was ready. */
  recordFailure({ unitTask, replica, key }: Instance, verdict: Verdict): EndRecord {
    const { identities } = this.workflow;
    const identity = identities.instanceIdentity(unitTask, replica);
    return this.end({ ...key, identity }, { basis: identities.basisOf(unitTask), ...verdict });
  }

  private async recordSuccess(
    start: StartRecord,
    { verdict, lists = [] }: Judgement,
    instance: Instance,
    outputs: readonly Output[],
  ): Promise<Conclusion> {
    const { workflow, mover } = this;
    const { journal, ownership } = mover;
    const { unitTask, replica, stage } = instance;
    const finals = start.finals ?? [];
    const listed = (): ListRecord[] => lists.map((list) => list());
    const manifest = this.manifestOf(instance);
    // The runner has seen the products, but not the files that speak for them.
    const isDue = ({ name, life, checkpointOf }: Output): boolean =>
      Boolean(start.job || start.queued) &&
      LIFE[life].isStamped &&
      checkpointOf === undefined &&
      !verdict.absent?.includes(name) &&
      stage.products.some((product) => product.name === name);
    await untilVisible(outputs.filter(isDue).map(({ path }) => path));
    const made = await lookAt(ownership, outputs, start.checkpointOf);
    // The old version would be deleted for one that nobody can read.
    const unseen = made.find(({ output, contents }) => isDue(output) && LIFE[output.life].isSetAside && !contents);
    if (unseen) throw new UserError(`${unseen.output.path} was made where the task ran, but is not on this host`);
    const links = await linksOf(workflow.guard, made);
    const stamps = { ...stampsOf(made) };
    const difference =
      start.restore && restoreDifference(workflow, this.judge, { instance, verdict, lists: listed(), stamps });
    const whole = start.restore && !difference ? finals.filter(({ aside, spoilt }) => aside && !spoilt) : [];
    const isKept = ({ path }: Output): boolean => whole.some((final) => final.path === path);
    const kept = outputs.some(isKept) ? whole : [];
    await discardNew(kept);
    for (const { output, contents } of made)
      if (LIFE[output.life].isSetAside && contents && !isKept(output)) await makeDurable(output.path, contents);
    if (manifest && !outputs.some((output) => isKept(output) && isWithin(manifest, output.path))) {
      listed();
      writeWhole(manifest, manifestText(start, verdict));
      const holders = outputs.filter(({ path }) => isWithin(manifest, path));
      Object.assign(stamps, stampsOf(await lookAt(ownership, holders, start.checkpointOf)));
    }
    for (const output of outputs.filter(isKept)) stamps[output.name] = ownership.stampFor(output) ?? null;
    const obsolete = stage.replicas?.split ? await this.unchangedObsolete(instance) : [];

    const standsFor = difference
      ? undefined
      : cutoffOf(workflow, start, { instance, verdict, lists: listed(), stamps }, made);
    for (const record of listed()) journal.record(record);
    let { identity } = start;
    if (difference) {
      workflow.inspector.renew(unitTask, 'restore_differs', difference);
      workflow.identities.forget();
      workflow.identities.workAll();
      identity = workflow.identities.instanceIdentity(unitTask, replica);
    }
    const trash = [
      ...finals.flatMap((final) => (final.aside && !kept.includes(final) ? final.aside : [])),
      ...(obsolete.length > 0 && this.completesCut(instance) ? obsolete : []),
    ];
    const record = this.end(
      { ...start, identity },
      {
        ...verdict,
        ...(difference
          ? {}
          : standsFor && !start.restore
            ? { sameAs: versionOf(instance) }
            : versionAfter(workflow, start, instance, stamps, outputs.filter(isKept))),
        standsFor,
        sites: sitesOf(outputs.filter(({ name, site }) => start.sites?.[name] !== site)),
        stamps: outputs.length > 0 ? stamps : undefined,
        links: links.length > 0 ? links : undefined,
        trash: trash.length > 0 ? trash : undefined,
      },
    );
    if (record.replaces) workflow.versions.changed();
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
      const left = sites[name] === site && LIFE[life].isStamped && (await contentsOf(path).catch(() => undefined));
      if (left) stamps[name] = { ...(await this.mover.ownership.stamp(left)), unfinished: true, checkpointOf };
    }
    return stamps;
  }

  private end(start: InstanceKey & { identity: number }, rest: Partial<EndRecord>): EndRecord {
    const { task, kind, unit, replica, identity } = start;
    const record: EndRecord = { t: 'end', task, kind, unit, replica, at: Date.now(), identity, ...rest };
    this.mover.journal.record(record);
    return record;
  }

  /** The final products of an old cut that have no successor. They go with the last chunk of the new one. */
  private async unchangedObsolete({ unitTask }: Instance): Promise<string[]> {
    const cut = this.workflow.identities.cutOf(unitTask);
    const unchanged: string[] = [];
    for (const path of cut?.obsolete ?? []) {
      const now = await contentsOf(path);
      if (now && (cut?.obsoleteKeys?.includes(now.key) ?? true)) unchanged.push(path);
    }
    return unchanged;
  }

  private completesCut({ unitTask, replica }: Instance): boolean {
    const { identities } = this.workflow;
    // Chunks mostly end in order, so from the top an unfinished one is met at once.
    for (let other = identities.widthOf(unitTask) - 1; other >= 0; other--)
      if (other !== replica && !identities.isInstanceCurrent(unitTask, other)) return false;
    return true;
  }

  private manifestOf(instance: Instance): string | undefined {
    const { stage } = instance;
    const { resolver } = this.workflow;
    const manifest = resolver.taskOf(stage).completeness?.manifest;
    return manifest && resolver.ownPath(manifest, instance);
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

// How what a restore made compares with the success that it repeats.

interface Restore {
  readonly instance: Instance;
  readonly verdict: Verdict;
  readonly lists: readonly ListRecord[];
  readonly stamps: Stamps;
}

/** Why it counts as a rerun, so that all that stands on it must run again. */
function restoreDifference(
  workflow: Workflow,
  judge: Judge,
  { instance, verdict, lists, stamps }: Restore,
): string | undefined {
  const { graph } = workflow;
  const { stage, unit } = instance;
  const other = lists.find(
    (list) =>
      stage.lists.some((kind) => kind.name === list.kind && graph.hasList(kind, unit)) &&
      !workflow.lists.isRecorded(list),
  );
  if (other) return `it listed other ${other.kind} units`;
  const unmade = stage.products.find(({ name }) => instance.lacks(name) !== (verdict.absent?.includes(name) ?? false));
  if (unmade) return `it made ${unmade.name} only one of the two times`;
  // Its readers would get the old final product beside new ones that do not go with it.
  const changed = changedProducts(workflow, instance, stamps);
  const final = changed.find(({ life }) => LIFE[life].isResult);
  const beside = changed.find(({ life }) => !LIFE[life].isResult);
  if (final && beside)
    return `${beside.name} and ${final.name} may differ; "reproducible: true" on the task says that they do not`;
  return judge.changedResult(stage.name, verdict.results && lastSuccessOf(workflow, instance), verdict);
}

/** Under `early_cutoff`, the identity that its dependents go on standing on, if it has made the same as its last success. */
function cutoffOf(
  workflow: Workflow,
  start: StartRecord,
  { instance, verdict, lists, stamps }: Restore,
  made: readonly LeftOutput[],
): number | undefined {
  const { stage } = instance;
  if (start.restore) return instance.cell('standsFor') || undefined;
  const before = stage.earlyCutoff && instance.cell('identity') !== 0 ? lastSuccessOf(workflow, instance) : undefined;
  // A link's digest is of where it leads, and says nothing of what is there.
  if (!before || before.skipped || made.some(linksOutside)) return undefined;
  const isSame = ({ name }: { name: string }): boolean =>
    verdict.absent?.includes(name) ? instance.lacks(name) : haveSameDigest(before.stamps?.[name], stamps[name]);
  const resultsOf = ({ results, resultTexts }: Verdict): string => JSON.stringify([results, resultTexts]);
  // An edit that moves a product changes what its dependents are told.
  const sites = workflow.history.recordAt<StartRecord>(instance.cell('successStartAt'))?.sites ?? before.sites;
  const isAllSame =
    stage.products.every(isSame) &&
    Object.keys(before.stamps ?? {}).length === Object.keys(stamps).length &&
    JSON.stringify(sites) === JSON.stringify(start.sites) &&
    resultsOf(before) === resultsOf(verdict) &&
    lists.every((list) => workflow.lists.isRecorded(list));
  return isAllSame ? instance.cell('standsFor') || instance.recordedIdentity : undefined;
}

/** Work that is made again after an edit was undone is like a restore to the finished readers that stand on it. */
function versionAfter(
  workflow: Workflow,
  start: StartRecord,
  instance: Instance,
  stamps: Stamps,
  /** The final products whose earlier files stay. */
  kept: readonly Output[],
): Pick<EndRecord, 'sameAs' | 'replaces'> {
  const { graph, identities, resolver } = workflow;
  const { unitTask, stage } = instance;
  const version = versionOf(instance);
  if (version === 0) return {};
  if (start.restore) {
    const differs = changedProducts(workflow, instance, stamps).some(
      ({ name }) => !kept.some((one) => one.name === name),
    );
    return differs ? { replaces: version } : { sameAs: version };
  }
  if (resolver.taskOf(stage).reproducible) return {};
  const reader = graph.findDependent(
    unitTask,
    (other, { reads, orderOnly }) => reads.length > 0 && !orderOnly && identities.isCurrent(other),
  );
  return reader === undefined ? {} : { replaces: version };
}

/** Those that are read, and not proven to be what the last success made. */
function changedProducts(workflow: Workflow, instance: Instance, stamps: Stamps): TaskOutline['products'] {
  const { stage } = instance;
  if (workflow.resolver.taskOf(stage).reproducible) return [];
  const before = lastSuccessOf(workflow, instance)?.stamps;
  return stage.products.filter(({ name, life, readers }, at) => {
    if (readers.length === 0 || !LIFE[life].isStamped || (instance.lacks(name) && !stamps[name])) return false;
    // Format 1 has no stamps, and its final products got theirs at first sight.
    const seen = !before && LIFE[life].isResult && workflow.ownership.stampFor(workflow.outputs.product(instance, at));
    return !haveSameDigest(seen || before?.[name], stamps[name]);
  });
}

function lastSuccessOf({ history }: Workflow, instance: Instance): EndRecord | undefined {
  return history.recordAt(instance.cell('successAt'));
}
