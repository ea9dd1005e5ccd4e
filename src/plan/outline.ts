import { getOrCreate } from '../common/collections.ts';
import { digestOf } from '../common/digest.ts';
import { type Reference, toText } from '../expression/index.ts';
import type { Ledger } from '../journal/ledger.ts';
import { type Facts, type Outline, type ReplicasOutline, type TaskOutline, WHOLE } from '../journal/outline.ts';
import type { State } from '../journal/state.ts';
import { LIFE } from '../products/lives.ts';
import { ancestorsOf } from '../recipe/graph.ts';
import { KindGraph } from '../recipe/kind-graph.ts';
import type { Scopes } from '../recipe/scopes.ts';
import type { Recipe, Replicas, Task } from '../recipe/types.ts';
import { rulesOf } from '../recipe/unit-ids.ts';
import { instanceTextsOf, type UpstreamRead, upstreamReadsIn } from '../recipe/upstream-reads.ts';
import { positionOutline } from './positions.ts';
import type { Reached } from './read-facts.ts';
import { isPerUnit, type TaskReads } from './reading.ts';
import { shownFact } from './shown-facts.ts';
import { fieldReadBy } from './unit-fields.ts';

/** What is known of a task beyond the recipe. */
export interface TaskInputs {
  readonly reading: TaskReads;
  /** The digests of the inputs that all its units share, and of its container image. */
  readonly contents: Facts;
  /** The digests of the file artifacts and frozen folders that it reads. */
  readonly artifacts: Facts;
  readonly reached: Reached;
}

export function outlineOf(
  recipe: Recipe,
  scopes: Scopes,
  findings: ReadonlyMap<Task, TaskInputs>,
  state: State,
): Outline {
  const named = namingsOf(findings);
  const haveRun = new Set(state.tasks().flatMap(({ task, ledger }) => (ledger.hasRun ? task : [])));
  return {
    name: recipe.name,
    campaign: recipe.isCampaign,
    diskBudget: recipe.settings.diskBudget,
    kinds: recipe.kinds.map(({ name, of, shared, within, refs, factors, listedBy, ignore, position, axes }) => ({
      name,
      of: of ?? WHOLE,
      shared: shared === false ? false : undefined,
      within,
      refs,
      factors,
      listedBy,
      ignore,
      position: position && { ...positionOutline(position, recipe, scopes), axes },
    })),
    tasks: [...findings].map(([task, found]) =>
      taskOutline(recipe, task, found, scratchOf(task, findings), named, state, haveRun.has(task.name)),
    ),
  };
}

/** What tasks read of each other in expressions. */
interface Namings {
  readonly readsOf: ReadonlyMap<Task, readonly UpstreamRead[]>;
  /** By task, the others that name its products. Each is a reader, however far downstream. */
  readonly readersOf: ReadonlyMap<string, readonly { reader: string; name: string | undefined }[]>;
}

function namingsOf(findings: ReadonlyMap<Task, TaskInputs>): Namings {
  const names = new Set([...findings.keys()].map(({ name }) => name));
  const readsOf = (task: Task, { references }: TaskReads): UpstreamRead[] => [
    ...upstreamReadsIn(references, task, (name) => names.has(name)),
    ...upstreamReadsIn(task.replicas?.weights?.references ?? [], task, (name) => names.has(name)),
    // Sizes are in the journal, so a setting needs the product's maker and not the product.
    ...upstreamReadsIn(settingReferencesOf(task), task, (name) => names.has(name)).map(
      (read): UpstreamRead => ({ ...read, what: 'results' }),
    ),
  ];
  const reads = new Map([...findings].map(([task, { reading }]) => [task, readsOf(task, reading)]));
  const readersOf = new Map<string, { reader: string; name: string | undefined }[]>();
  for (const [{ name: reader }, all] of reads) {
    for (const { task, name } of all.filter(({ what }) => what === 'products'))
      getOrCreate(readersOf, task, () => []).push({ reader, name });
  }
  return { readsOf: reads, readersOf };
}

function settingReferencesOf(task: Task): Reference[] {
  return instanceTextsOf(task).flatMap(({ references }) => references);
}

/**
 * Adds the tasks that it reads without waiting for them directly. A change in one of those reaches it through the tasks
 * between, unless it is on other units, or they may cut the change off or have no instance. It then depends on that task itself.
 */
function dependenciesOf(recipe: Recipe, task: Task, reads: readonly UpstreamRead[]): TaskOutline['dependencies'] {
  const links = new Map(task.dependencies.map(({ task: name, orderOnly }) => [name, orderOnly]));
  const farther = reads.filter(({ task: name }) => links.get(name) !== false);
  const tasks = new Map(farther.length > 0 ? recipe.tasks.map((other) => [other.name, other]) : []);
  const cutoffs = [...ancestorsOf(task, tasks)]
    .flatMap((name) => tasks.get(name) ?? [])
    .filter((one) => one.earlyCutoff || mayHaveNoneFor(recipe, one, task));
  for (const { task: name, what } of farther) {
    const { forEach = task.forEach } = tasks.get(name) ?? {};
    if (
      forEach !== task.forEach ||
      cutoffs.some((cutoff) => cutoff.name === name || ancestorsOf(cutoff, tasks).has(name))
    )
      links.set(name, false);
    else if (what === 'products') links.set(name, true);
  }
  return [...links].map(([name, orderOnly]) => ({ task: name, orderOnly }));
}

/** Whether a unit of `viewer` may be related to no instance of `task`, as a sample that is in no pair. */
function mayHaveNoneFor(recipe: Recipe, task: Task, viewer: Task): boolean {
  if (!task.forEach || task.forEach === viewer.forEach) return false;
  const kinds = new KindGraph(recipe.kinds);
  const own = viewer.forEach ? kinds.above(viewer.forEach) : [];
  return kinds
    .above(task.forEach)
    .flatMap((name) => (own.includes(name) ? [] : (kinds.get(name) ?? [])))
    .some(
      ({ refs, factors, allowEmpty, listedBy }) =>
        Object.keys(refs ?? {}).length > 0 ||
        allowEmpty ||
        factors?.some((one) => factors.some((other) => one !== other && kinds.meetings(one, other).length > 0)) ||
        recipe.tasks.some(({ name, when }) => name === listedBy && when),
    );
}

function whenOf(recipe: Recipe, task: Task): TaskOutline['when'] {
  const { when } = task;
  const isLate = when?.references.some(({ path }) =>
    path.some(
      (key, at) => key === 'products' || key === 'results' || (at === 0 && (key === 'units' || key === 'inputs')),
    ),
  );
  return when && { source: shownFact('when', when.source, recipe, task), isLate: isLate === true };
}

function taskOutline(
  recipe: Recipe,
  task: Task,
  { reading, contents, artifacts, reached }: TaskInputs,
  scratch: TaskOutline['products'],
  named: Namings,
  state: State,
  hasRunOnSomeKind: boolean,
): TaskOutline {
  const kind = task.forEach ?? WHOLE;
  const ledger = state.ledgerOf({ task: task.name, kind });
  const kindCounts = ledger.kindCounts || (hasRunOnSomeKind && !ledger.hasRun) || undefined;
  const written = { ...definitionFacts(recipe, task, reading), ...contents, ...(kindCounts && { for_each: kind }) };
  const facts = sortedFacts(written);
  const added = sortedFacts({ ...artifacts, ...reached.facts }).filter(([label]) => !(label in written));
  const namers = (product: string): string[] =>
    (named.readersOf.get(task.name) ?? [])
      .filter(({ name }) => (name ?? product) === product)
      .map(({ reader }) => reader);
  const shown = (label: string, text: string): string => shownFact(label, text, recipe, task);
  const listsRead = settingReferencesOf(task).filter(({ path }) => path[0] === 'units');
  const { unitFields, unitSets } = unitReads(recipe, task, [...reading.references, ...listsRead]);
  return {
    name: task.name,
    kind,
    ...definitionOf(task, facts, added, ledger),
    kindCounts,
    facts: Object.fromEntries([...facts, ...added].map(([label, text]) => [label, shown(label, text)])),
    unitFields,
    unitSets,
    unitInputs: task.inputs.some(isPerUnit),
    dependencies: dependenciesOf(recipe, task, named.readsOf.get(task) ?? []),
    when: whenOf(recipe, task),
    earlyCutoff: task.earlyCutoff || undefined,
    allowFailed: task.allowFailed,
    backfill: task.backfill ? undefined : false,
    service: task.readiness.length > 0,
    group: task.group,
    replicas: task.replicas && replicasOutline(task.replicas, shown),
    hasResults: task.result !== undefined || (recipe.settings.journalsResults && task.outputs.length > 0),
    products: [
      ...task.products.map(({ name, life, size, readers, checkpoint }) => ({
        name,
        life,
        size,
        checkpoint,
        readers: [...new Set([...readers, ...namers(name)])],
      })),
      ...scratch,
    ],
    requires: task.completeness?.require.length ? task.completeness.require.map(({ name }) => name) : undefined,
    floors: (task.completeness?.floors ?? []).map(({ name, min, ownMin, warn, glob }) => ({
      name,
      min,
      varies: ownMin && true,
      warn,
      glob: digestOf(glob.source),
    })),
  };
}

type FactList = readonly (readonly [string, string])[];

function sortedFacts(facts: Facts): FactList {
  return Object.entries(facts).sort(([a], [b]) => (a < b ? -1 : 1));
}

/** Format 1 did not record the `added` facts. For work that it ran, they count only once they differ from how they were first seen. */
function definitionOf(
  { name }: Task,
  facts: FactList,
  added: FactList,
  ledger: Ledger,
): Pick<TaskOutline, 'definition' | 'baseline'> {
  const digest = added.length > 0 ? digestOf(JSON.stringify(added)) : 0;
  const baseline = ledger.baseline ?? (ledger.hasRun ? digest : 0);
  return {
    definition: digestOf(JSON.stringify(digest === baseline ? [name, facts] : [name, facts, digest])),
    baseline,
  };
}

/** Where a group declares nothing in its folder, any task that uses the folder may leave something there for the next. */
function scratchOf(task: Task, findings: ReadonlyMap<Task, TaskInputs>): TaskOutline['products'] {
  const members = task.group ? [...findings.keys()].filter(({ group }) => group === task.group) : [];
  const users = members.filter((member) =>
    findings.get(member)?.reading.references.some(({ path }) => path[0] === 'group'),
  );
  if (!users.includes(task) || members.some(({ products }) => products.some(({ life }) => LIFE[life].isOnHost)))
    return [];
  return [{ name: 'group.dir', life: 'local', readers: users.filter((user) => user !== task).map(({ name }) => name) }];
}

function definitionFacts(recipe: Recipe, task: Task, reading: TaskReads): Facts {
  const facts: Record<string, string> = {
    script: task.script.map(({ source }) => source).join('\n'),
    ...resultFacts(task),
  };
  if (task.setup.length > 0) facts.setup = task.setup.map(({ source }) => source).join('\n');
  if (task.conda) facts['conda environment'] = task.conda.contents;
  if (task.operator.type === 'python') facts.language = 'python';
  for (const [name, { source }] of task.env) facts[`env ${name}`] = source;
  for (const [name, source] of reading.inputs) facts[`inputs.${name}`] = source;
  for (const [name, value] of reading.variables) facts[`variable ${name}`] = value;
  for (const { name, uri, content, freeze } of reading.artifacts) {
    if (!freeze) facts[`artifact ${name}`] = content?.source ?? uri.source;
  }
  const upstream = task.dependencies.filter(({ orderOnly }) => !orderOnly).map(({ task: name }) => name);
  if (upstream.length > 0) facts.dependencies = upstream.sort().join(', ');
  const { replicas } = task;
  if (replicas?.split) facts.split = replicas.split.source;
  else if (reading.references.some(({ path }) => path[0] === 'replica' && (path[1] ?? 'count') === 'count')) {
    facts['replica count'] = String(replicas?.suffixes.length);
  }
  for (const kind of recipe.kinds) if (kind.listedBy === task.name) Object.assign(facts, rulesOf(kind, recipe.kinds));
  return facts;
}

/** Results are taken once, when an attempt ends, so another way of taking them needs another attempt. */
function resultFacts({ result, outputs }: Task): Facts {
  const facts: Record<string, string> = {};
  if (outputs.length > 0) facts.outputs = outputs.map(({ pattern }) => pattern).join('\n');
  if (result && 'file' in result) facts['result file'] = result.file.source;
  for (const { name, regex, group, type, aggregate } of result && 'patterns' in result ? result.patterns : [])
    facts[`result ${name}`] = `${aggregate} ${type} of ${regex}${group === undefined ? '' : `, group ${group}`}`;
  return facts;
}

/** `*` stands for every field, where an expression takes a unit whole. */
function unitReads(
  recipe: Recipe,
  task: Task,
  references: readonly Reference[],
): Pick<TaskOutline, 'unitFields' | 'unitSets'> {
  const kinds = new KindGraph(recipe.kinds);
  const own = new Set<string>();
  const sets = new Map<string, Set<string>>();
  for (const { path, exposed } of references) {
    const [root, kind] = path;
    const fields =
      root === 'unit' ? own : root === 'units' && kind ? getOrCreate(sets, kind, () => new Set()) : undefined;
    const field =
      fields && fieldReadBy(kinds, (root === 'unit' ? task.forEach : kind) ?? '', path.slice(root === 'unit' ? 1 : 3));
    if (field && (field !== '*' || exposed || root === 'unit' || path.length > 2)) fields?.add(field);
  }
  const sorted = (fields: Set<string>): string[] => [...fields].sort();
  return {
    unitFields: sorted(own),
    unitSets: Object.fromEntries([...sets].map(([kind, fields]) => [kind, sorted(fields)])),
  };
}

function replicasOutline(
  { suffixes, sequential, split, sweep }: Replicas,
  shown: (label: string, text: string) => string,
): ReplicasOutline {
  const valuesOf = (index: number): Facts =>
    Object.fromEntries([...sweep(index)].map(([name, value]) => [name, shown(`variable ${name}`, toText(value))]));
  const saltOf = (index: number): number =>
    digestOf(JSON.stringify([...sweep(index)].map(([name, value]) => [name, toText(value)])));
  return {
    suffixes,
    sequential,
    split: split !== undefined,
    salts: sweep(0).size > 0 ? suffixes.map((_, index) => saltOf(index)) : undefined,
    sweeps: sweep(0).size > 0 ? suffixes.map((_, index) => valuesOf(index)) : undefined,
  };
}
