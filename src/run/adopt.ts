import { basename } from 'node:path';
import { execa } from 'execa';
import { forEachConcurrently } from '../common/collections.ts';
import { messageOf, UserError } from '../common/errors.ts';
import { hasEntry, statIfPresent, withPrivateFile } from '../common/files.ts';
import { Flag } from '../journal/ledger.ts';
import type { Basis, EndRecord, JournalRecord, LinkInto, StartRecord, Verdict } from '../journal/records.ts';
import { faultsOf } from '../journal/shortfalls.ts';
import { globOf, matchesOf } from '../plan/globs.ts';
import type { Instance, UnitTask } from '../plan/graph.ts';
import type { Resolver } from '../plan/resolver.ts';
import type { Link } from '../plan/stages.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { LogRange } from '../probes/log-lines.ts';
import { LIFE } from '../products/lives.ts';
import { type Amender, type AmendOptions, amend, countByTask } from './amend.ts';
import { checksOf, floorCounts, unmadeOptionals } from './attempt/checks.ts';
import { Judge, type Judgement } from './attempt/judge.ts';
import { type LeftOutput, linksOf, lookAt, sitesOf, stampsOf } from './attempt/stamping.ts';
import { rememberedRun } from './folders.ts';
import { renderShellLines } from './launch/quoting.ts';
import { touchedQuestion, uncheckedQuestion } from './questions.ts';

interface Adoption {
  readonly adopted: Instance[];
  /** Those that have left something on disk, and why it is not enough. */
  readonly refused: { readonly name: string; readonly why: string }[];
  /** Products of work that spflow never ran, which no floor, check or result has shown to be whole. */
  readonly unchecked: string[];
  /** Products that others read, and that are too large for a digest to show that only their time has changed. */
  readonly touched: string[];
}

/** Takes over work that was made elsewhere. Gives the number of instances adopted, by task. */
export async function adopt(
  selectors: readonly string[],
  options: AmendOptions,
  amender: Amender,
): Promise<{ adopted: Record<string, number>; refused: Adoption['refused']; toRun: number }> {
  const named = withFirstRecipe(options);
  const { result, workflow, toRun } = await amend(selectors, named, amender, async (planned, isChosen) => {
    if (!planned.recipe.settings.usesUnitDirs)
      throw new UserError('Only a campaign has products to adopt. Name one with -f.');
    const adoption = await adoptProducts(planned, isChosen);
    await amender.ask([...uncheckedQuestion(adoption.unchecked), ...touchedQuestion(adoption.touched)]);
    return adoption;
  });
  const unitTasks = result.adopted.map(({ unitTask }) => unitTask);
  return { adopted: countByTask(workflow, unitTasks), refused: result.refused, toRun };
}

/** Adopting comes before the first run, so there may be no last recipe to go by. It then takes the one that `run` would. */
function withFirstRecipe(options: AmendOptions): AmendOptions {
  const isKnown = options.file ?? options.stateDir ?? rememberedRun(process.cwd());
  return !isKnown && hasEntry('sflow.yaml') ? { ...options, file: ['sflow.yaml'] } : options;
}

/** Records as finished each instance whose products were made or changed elsewhere, are there and pass their floors. */
async function adoptProducts(workflow: Workflow, isChosen: (unitTask: UnitTask) => boolean): Promise<Adoption> {
  const { graph, identities, lists } = workflow;
  const judge = new Judge(workflow);
  const adoption: Adoption = { adopted: [], refused: [], unchecked: [], touched: [] };
  identities.forget();
  for (const stage of graph.stages.filter(
    ({ products, floors, lists }) => products.length + floors.length + lists.length > 0,
  )) {
    await forEachConcurrently(graph.unitTasksOf(stage).filter(isChosen), async (unitTask) => {
      for (const instance of graph.instancesOf(unitTask, identities)) {
        try {
          if (await adoptOne(workflow, judge, instance, adoption)) adoption.adopted.push(instance);
        } catch (error) {
          if (!(error instanceof UserError)) throw error;
          adoption.refused.push({ name: instance.name, why: messageOf(error).replace(/\n.*/s, '') });
        }
      }
    });
    for (const kind of stage.lists) await lists.observeUnder(kind, graph.whole, 0);
    identities.forget();
  }
  return adoption;
}

async function adoptOne(
  workflow: Workflow,
  judge: Judge,
  instance: Instance,
  { unchecked, touched }: Adoption,
): Promise<boolean> {
  const { graph, identities, outputs, ownership, history, resolver } = workflow;
  const { unitTask, replica, stage } = instance;
  const isKnown = instance.has(Flag.known);
  const isCurrent = identities.isInstanceCurrent(unitTask, replica);
  const paths = outputs.toClear(instance);
  if (isKnown) {
    if (graph.state.open.has(instance.name)) return false;
    const findings = await Promise.all(paths.map((output) => ownership.examine(output)));
    const foreign = paths.filter((_, at) => findings[at]?.is === 'foreign');
    for (const output of isCurrent && !instance.has(Flag.cleared) ? outputs.products(instance) : [])
      if (!LIFE[output.life].isStamped && (await ownership.isNewerThanState(output))) foreign.push(output);
    const isSameWork = isCurrent || wasOnlyLost(workflow, instance);
    if (foreign.length === 0 && (isCurrent || !isSameWork || findings.some(({ is }) => is === 'spoilt'))) return false;
    const isUnchanged = findings.every((finding) => finding.is !== 'foreign' || finding.mayBeSame);
    if (isCurrent && isUnchanged && !instance.has(Flag.cleared)) {
      const [stamps, sites] = [stampsOf(await lookAt(ownership, foreign)), sitesOf(foreign) ?? {}];
      history.record({ t: 'stamp', ...instance.key, stamps, sites, adopted: true });
      for (const { name, path } of foreign)
        if (stage.products.find((product) => product.name === name)?.readers.length) touched.push(path);
      return true;
    }
    const old = findings.findIndex(({ is }) => is === 'spoilt' || (is === 'intact' && !isSameWork));
    if (old >= 0) throw new UserError(`${paths[old]?.path} is left from an earlier attempt`);
  }
  const found = await examine(workflow, judge, instance, isCurrent);
  if (!found) return false;
  if (stage.unitInputs) await workflow.inputs.read(unitTask);
  if (isCurrent) workflow.inspector.renew(unitTask, 'adopted');
  for (const record of recordsOf(workflow, instance, found)) history.record(record);
  const { completeness, result } = resolver.taskOf(stage);
  if (!isKnown && !completeness && !result)
    for (const { output, contents } of found.made) if (contents) unchecked.push(output.path);
  return true;
}

/** It is to be redone only because a final product had gone, which the user may have put back. */
function wasOnlyLost({ identities, history }: Workflow, instance: Instance): boolean {
  const { unitTask, unit, stage } = instance;
  const was = history.recordAt<StartRecord | EndRecord>(
    instance.cell('successStartAt') || instance.cell('successAt'),
  )?.basis;
  const now = identities.basisOf(unitTask);
  const apartFromGeneration = (basis: Basis): string => JSON.stringify({ ...basis, generation: undefined });
  const isLost = stage.ledger.generations.get(unit)?.cause === 'final_gone' && was?.generation !== now.generation;
  return isLost && was !== undefined && apartFromGeneration(was) === apartFromGeneration(now);
}

interface Found extends Judgement {
  /** The names of products that have been cleaned away. */
  readonly lost: readonly string[];
  readonly made: readonly LeftOutput[];
  readonly links: readonly LinkInto[];
}

/** Nothing when no product of it is there. Throws when what is there cannot be taken over. */
async function examine(
  workflow: Workflow,
  judge: Judge,
  instance: Instance,
  wasFinished: boolean,
): Promise<Found | undefined> {
  const { resolver, requirements, ownership, outputs, guard, identities, settings } = workflow;
  const { stage } = instance;
  const { products } = stage;
  if (identities.skips(instance.unitTask)) return undefined;
  const { paths } = checksOf(workflow, instance);
  // Without products or floors, its first list has to speak for it.
  const present = await Promise.all(
    paths.slice(0, products.length || (stage.floors.length > 0 ? 0 : 1)).map((path) => statIfPresent(path)),
  );
  if (present.length > 0 && !present.some(Boolean)) return undefined;
  const unmade = unmadeOptionals(resolver.taskOf(stage), (at) => !present[at]);
  const absent = products.filter(({ name }, at) => !present[at] && !unmade?.includes(name));
  const lacking =
    wasFinished || products.some(({ life }) => LIFE[life].isResult)
      ? absent.find(({ life }) => LIFE[life].isResult)
      : absent.find(({ life, checkpoint }) => !LIFE[life].isOnHost && !checkpoint);
  if (lacking) throw new UserError(`product ${lacking.name} is not there`);

  let floors: Verdict['floors'];
  const { completeness } = resolver.taskOf(stage);
  if (completeness) {
    const globs = settings.floorsOf(instance).map((floor) => ({ floor, glob: globOf(resolver, floor.glob, instance) }));
    const countable = globs.filter(({ glob }) => glob.product === undefined || present[glob.product]);
    const names = await Promise.all(
      countable.map(async ({ glob }) => (await matchesOf(glob)).map((path) => basename(path))),
    );
    if (products.length === 0 && names.flat().length === 0) return undefined;
    floors = floorCounts(
      { ...completeness, floors: countable.map(({ floor }) => floor) },
      names.map(({ length }) => length),
      names,
    );
    const shortfall = faultsOf({ floors }).join('; ');
    if (shortfall) throw new UserError(shortfall);
  }
  if (stage.replicas?.split) throw new UserError('nothing says which range each chunk covers');
  const yielded = await withAdoptionLog(resolver, instance, (log) => judge.yieldOf(instance, log));
  const checked = requirements.check(instance, yielded.verdict);
  const unmet = faultsOf(checked).join('; ');
  if (unmet) throw new UserError(unmet);
  const made = await lookAt(ownership, outputs.toClear(instance));
  return {
    ...yielded,
    verdict: { ...yielded.verdict, floors, ...checked, absent: unmade },
    lost: absent.filter(({ checkpoint }) => !checkpoint).map(({ name }) => name),
    made,
    links: await linksOf(guard, made),
  };
}

function recordsOf(
  { graph, identities }: Workflow,
  { unitTask, replica, stage, key }: Instance,
  { verdict, lists = [], lost, made, links }: Found,
): JournalRecord[] {
  const identity = identities.work(unitTask);
  const isTentative = identities.isTentative(unitTask);
  if (!stage.of.parent && (isTentative || stage.allowFailed)) throw new UserError('nothing says which units it covers');
  const isUnfinished = (dependency: UnitTask, { orderOnly }: Link): boolean =>
    !orderOnly && !identities.isCurrent(dependency);
  const hasKnownUpstream = !isTentative && !(stage.of.parent && graph.someDependency(unitTask, isUnfinished));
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
    ...(hasKnownUpstream ? [] : [alias]),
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
    ...lost.map((product) => ({ t: 'lost', ...key, at, product, detail: 'it was not there when adopted' }) as const),
  ];
}

/** Gives `read` the log that speaks for work made elsewhere: what the task's `on_adopt` prints, or else its own. */
async function withAdoptionLog<T>(
  resolver: Resolver,
  instance: Instance,
  read: (log: LogRange) => Promise<T>,
): Promise<T> {
  const { stage } = instance;
  const { onAdopt } = resolver.taskOf(stage);
  if (onAdopt.length === 0) return read({ path: resolver.logOf(instance), from: 0, prefixed: false });
  const scope = resolver.scopeOf(instance);
  const script = renderShellLines(onAdopt, scope).join('\n');
  const { failed, all, shortMessage } = await execa('bash', ['-euo', 'pipefail', '-c', script], {
    cwd: resolver.dirOf(instance),
    stdin: 'ignore',
    all: true,
    reject: false,
  });
  if (failed) throw new UserError(`on_adopt failed: ${all?.split('\n').at(-1) || shortMessage}`);
  return withPrivateFile('adopt', 'on_adopt.log', `${all}\n`, (path) => read({ path, from: 0, prefixed: false }));
}
