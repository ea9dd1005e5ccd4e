import { basename } from 'node:path';
import { forEachConcurrently, range } from '../common/collections.ts';
import { messageOf, UserError } from '../common/errors.ts';
import { statIfPresent } from '../common/files.ts';
import { Flag } from '../journal/ledger.ts';
import type { Basis, EndRecord, JournalRecord, LinkInto, StartRecord, Verdict } from '../journal/records.ts';
import { faultsOf } from '../journal/shortfalls.ts';
import { globOf, matchesOf } from '../plan/globs.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Layout } from '../plan/layout.ts';
import { checksOf, floorCounts } from './attempt/checks.ts';
import { type Instance, Judge, type Judgement } from './attempt/judge.ts';
import { linksOf, lookAt, type Made, sitesOf, stampsOf } from './attempt/made.ts';
import { withAdoptionLog } from './on-adopt.ts';

export interface Adoption {
  readonly adopted: Instance[];
  /** Those that have left something on disk, and why it is not enough. */
  readonly refused: (Instance & { readonly why: string })[];
  /** Products of work that spflow never ran, which no floor, check or result has shown to be whole. */
  readonly unchecked: string[];
  /** Products that others read, and that are too large for a digest to show that only their time has changed. */
  readonly touched: string[];
}

/** Records as finished each instance whose products were made or changed elsewhere, are there and pass their floors. */
export async function adoptProducts(layout: Layout, isChosen: (unitTask: UnitTask) => boolean): Promise<Adoption> {
  const { graph, identities, lists } = layout;
  const judge = new Judge(layout);
  const adoption: Adoption = { adopted: [], refused: [], unchecked: [], touched: [] };
  identities.forget();
  for (const stage of graph.stages.filter(
    ({ products, floors, lists }) => products.length + floors.length + lists.length > 0,
  )) {
    await forEachConcurrently(graph.unitTasksOf(stage).filter(isChosen), async (unitTask) => {
      for (const replica of range(identities.widthOf(unitTask))) {
        try {
          if (await adoptOne(layout, judge, { unitTask, replica }, adoption))
            adoption.adopted.push({ unitTask, replica });
        } catch (error) {
          if (!(error instanceof UserError)) throw error;
          adoption.refused.push({ unitTask, replica, why: messageOf(error).split('\n')[0]! });
        }
      }
    });
    for (const kind of stage.lists) await lists.observe(kind);
    identities.forget();
  }
  return adoption;
}

async function adoptOne(
  layout: Layout,
  judge: Judge,
  instance: Instance,
  { unchecked, touched }: Adoption,
): Promise<boolean> {
  const { graph, identities, outputs, ownership, history, places } = layout;
  const { unitTask, replica } = instance;
  const stage = graph.stageOf(unitTask);
  const [rows, unit] = [stage.rows(replica), graph.unitOf(unitTask)];
  const isKnown = rows.has(unit, Flag.known);
  const isCurrent = identities.isInstanceCurrent(unitTask, replica);
  const paths = outputs.toClear(unitTask, replica);
  if (isKnown) {
    if (graph.state.open.has(graph.nameOf(unitTask, replica))) return false;
    const findings = await Promise.all(paths.map((output) => ownership.examine(output)));
    const foreign = paths.filter((_, at) => findings[at]?.is === 'foreign');
    const isSameWork = isCurrent || wasOnlyLost(layout, instance);
    if (foreign.length === 0 && (isCurrent || !isSameWork || findings.some(({ is }) => is === 'spoilt'))) return false;
    const isUnchanged = findings.every((finding) => finding.is !== 'foreign' || finding.mayBeSame);
    if (isCurrent && isUnchanged && !rows.has(unit, Flag.cleared)) {
      const [stamps, sites] = [stampsOf(await lookAt(ownership, foreign)), sitesOf(foreign) ?? {}];
      history.record({ t: 'stamp', ...graph.keyOf(unitTask, replica), stamps, sites, adopted: true });
      for (const { name, path } of foreign)
        if (stage.products.find((product) => product.name === name)?.readers.length) touched.push(path);
      return true;
    }
    const old = findings.findIndex(({ is }) => is === 'spoilt' || (is === 'intact' && !isSameWork));
    if (old >= 0) throw new UserError(`${paths[old]?.path} is left from an earlier attempt`);
  }
  const found = await examine(layout, judge, instance, isCurrent);
  if (!found) return false;
  if (stage.unitInputs) await layout.readInputs(unitTask);
  if (isCurrent) layout.inspector.renew(unitTask, 'adopted');
  for (const record of recordsOf(layout, instance, found)) history.record(record);
  const { completeness, result } = places.taskOf(stage);
  if (!isKnown && !completeness && !result)
    for (const { output, contents } of found.made) if (contents) unchecked.push(output.path);
  return true;
}

/** It is to be redone only because a final product had gone, which the user may have put back. */
function wasOnlyLost({ graph, identities, history }: Layout, { unitTask, replica }: Instance): boolean {
  const { ledger, rows } = graph.stageOf(unitTask);
  const unit = graph.unitOf(unitTask);
  const { successStartAt, successAt } = rows(replica);
  const was = history.recordAt<StartRecord | EndRecord>(successStartAt.get(unit) || successAt.get(unit))?.basis;
  const now = identities.basisOf(unitTask);
  const apartFromGeneration = (basis: Basis): string => JSON.stringify({ ...basis, generation: undefined });
  const isLost = ledger.generations.get(unit)?.cause === 'final_gone' && was?.generation !== now.generation;
  return isLost && was !== undefined && apartFromGeneration(was) === apartFromGeneration(now);
}

interface Found extends Judgement {
  /** Products that have been cleaned away. */
  readonly absent: readonly number[];
  readonly made: readonly Made[];
  readonly links: readonly LinkInto[];
}

/** Nothing when no product of it is there. Throws when what is there cannot be taken over. */
async function examine(
  { graph, places, requirements, ownership, outputs, guard }: Layout,
  judge: Judge,
  instance: Instance,
  wasFinished: boolean,
): Promise<Found | undefined> {
  const { unitTask, replica } = instance;
  const stage = graph.stageOf(unitTask);
  const checks = checksOf(places, unitTask, replica);
  const present = await Promise.all(stage.products.map((_, product) => statIfPresent(checks.paths[product]!)));
  const absent = range(present.length).filter((product) => !present[product]);
  if (present.length > 0 && absent.length === present.length) return undefined;
  if (present.length + stage.floors.length === 0 && !(await statIfPresent(checks.paths[0]!))) return undefined;
  const isFinal = (product: number): boolean => stage.products[product]!.life === 'final';
  const lacking =
    wasFinished || range(present.length).some(isFinal)
      ? absent.find(isFinal)
      : absent.find((product) => stage.products[product]!.life !== 'local' && !stage.products[product]?.checkpoint);
  if (lacking !== undefined) throw new UserError(`product ${stage.products[lacking]!.name} is not there`);

  let floors: Verdict['floors'];
  const { completeness } = places.taskOf(stage);
  if (completeness) {
    const globs = completeness.floors.map((floor) => ({ floor, glob: globOf(places, floor.glob, unitTask, replica) }));
    const countable = globs.filter(({ glob }) => glob.product === undefined || !absent.includes(glob.product));
    const names = await Promise.all(
      countable.map(async ({ glob }) => (await matchesOf(glob)).map((path) => basename(path))),
    );
    if (present.length === 0 && names.flat().length === 0) return undefined;
    floors = floorCounts(
      { ...completeness, floors: countable.map(({ floor }) => floor) },
      names.map(({ length }) => length),
      names,
    );
    const shortfall = faultsOf({ floors }).join('; ');
    if (shortfall) throw new UserError(shortfall);
  }
  if (stage.replicas?.split) throw new UserError('nothing says which range each chunk covers');
  const yielded = await withAdoptionLog(places, instance, (log) => judge.yieldOf(instance, log));
  const checked = requirements.check(unitTask, replica, yielded.verdict);
  const unmet = faultsOf(checked).join('; ');
  if (unmet) throw new UserError(unmet);
  const made = await lookAt(ownership, outputs.toClear(unitTask, replica));
  return {
    ...yielded,
    verdict: { ...yielded.verdict, floors, ...checked },
    absent,
    made,
    links: await linksOf(guard, made),
  };
}

function recordsOf(
  { graph, identities }: Layout,
  { unitTask, replica }: Instance,
  { verdict, lists = [], absent, made, links }: Found,
): JournalRecord[] {
  const stage = graph.stageOf(unitTask);
  const identity = identities.work(unitTask);
  let isGrounded = !identities.isTentative(unitTask);
  if (!stage.of.parent && (!isGrounded || stage.allowFailed)) throw new UserError('nothing says which units it covers');
  graph.forEachDependency(unitTask, (dependency, { orderOnly }) => {
    if (stage.of.parent && !orderOnly && !identities.isCurrent(dependency)) isGrounded = false;
  });
  const key = graph.keyOf(unitTask, replica);
  const at = Date.now();
  const alias = {
    t: 'alias',
    ...graph.keyOf(unitTask),
    at,
    from: identities.lineageIdentityOf(unitTask),
    to: identity,
    byLineage: true,
  } as const;
  return [
    ...lists.map((list) => list()),
    ...(isGrounded ? [] : [alias]),
    {
      t: 'end',
      ...key,
      at,
      identity: identities.instanceIdentity(unitTask, replica),
      basis: identities.basisOf(unitTask),
      adopted: true,
      sites: sitesOf(made.map(({ output }) => output)),
      stamps: stampsOf(made),
      links: links.length > 0 ? links : undefined,
      ...verdict,
    },
    ...absent
      .filter((product) => !stage.products[product]?.checkpoint)
      .map(
        (product) =>
          ({
            t: 'lost',
            ...key,
            at,
            product: stage.products[product]!.name,
            detail: 'it was not there when adopted',
          }) as const,
      ),
  ];
}
