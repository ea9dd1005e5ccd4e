import type { Position } from './diagnostics.ts';

/** YAML with a position on every value, and scalars as they were typed. */
export type YamlNode = Scalar | ListNode | MapNode | NullNode;

export interface Scalar<T extends string = string> {
  readonly kind: 'scalar';
  readonly text: T;
  /** Written without quotes, so that its type is inferred. */
  readonly plain: boolean;
  readonly at: Position;
  /** The absolute folder of its file: `recipe.dir`. */
  readonly dir: string;
  /** The place of an index into `text`. */
  locate(offset: number): Position;
}

interface ListNode {
  readonly kind: 'list';
  readonly items: readonly YamlNode[];
  readonly at: Position;
}

export interface MapNode {
  readonly kind: 'map';
  readonly entries: ReadonlyMap<string, Entry>;
  readonly at: Position;
  /** Spelt out from a short form, such as `NAME: 5`. */
  readonly abbreviated?: boolean;
}

export interface Entry {
  readonly keyAt: Position;
  readonly value: YamlNode;
}

interface NullNode {
  readonly kind: 'null';
  /** Nothing at all was written. */
  readonly isBlank?: boolean;
  readonly at: Position;
}

/** A scalar that stands in no file: a default, or a value from the command line. */
export function scalarAt(text: string, at: Position, dir: string, plain = true): Scalar {
  return { kind: 'scalar', text, plain, at, dir, locate: () => at };
}

export function childOf(node: YamlNode | undefined, ...path: readonly string[]): YamlNode | undefined {
  return path.reduce((parent, key) => {
    if (parent?.kind === 'list') return parent.items[Number(key)];
    return parent?.kind === 'map' ? parent.entries.get(key)?.value : undefined;
  }, node);
}

/** A copy with the value at `path` replaced, or removed if there is none. The mappings on the way must exist. */
export function withChild(map: MapNode, [key = '', ...rest]: readonly string[], value: YamlNode | undefined): MapNode {
  const entries = new Map(map.entries);
  const old = entries.get(key);
  const replacement = rest.length > 0 ? withChild(old?.value as MapNode, rest, value) : value;
  if (replacement) entries.set(key, { keyAt: old?.keyAt ?? replacement.at, value: replacement });
  else entries.delete(key);
  return { ...map, entries };
}

/** A copy with each value passed through `change`, and left out where that gives nothing. */
export function mapEntries(map: MapNode, change: (value: YamlNode, key: string) => YamlNode | undefined): MapNode {
  const entries = new Map<string, Entry>();
  for (const [key, { keyAt, value }] of map.entries) {
    const changed = change(value, key);
    if (changed) entries.set(key, { keyAt, value: changed });
  }
  return { ...map, entries };
}

export function scalarsIn(node: YamlNode): Scalar[] {
  if (node.kind === 'list') return node.items.flatMap(scalarsIn);
  if (node.kind === 'map') return [...node.entries.values()].flatMap(({ value }) => scalarsIn(value));
  return node.kind === 'scalar' ? [node] : [];
}

/** Plain data with every scalar as text. A key set to null is there, but undefined. */
export function toPlain(node: YamlNode): unknown {
  if (node.kind === 'list') return node.items.map(toPlain);
  if (node.kind !== 'map') return node.kind === 'scalar' ? node.text : null;
  return Object.fromEntries([...node.entries].map(([key, { value }]) => [key, toPlain(value) ?? undefined]));
}

const nodes = new WeakMap<object, YamlNode>();

/** A validated tree as the generated types describe it: objects and arrays whose leaves are `Scalar`s. */
export function specOf<T>(node: YamlNode): T {
  if (node.kind === 'scalar' || node.kind === 'null') return node as T;
  const spec = node.kind === 'list' ? node.items.map(specOf) : Object.create(null);
  if (node.kind === 'map') {
    for (const [key, { value }] of node.entries) if (value.kind !== 'null') spec[key] = specOf(value);
  }
  nodes.set(spec, node);
  return spec;
}

export function nodeOf(spec: object): YamlNode {
  return nodes.get(spec) ?? (spec as YamlNode);
}

/** Where `key` was written in a mapping, or else where the mapping was. */
export function positionOf(spec: object, key = ''): Position {
  const node = nodeOf(spec);
  return (node.kind === 'map' && node.entries.get(key)?.keyAt) || node.at;
}

export interface Named<T> {
  readonly name: string;
  readonly at: Position;
  readonly spec: T;
}

/** The entries of a mapping in the order written, which an object does not keep for names like `10`. */
export function entriesOf<T>(collection: { readonly [name: string]: T } | undefined): Named<NonNullable<T>>[] {
  if (!collection) return [];
  return [...(nodeOf(collection) as MapNode).entries].flatMap(([name, { keyAt }]) => {
    const spec = collection[name];
    return spec ? [{ name, at: keyAt, spec }] : [];
  });
}

/** A copy with each scalar passed through `change`. The items of a list share its path. */
export function mapScalars(
  node: YamlNode,
  change: (scalar: Scalar, path: readonly string[]) => YamlNode,
  path: readonly string[] = [],
): YamlNode {
  if (node.kind === 'map') return mapEntries(node, (value, key) => mapScalars(value, change, [...path, key]));
  if (node.kind === 'list') return { ...node, items: node.items.map((item) => mapScalars(item, change, path)) };
  return node.kind === 'scalar' ? change(node, path) : node;
}
