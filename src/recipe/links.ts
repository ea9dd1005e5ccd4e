import { didYouMean } from '../common/nearest.ts';
import type { Problems } from './diagnostics.ts';
import type * as Format from './generated/format.ts';
import type { DraftProduct } from './products.ts';
import type { DraftTask } from './tasks.ts';
import { entriesOf, type Named, type Scalar } from './tree.ts';
import type { Dependency, Product } from './types.ts';

export type LinkedTask = Omit<DraftTask, 'products'> & {
  readonly dependencies: readonly Dependency[];
  readonly products: readonly Product[];
};

type Edges = ReadonlyMap<string, readonly Dependency[]>;

/** Gives the enabled tasks their dependencies, joined across the disabled ones, and their products' readers. */
export function linkTasks(
  declared: readonly Named<Format.Task>[],
  drafts: readonly DraftTask[],
  problems: Problems,
): LinkedTask[] {
  const enabled = new Set(drafts.map(({ name }) => name));
  const written = writtenEdges(declared, enabled, problems);
  const linked = drafts.map((task) => ({ ...task, dependencies: joinAcrossDisabled(task.name, written, enabled) }));
  const joined: Edges = new Map(linked.map(({ name, dependencies }) => [name, dependencies]));
  const [writtenDependents, dependents] = [dependentsIn(written), dependentsIn(joined)];

  function settle({ readBy, ...product }: DraftProduct, task: DraftTask): Product {
    const named = readBy && [...new Set(readBy.map(({ text }) => text))];
    const intended = named ?? writtenDependents.get(task.name) ?? [];
    const readers = named?.filter((name) => enabled.has(name)) ?? dependents.get(task.name) ?? [];
    const lostItsReaders = intended.length > 0 && !intended.some((name) => enabled.has(name));
    const isOnlyYield = !named && readers.length === 0 && !task.products.some(({ life }) => life === 'final');
    const isKept = product.life === 'temporary' && (lostItsReaders || isOnlyYield);
    return { ...product, readers, life: isKept ? 'plain' : product.life };
  }
  return linked.map((task) => ({ ...task, products: task.products.map((product) => settle(product, task)) }));
}

function writtenEdges(
  declared: readonly Named<Format.Task>[],
  enabled: ReadonlySet<string>,
  problems: Problems,
): Edges {
  const edges = new Map(declared.map(({ name }): [string, Dependency[]] => [name, []]));
  function exists({ text, at }: Scalar, owner: string, advice = ''): boolean {
    if (!edges.has(text) && enabled.has(owner)) {
      problems.error(`There is no task "${text}".${didYouMean(text, edges.keys()) || advice}`, at);
    }
    return edges.has(text);
  }
  const missable = ' If its file is left out on purpose, pass --missable-tasks.';
  for (const { name, spec } of declared) {
    for (const [scalars = [], orderOnly] of [
      [spec.depends_on, false],
      [spec.after, true],
    ] as const) {
      const found = scalars.filter((scalar) => exists(scalar, name, missable));
      for (const { text, at } of found) edges.get(name)?.push({ task: text, at, orderOnly });
    }
  }
  for (const { name, spec } of declared) {
    const readers = entriesOf(spec.products).flatMap((product) => product.spec.read_by ?? []);
    for (const { text, at } of [...(spec.required_by ?? []), ...readers.filter((reader) => exists(reader, name))]) {
      edges.get(text)?.push({ task: name, at, orderOnly: false });
      if (edges.has(text)) continue;
      const others = [...edges.keys()].filter((other) => other !== name);
      const hint = didYouMean(text, others);
      const warning = `There is no task "${text}", so this link is skipped.${hint}`;
      if (hint) problems.doubt({ warning, refusal: `There is no task "${text}".${hint}${missable}` }, at);
    }
  }
  return edges;
}

function joinAcrossDisabled(name: string, edges: Edges, enabled: ReadonlySet<string>): Dependency[] {
  const reached = new Map<string, Dependency>();
  const pending = [...(edges.get(name) ?? [])];
  for (const edge of pending) {
    const known = reached.get(edge.task);
    // A real dependency takes the place of one that only orders.
    if (known && (edge.orderOnly || !known.orderOnly)) continue;
    reached.set(edge.task, edge);
    for (const next of enabled.has(edge.task) ? [] : (edges.get(edge.task) ?? [])) {
      pending.push({ task: next.task, at: edge.at, orderOnly: edge.orderOnly || next.orderOnly });
    }
  }
  return [...reached.values()].filter(({ task }) => enabled.has(task));
}

function dependentsIn(edges: Edges): Map<string, string[]> {
  const dependents = new Map([...edges.keys()].map((name): [string, string[]] => [name, []]));
  for (const [name, dependencies] of edges) {
    for (const { task, orderOnly } of dependencies) if (!orderOnly) dependents.get(task)?.push(name);
  }
  return dependents;
}
