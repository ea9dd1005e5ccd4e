import { basename } from 'node:path';
import { forEachConcurrently, range } from '../common/collections.ts';
import { messageOf, UserError } from '../common/errors.ts';
import { statIfPresent } from '../common/files.ts';
import { Flag } from '../journal/ledger.ts';
import type { JournalRecord, Sites, Verdict } from '../journal/records.ts';
import { faultsOf } from '../journal/shortfalls.ts';
import { globOf, matchesOf } from '../plan/globs.ts';
import type { Node } from '../plan/graph.ts';
import type { Layout } from '../plan/layout.ts';
import { checksOf, floorCounts } from './attempt/checks.ts';
import { type Instance, Judge, type Judgement } from './attempt/judge.ts';
import { withAdoptionLog } from './on-adopt.ts';

export interface Adoption {
  readonly adopted: Instance[];
  /** Those that have left something on disk, and why it is not enough. */
  readonly refused: (Instance & { readonly why: string })[];
}

/** Records as finished each instance that spflow has never started and whose products are there and pass their floors. */
export async function adoptProducts(layout: Layout, isChosen: (node: Node) => boolean): Promise<Adoption> {
  const { graph, standing, lists } = layout;
  const judge = new Judge(layout);
  const adoption: Adoption = { adopted: [], refused: [] };
  standing.forget();
  for (const stage of graph.stages.filter(
    ({ products, floors, lists }) => products.length + floors.length + lists.length > 0,
  )) {
    await forEachConcurrently(graph.nodesOf(stage).filter(isChosen), async (node) => {
      for (const replica of range(standing.widthOf(node))) {
        if (!(await isAdoptable(layout, { node, replica }))) continue;
        try {
          const found = await examine(layout, judge, { node, replica });
          if (!found) continue;
          if (stage.unitInputs) await layout.readInputs(node);
          for (const record of recordsOf(layout, { node, replica }, found)) layout.history.record(record);
          adoption.adopted.push({ node, replica });
        } catch (error) {
          if (!(error instanceof UserError)) throw error;
          adoption.refused.push({ node, replica, why: messageOf(error).split('\n')[0]! });
        }
      }
    });
    for (const kind of stage.lists) await lists.observe(kind);
    standing.forget();
  }
  return adoption;
}

/** What spflow has never started, what the user has moved, and final products that were made or put back by hand. */
async function isAdoptable(
  { graph, standing, places, inspector }: Layout,
  { node, replica }: Instance,
): Promise<boolean> {
  const stage = graph.stageOf(node);
  const unit = graph.unitOf(node);
  if (!stage.rows(replica).has(unit, Flag.known)) return true;
  if (graph.state.open.has(graph.nameOf(node, replica))) return false;
  if (standing.isInstanceCurrent(node, replica))
    return stage.products.some((_, product) => places.isDisplaced(node, replica, product));
  return (
    stage.ledger.generations.get(unit)?.cause === 'final_gone' ||
    (await inspector.foreignFinals(node, replica)).length > 0
  );
}

interface Found extends Judgement {
  /** Products that have been cleaned away beside a final one. */
  readonly absent: readonly number[];
  readonly finalSites: Sites | undefined;
}

/** Nothing when no product of it is there. Throws when what is there cannot be taken over. */
async function examine(
  { graph, places, inspector, requirements }: Layout,
  judge: Judge,
  instance: Instance,
): Promise<Found | undefined> {
  const { node, replica } = instance;
  const stage = graph.stageOf(node);
  const checks = checksOf(places, node, replica);
  const present = await Promise.all(stage.products.map((_, product) => statIfPresent(checks.paths[product]!)));
  const absent = range(present.length).filter((product) => !present[product]);
  if (present.length > 0 && absent.length === present.length) return undefined;
  if (present.length + stage.floors.length === 0 && !(await statIfPresent(checks.paths[0]!))) return undefined;
  const isFinal = (product: number): boolean => stage.products[product]!.life === 'final';
  const lacking = range(present.length).some(isFinal)
    ? absent.find(isFinal)
    : absent.find((product) => stage.products[product]!.life !== 'local');
  if (lacking !== undefined) throw new UserError(`product ${stage.products[lacking]!.name} is not there`);

  let floors: Verdict['floors'];
  const { completeness } = places.taskOf(stage);
  if (completeness) {
    const globs = completeness.floors.map((floor) => ({ floor, glob: globOf(places, floor.glob, node, replica) }));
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
  const checked = requirements.check(node, replica, yielded.verdict);
  const unmet = faultsOf(checked).join('; ');
  if (unmet) throw new UserError(unmet);
  return {
    ...yielded,
    verdict: { ...yielded.verdict, floors, ...checked },
    absent,
    finalSites: await inspector.finalSites(node, replica),
  };
}

function recordsOf(
  { graph, standing, places }: Layout,
  { node, replica }: Instance,
  { verdict, lists = [], absent, finalSites }: Found,
): JournalRecord[] {
  const stage = graph.stageOf(node);
  const identity = standing.work(node);
  let isGrounded = !standing.isTentative(node);
  if (!stage.of.parent && (!isGrounded || stage.allowFailed)) throw new UserError('nothing says which units it covers');
  graph.forEachDependency(node, (dependency, { orderOnly }) => {
    if (stage.of.parent && !orderOnly && !standing.isCurrent(dependency)) isGrounded = false;
  });
  const key = graph.keyOf(node, replica);
  const at = Date.now();
  const alias = {
    t: 'alias',
    ...graph.keyOf(node),
    at,
    from: standing.lineageIdentityOf(node),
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
      identity: standing.instanceIdentity(node, replica),
      basis: standing.basisOf(node),
      adopted: true,
      sites: { ...places.sitesOf(node, replica), ...finalSites },
      ...verdict,
    },
    ...absent.map(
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
