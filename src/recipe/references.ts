import { ownEntry } from '../common/collections.ts';
import { alternativesTo, didYouMean } from '../common/nearest.ts';
import type { Reference } from '../expression/types.ts';
import type { Diagnostic, Text } from './diagnostics.ts';

/** What is known about a value before it exists. With neither `entries` nor `item`, nothing is. */
export interface Shape {
  readonly entries?: Entries;
  /** It is a list of these. */
  readonly item?: Shape;
  /** Its text can come from a unit list or a task's output, and so must not be read as shell code. */
  readonly data?: boolean;
  /** Why it cannot be read whole, but only by its entries. */
  readonly notWhole?: string;
}

interface Entries {
  keys(): Iterable<string>;
  get(key: string): Shape | Refusal | undefined;
  /** For messages: `variable`, `task`. */
  readonly noun?: string;
}

export interface MapShape extends Shape {
  readonly entries: Entries;
}

/** Why a name cannot be read in this place. */
export interface Refusal {
  readonly refused: string;
  /** Not even under `default` or `is defined`. */
  readonly always?: boolean;
}

export const ANYTHING: Shape = {};

export function record(fields: Readonly<Record<string, Shape | Refusal>>): MapShape {
  const keys = (): string[] => Object.entries(fields).flatMap(([key, field]) => ('refused' in field ? [] : key));
  return { entries: { keys, get: (key) => ownEntry(fields, key) } };
}

export function leaves(...names: readonly string[]): Record<string, Shape> {
  return Object.fromEntries(names.map((name) => [name, ANYTHING]));
}

interface BadReference extends Diagnostic {
  /** It stands in a condition or one of its branches, so it may never be evaluated. */
  readonly conditional: boolean;
}

/** The names that `text` reads and `root` does not have. */
export function badReferences(text: Text, root: Shape): BadReference[] {
  return text.references.flatMap((reference) => {
    const end = follow(reference, root);
    if (!('refused' in end) || (reference.optional && !end.always)) return [];
    const { offset } = reference;
    return [{ message: end.refused, at: text.locate(offset), conditional: isConditional(text.source, offset) }];
  });
}

/** The references through which data reaches the rendered text without quotes. */
export function exposedData(text: Text, root: Shape): Reference[] {
  return text.references.filter((reference) => {
    const end = reference.exposed ? follow(reference, root) : ANYTHING;
    return !('refused' in end) && holdsData(end);
  });
}

export function spell(path: Reference['path']): string {
  return path.map((key, index) => (key === null ? '[...]' : index === 0 ? key : `.${key}`)).join('');
}

function follow({ path }: Reference, root: Shape): Shape | Refusal {
  let shape = root;
  for (const [depth, key] of path.entries()) {
    if (key === null && shape.item) {
      shape = shape.item;
      continue;
    }
    if (key === null || !(shape.entries || shape.item)) break;
    const next = shape.entries?.get(key);
    if (!next || 'refused' in next) return next ?? { refused: unknownName(shape, spell(path.slice(0, depth)), key) };
    shape = next;
    if (shape.notWhole && depth === path.length - 1)
      return {
        refused: `${spell(path)} is ${shape.notWhole}. Write ${spell(path)}.id, or another of its fields.`,
        always: true,
      };
  }
  return shape;
}

function unknownName({ entries }: Shape, owner: string, key: string): string {
  if (!entries) return `${owner} is a list, so it has no "${key}". Pick an item, as in ${owner}[0].${key}.`;
  const keys = [...entries.keys()];
  const hint = didYouMean(key, keys);
  if (entries.noun) return `There is no ${entries.noun} "${key}".${alternativesTo(key, keys) || ' Declare it first.'}`;
  return `${owner} has no "${key}".${hint || ` It has: ${keys.join(', ') || 'nothing'}.`}`;
}

function holdsData(shape: Shape | Refusal | undefined): boolean {
  if (!shape || 'refused' in shape) return false;
  const { data, item, entries } = shape;
  return data ?? (holdsData(item) || [...(entries?.keys() ?? [])].some((key) => holdsData(entries?.get(key))));
}

function isConditional(source: string, offset: number): boolean {
  const expression = source.slice(Math.max(0, source.lastIndexOf('${{', offset)), source.indexOf('}}', offset));
  return /\b(if|and|or)\b/.test(expression) || /\{%-?\s*if\b/.test(source);
}
