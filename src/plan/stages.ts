import { getOrCreate } from '../common/collections.ts';
import { addDigests, digestOf, fold, foldText } from '../common/digest.ts';
import type { Ledger, Rows } from '../journal/ledger.ts';
import type { Outline, TaskOutline } from '../journal/outline.ts';
import type { Cut } from '../journal/records.ts';
import type { State } from '../journal/state.ts';
import { LIFE } from '../products/lives.ts';
import { areRelated, isAtOrBelow, isListed, type Kind, type ListedKind, mayGainAbove } from './kinds.ts';

export type TemporaryProduct = TaskOutline['products'][number] & { readonly index: number };

/** A task in the graph. With a unit it makes a unit task; a unit task with a replica is an instance. */
export interface Stage extends TaskOutline {
  readonly of: Kind;
  /** Its place among the stages of its kind. */
  readonly slot: number;
  /** Greater than that of every stage it waits for. */
  readonly depth: number;
  /** Links to listers come first, since the others cannot be followed until those have run. */
  readonly links: readonly Link[];
  /** The links of other stages to this one. */
  readonly dependents: Link[];
  /** Kinds whose lists must all be in before this stage's units know all that they are related to. */
  readonly awaitsLists: readonly ListedKind[];
  /** Kinds that tasks list, whose cells it reads or follows: a list that is made again may change those. */
  readonly readsCellsOf: readonly ListedKind[];
  readonly lists: ListedKind[];
  /** `unitSets`, with the kinds looked up. */
  readonly unitLists: readonly { readonly kind: Kind; readonly fields: readonly string[] }[];
  /** Its products that are reclaimed, each with its place among `products`. */
  readonly temporary: readonly TemporaryProduct[];
  /** What it leaves for the user if it is a target, by index. Every run looks for these. */
  readonly checked: readonly number[];
  /** Those, and the plain products beside a result, which are made again only if a later attempt has cleared them. */
  readonly left: readonly number[];
  /** The stages of its group, itself among them; none outside a group. */
  readonly members: readonly Stage[];
  readonly ledger: Ledger;
  /** The digest of its own definition and of every stage upstream, whatever the units. */
  readonly lineage: number;
  /** Which replicas it has, as far as its dependents' identities are concerned. */
  readonly replicaDigest: number;
  /** Its identity, or one upstream, can rest on something that a run has yet to learn. */
  readonly mayBeTentative: boolean;
  rows(replica: number): Rows;
}

export interface Link {
  readonly from: Stage;
  readonly to: Stage;
  readonly orderOnly: boolean;
  /** Not in the recipe: implied by a list that `from` needs, by its group, or by a service that must stay up for it. */
  readonly implied: boolean;
  /** It waits for every instance of a lister, since any of their lists may complete a unit that it reads. */
  readonly toAll: boolean;
  /** The products of `to` that `from` reads, by index. */
  readonly reads: readonly number[];
}

/** Each comes after all that it waits for. */
export function buildStages(outline: Outline, kinds: readonly Kind[], state: State): Stage[] {
  const tasks = new Map(outline.tasks.map((task) => [task.name, task]));
  const listerOf = new Map(outline.kinds.map(({ name, listedBy }) => [name, listedBy]));
  const built = new Map<string, Stage>();
  const services = new Map<Stage, Stage[]>();
  const groups = new Map<string, Stage[]>();
  // The loader has checked every name.
  const kindNamed = (name: string): Kind => kinds.find((kind) => kind.name === name)!;
  const taskNamed = (name: string): TaskOutline => tasks.get(name)!;
  const stageNamed = (name: string): Stage => built.get(name)!;

  /** A group starts once all that its members need from outside is done. */
  const outsidersOf = ({ group }: TaskOutline): string[] =>
    (group ? outline.tasks.filter((task) => task.group === group) : [])
      .flatMap((member) => [...listersNeededBy(member), ...member.dependencies.map(({ task }) => task)])
      .filter((name) => taskNamed(name).group !== group);
  const kindsReadBy = ({ dependencies, unitSets }: TaskOutline): Kind[] =>
    [...new Set([...dependencies.map(({ task }) => taskNamed(task).kind), ...Object.keys(unitSets)])].map(kindNamed);
  const listedByTasks = (some: readonly Kind[]): ListedKind[] =>
    kinds.filter(isListed).filter((kind) => listerOf.get(kind.name) && some.some((one) => isAtOrBelow(one, kind)));
  const listersOf = (some: readonly Kind[]): string[] => some.flatMap(({ name }) => listerOf.get(name) ?? []);
  const listersNeededBy = (task: TaskOutline): string[] =>
    listersOf(listedByTasks(kindsReadBy(task)).filter((kind) => !isAtOrBelow(kindNamed(task.kind), kind)));
  /** A pair that belongs to one project may name a sample that another project has yet to list. */
  const listedElsewhere = (task: TaskOutline): ListedKind[] => {
    const members = task.group ? outline.tasks.filter(({ group }) => group === task.group) : [task];
    const of = kindNamed(task.kind);
    const below = members.flatMap(kindsReadBy).flatMap(({ above }) => above.filter((kind) => !isAtOrBelow(of, kind)));
    const forks = of.parent ? below.filter(({ hasTwoWaysUp }) => hasTwoWaysUp) : [];
    return listedByTasks(forks);
  };
  const prerequisitesOf = (task: TaskOutline): string[] => [
    ...listersOf(listedByTasks([kindNamed(task.kind)])),
    ...listersNeededBy(task),
    ...task.dependencies.map((dependency) => dependency.task),
    ...outsidersOf(task),
  ];

  const build = (task: TaskOutline): void => {
    const of = kindNamed(task.kind);
    const ledger = state.ledgerOf({ task: task.name, kind: task.kind });
    const rows: Rows[] = [];
    const links: Link[] = [];
    const looksUp = kindsReadBy(task).some((kind) => of.meetings(kind).some((above) => mayGainAbove(of, above)));
    const readsCells =
      task.unitInputs ||
      task.unitFields.length + Object.keys(task.unitSets).length > 0 ||
      of.above.some(({ refs }) => refs.length > 0);
    const elsewhere = listedElsewhere(task);
    const members = task.group ? getOrCreate(groups, task.group, () => []) : [];
    // A spread would give each stage a hidden class of its own, which slows every loop of a plan.
    const stage = {
      name: task.name,
      kind: task.kind,
      definition: task.definition,
      facts: task.facts,
      baseline: task.baseline,
      kindCounts: task.kindCounts,
      unitFields: task.unitFields,
      unitSets: task.unitSets,
      unitInputs: task.unitInputs,
      dependencies: task.dependencies,
      allowFailed: task.allowFailed,
      backfill: task.backfill,
      when: task.when,
      earlyCutoff: task.earlyCutoff,
      service: task.service,
      group: task.group,
      replicas: task.replicas,
      hasResults: task.hasResults,
      products: task.products,
      requires: task.requires,
      floors: task.floors,
      of,
      slot: of.stages.length,
      depth: prerequisitesOf(task).reduce((deepest, name) => Math.max(deepest, stageNamed(name).depth + 1), 0),
      links,
      dependents: [],
      members,
      awaitsLists: [...new Set([...listedByTasks(looksUp ? [of] : []), ...elsewhere])],
      readsCellsOf: listedByTasks(readsCells ? [of] : []),
      lists: of.children.filter(({ name }) => listerOf.get(name) === task.name),
      unitLists: Object.entries(task.unitSets).map(([name, fields]) => ({ kind: kindNamed(name), fields })),
      temporary: task.products.flatMap((product, index) =>
        LIFE[product.life].isReclaimed ? { ...product, index } : [],
      ),
      checked: checkedProductsOf(task),
      left: task.products.flatMap(({ life }, product) => (LIFE[life].isChecked ? product : [])),
      ledger,
      lineage: 0,
      mayBeTentative: false as boolean,
      replicaDigest: replicaDigestOf(task),
      rows: (replica: number): Rows => (rows[replica] ??= ledger.rowsOf(suffixOf(task, replica))),
    } satisfies Stage & Record<keyof Stage, unknown>;

    const addLink = (link: Link): void => {
      links.push(link);
      link.to.dependents.push(link);
    };
    for (const to of new Set(listersOf(elsewhere.filter(({ parent }) => parent.parent)).map(stageNamed)))
      addLink({ from: stage, to, orderOnly: true, implied: true, toAll: true, reads: [] });
    const declared = new Map(task.dependencies.map(({ task: name, orderOnly }) => [name, orderOnly]));
    const listers = listersNeededBy(task);
    const inside = members.filter((member) => member.products.some(({ readers }) => readers.includes(task.name)));
    const names = [...listers, ...outsidersOf(task), ...declared.keys()];
    const upstream = new Set([...names.map(stageNamed), ...inside.filter((member) => stage.depth > member.depth)]);
    const running = new Set([...upstream].flatMap((to) => [...(services.get(to) ?? []), ...(to.service ? [to] : [])]));
    for (const to of new Set([...upstream, ...[...running].filter((service) => areRelated(service.of, of))])) {
      const implied = !declared.has(to.name);
      const orderOnly = !listers.includes(to.name) && (declared.get(to.name) ?? true);
      const reads = to.products.flatMap(({ readers }, product) => (readers.includes(task.name) ? [product] : []));
      addLink({ from: stage, to, orderOnly, implied, toAll: false, reads });
    }
    const lineages = links.map(({ to, orderOnly }) => (orderOnly ? 0 : fold(to.lineage, to.replicaDigest)));
    stage.lineage = fold(task.definition, lineages.reduce(addDigests, 0));
    const isOpen = ({ to, orderOnly }: Link): boolean =>
      !orderOnly && (to.mayBeTentative || to.lists.length > 0 || to.earlyCutoff === true);
    stage.mayBeTentative =
      task.unitInputs ||
      task.allowFailed ||
      task.when?.isLate === true ||
      stage.awaitsLists.length + stage.readsCellsOf.length > 0 ||
      links.some(isOpen);
    if (running.size > 0) services.set(stage, [...running]);
    for (const kind of stage.lists) kind.lister = stage;
    of.stages.push(stage);
    if (task.group) members.push(stage);
    built.set(task.name, stage);
  };

  // A stack of our own, since a chain of tasks may be deeper than the call stack.
  const stack = outline.tasks.toReversed();
  for (let task = stack.at(-1); task; task = stack.at(-1)) {
    const missing = built.has(task.name) ? [] : prerequisitesOf(task).filter((name) => !built.has(name));
    for (const name of missing.reverse()) stack.push(taskNamed(name));
    if (missing.length > 0) continue;
    stack.pop();
    if (!built.has(task.name)) build(task);
  }
  return [...built.values()];
}

export function hasResult({ products }: TaskOutline): boolean {
  return products.some(({ life }) => LIFE[life].isResult);
}

function checkedProductsOf(task: TaskOutline): number[] {
  return task.products.flatMap(({ life }, product) => {
    const { isChecked } = LIFE[life];
    return isChecked === true || (isChecked && !hasResult(task)) ? product : [];
  });
}

/** As the recipe has it today. A split that has been cut may have another number. */
export function replicaCount({ replicas }: { readonly replicas?: { readonly suffixes: readonly string[] } }): number {
  return replicas?.suffixes.length ?? 1;
}

/** A split of nothing keeps one replica, which is skipped. */
export function widthOfCut({ total, count }: Pick<Cut, 'total' | 'count'>): number {
  return Math.max(1, Math.min(count, total));
}

/** A split that was cut under a larger `count` has replicas beyond today's. */
export function suffixOf(task: TaskOutline, replica: number): string | undefined {
  return task.replicas && (task.replicas.suffixes[replica] ?? String(replica));
}

function replicaDigestOf({ replicas }: TaskOutline): number {
  if (!replicas || replicas.split) return 0;
  const seed = digestOf('replica');
  return replicas.suffixes
    .map((suffix, index) => fold(foldText(seed, suffix), replicas.salts?.[index] ?? 0))
    .reduce(addDigests, 0);
}

/** A split that was cut under a larger count has more replicas than the recipe. */
export function mostReplicas({ replicas, ledger }: Stage): number {
  return replicas ? Math.max(ledger.rows.size, replicas.suffixes.length) : 1;
}
