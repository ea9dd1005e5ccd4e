import { isoTime, oneLine } from '../common/wording.ts';
import { Flag } from '../journal/ledger.ts';
import type { EndRecord, FloorCount, JournalRecord, Reason, Verdict } from '../journal/records.ts';
import type { Instance, UnitTask } from '../plan/graph.ts';
import type { InstanceState, Overview } from '../plan/overview.ts';
import { type Change, originOf, type RunReason, reasonFor } from '../plan/reasons.ts';
import { LIFE } from '../products/lives.ts';
import { type Past, type PastAttempt, pastOf, whyItRan } from './attempts.ts';
import { type Blocked, blockedBy } from './blocked.ts';
import { SEVERITY } from './counts.ts';
import { type FailureFields, failureOf, lastLines } from './failures.ts';
import {
  type InstanceFields,
  instanceStateOf,
  instancesIn,
  named,
  shownStateOf,
  type View,
  verdictOf,
} from './view.ts';
import { type WaiverRow, waiveCommandFor, waiverRowOf } from './waivers.ts';

export interface Explanation extends InstanceFields {
  /** `not_needed`: it has no success that stands, and nothing that is to run asks for one. `unlisted`: its unit is ignored or was dropped. */
  readonly state: InstanceState | 'skipped' | 'not_needed' | 'unlisted';
  readonly warned: boolean;
  /** Why it is skipped. */
  readonly skipped?: string;
  readonly will_run?: RunReason;
  /** Where a change upstream began. */
  readonly origin?: { readonly instance: string; readonly changes: readonly Change[] };
  readonly ran?: RunReason;
  readonly waits_for: readonly { readonly instance: string; readonly state: InstanceState }[];
  readonly blocked_by: readonly (FailureFields & { readonly instance: string })[];
  readonly failure?: FailureFields & { readonly last_lines?: readonly string[] };
  readonly blocks?: Blocked;
  readonly floors?: Readonly<Record<string, FloorCount>>;
  readonly checks?: Verdict['checks'];
  readonly reasons?: readonly Reason[];
  readonly results?: Readonly<Record<string, unknown>>;
  readonly waiver?: WaiverRow;
  /** The command that would let its failure stand. */
  readonly waive_with?: string;
  readonly adopted?: string;
  readonly accepted?: string;
  readonly products: readonly ProductStatus[];
  readonly attempts: readonly AttemptSummary[];
}

export interface ProductStatus {
  readonly name: string;
  readonly life: string;
  readonly state: 'in_place' | 'not_made' | 'reclaimed' | 'lost' | 'unfinished';
  readonly bytes?: number;
  readonly at?: string;
  readonly detail?: string;
  /** The readers that keep a temporary product on disk. */
  readonly held_by: Explanation['waits_for'];
}

export interface AttemptSummary {
  readonly started: string;
  readonly outcome: 'succeeded' | 'restored' | 'adopted' | 'waived' | 'skipped' | 'open' | FailureFields['cause'];
  readonly message?: string;
  readonly exit_code?: number;
  readonly seconds?: number;
  readonly peak_memory?: number;
  readonly host?: string;
  readonly job?: string;
  readonly log?: string;
}

const RECLAIMS = {
  read: 'all its readers had succeeded',
  room: 'to make room under the disk budget',
  recut: 'its split was cut again',
  clean: 'by "spflow clean"',
  skipped: 'it was to be skipped',
} as const;

/** Of too many, those in the worst states, in their order. */
export function worstInstances({ overview }: View, instances: readonly Instance[], most: number): Instance[] {
  const ranked = instances.map((instance, at) => ({
    instance,
    at,
    severity: SEVERITY[shownStateOf(overview, instance)],
  }));
  const kept = ranked.sort((a, b) => b.severity - a.severity).slice(0, most);
  return kept.sort((a, b) => a.at - b.at).map(({ instance }) => instance);
}

export async function explain(view: View, instances: readonly Instance[]): Promise<Explanation[]> {
  const unitTasks = instances.map(({ unitTask }) => unitTask);
  const pasts = pastOf(view.history, view.overview.graph, unitTasks);
  const explanations: Explanation[] = [];
  for (const instance of instances) explanations.push(await explainOne(view, instance, pasts.get(instance.unitTask)!));
  return explanations;
}

async function explainOne(view: View, instance: Instance, past: Past): Promise<Explanation> {
  const { overview, history } = view;
  const { graph, demand } = overview;
  const { unitTask, replica } = instance;
  const name = named(instance);
  const state = stateOf(overview, instance);
  const attempts = past.attempts.get(name.instance) ?? [];
  const isWaiting = state === 'pending' || state === 'blocked';
  const isFailed = state === 'failed';
  const verdict =
    state === 'running' || isWaiting ? undefined : verdictOf(view, instance, isFailed ? 'endAt' : 'successAt');
  const origin =
    isWaiting && !demand.identities.isCurrent(unitTask) ? originOf({ demand, history }, instance) : undefined;
  // After an edit that was undone, the success that stands is not the last attempt.
  const explained =
    state === 'done' ? attempts.slice(0, attempts.findLastIndex(({ end }) => end && !end.failure) + 1) : attempts;
  return {
    ...name,
    state,
    warned: state === 'done' && overview.isWarned(unitTask, replica),
    skipped: state === 'skipped' ? whySkipped(instance, verdict) : undefined,
    will_run: isWaiting ? reasonFor({ demand, history }, instance) : undefined,
    origin: origin && { instance: graph.nameOf(origin.unitTask), changes: origin.changes },
    ran:
      !isWaiting && explained.length > 0 && !verdict?.adopted && state !== 'skipped'
        ? whyItRan(view, instance, past, explained)
        : undefined,
    waits_for: state === 'pending' ? waitsOf(overview, instance) : [],
    blocked_by: state === 'blocked' ? blockersOf(view, unitTask) : [],
    failure: isFailed
      ? { ...failureOf(view, instance, verdict), last_lines: await lastLines(view, instance, 10) }
      : undefined,
    blocks: isFailed ? blockedBy(overview, unitTask) : undefined,
    floors: verdict?.floors,
    checks: verdict?.checks,
    reasons: verdict?.reasons?.map((reason) => ({ ...reason, text: oneLine(reason.text) })),
    results: verdict?.results && { ...verdict.results, ...verdict.resultTexts },
    waiver: waiverRowOf(view, instance),
    waive_with: isFailed ? waiveCommandFor(view, instance, verdict) : undefined,
    adopted: instance.has(Flag.adopted) && verdict?.adopted ? isoTime(verdict.at) : undefined,
    accepted: state === 'done' ? acceptanceOf(overview, unitTask, past, verdict?.at) : undefined,
    products: productsOf(view, instance),
    attempts: attempts.map(summaryOf),
  };
}

function stateOf(overview: Overview, instance: Instance): Explanation['state'] {
  const { unitTask, replica, stage, unit } = instance;
  const { graph, demand } = overview;
  const isCurrent = demand.identities.isInstanceCurrent(unitTask, replica);
  if (!isCurrent && !graph.isActive(stage.of, unit)) return 'unlisted';
  const state = instanceStateOf(overview, instance);
  if (state !== 'done') return state;
  // The finished chunks of a split that is to be cut again will not be kept.
  if (demand.isOutstanding(unitTask) && demand.needsCut(unitTask) && !demand.isOnlyTentative(unitTask))
    return 'pending';
  if (!isCurrent) return 'not_needed';
  return overview.isSkipped(unitTask) ? 'skipped' : 'done';
}

function whySkipped({ stage }: Instance, verdict: EndRecord | undefined): string {
  return verdict?.skipped === 'when' ? `its "when" is false: ${stage.when?.source}` : 'its split has nothing to divide';
}

/** The worst state of its replicas. */
function worstStateOf(overview: Overview, unitTask: UnitTask): { instance: string; state: InstanceState } {
  const state = overview.statesOf(unitTask).reduce((a, b) => (SEVERITY[b] > SEVERITY[a] ? b : a));
  return { instance: overview.graph.nameOf(unitTask), state };
}

function waitsOf(overview: Overview, { unitTask, replica, stage }: Instance): Explanation['waits_for'] {
  const { graph } = overview;
  const waits: { instance: string; state: InstanceState }[] = [];
  graph.forEachDependency(unitTask, (dependency) => {
    const worst = worstStateOf(overview, dependency);
    if (worst.state === 'pending' || worst.state === 'running') waits.push(worst);
  });
  const before = stage.replicas?.sequential ? overview.statesOf(unitTask)[replica - 1] : undefined;
  if (before && before !== 'done') waits.push({ instance: graph.nameOf(unitTask, replica - 1), state: before });
  return waits.sort((a, b) => SEVERITY[b.state] - SEVERITY[a.state]);
}

/** Every failed instance upstream, since all of them must be mended. */
function blockersOf(view: View, blocked: UnitTask): Explanation['blocked_by'] {
  const { overview } = view;
  const upstream = new Set([blocked]);
  for (const unitTask of upstream) {
    overview.graph.forEachDependency(unitTask, (dependency, { from }) => {
      if (!from.allowFailed && overview.causeOf(dependency) !== undefined) upstream.add(dependency);
    });
  }
  return instancesIn(overview, 'failed', [...upstream]).map((one) => ({ instance: one.name, ...failureOf(view, one) }));
}

/** When the edit was accepted by which the unit task counts as current. An adoption writes an alias too, at its own time. */
function acceptanceOf(
  { demand: { identities } }: Overview,
  unitTask: UnitTask,
  { aliases }: Past,
  succeededAt = 0,
): string | undefined {
  const alias = aliases.at(-1);
  const isInUse =
    alias && alias.to === identities.identityOf(unitTask) && alias.to !== identities.plainIdentityOf(unitTask);
  return isInUse && alias.at > succeededAt && !identities.isTiedByLineage(unitTask) ? isoTime(alias.at) : undefined;
}

function productsOf({ overview, history }: View, instance: Instance): ProductStatus[] {
  const { graph, demand } = overview;
  const { unitTask, replica, stage, unit, rows } = instance;
  if (!instance.has(Flag.known)) return [];
  return stage.products.map(({ name, life }, product) => {
    const known = { name, life, bytes: instance.bytes(name), held_by: [] };
    if (instance.lacks(name) && !instance.has(Flag.cleared)) return { ...known, state: 'not_made' };
    const goneAt = rows.gone(name).get(unit);
    const record = history.recordAt<JournalRecord>(goneAt);
    if (record?.t === 'reclaim')
      return { ...known, state: 'reclaimed', at: isoTime(record.at), detail: RECLAIMS[record.why] };
    if (record?.t === 'lost') return { ...known, state: 'lost', at: isoTime(record.at), detail: record.detail };
    const isFinalGone =
      LIFE[life].isResult &&
      !demand.identities.isCurrent(unitTask) &&
      stage.ledger.generations.get(unit)?.cause === 'final_gone';
    if (goneAt !== 0 || isFinalGone) return { ...known, state: 'lost' };
    if (instance.cell('successAt') === 0 || !demand.identities.isInPlace(unitTask, replica, product))
      return { ...known, state: 'unfinished' };
    const holders: UnitTask[] = [];
    graph.findDependent(unitTask, (reader, { reads }) => {
      if (LIFE[life].isReclaimed && reads.includes(product) && demand.isOutstanding(reader)) holders.push(reader);
      return false;
    });
    return { ...known, state: 'in_place', held_by: holders.reverse().map((reader) => worstStateOf(overview, reader)) };
  });
}

function summaryOf({ at, start, end }: PastAttempt): AttemptSummary {
  const success = end?.adopted ? 'adopted' : start?.takesOver ? 'waived' : start?.restore ? 'restored' : 'succeeded';
  return {
    started: isoTime(at),
    outcome: end ? (end.failure?.cause ?? (end.skipped ? 'skipped' : success)) : 'open',
    message: end?.failure && oneLine(end.failure.message),
    exit_code: end?.exitCode,
    seconds: end?.seconds,
    peak_memory: end?.peakMemory,
    host: start?.host,
    job: start?.job,
    log: start?.log,
  };
}
