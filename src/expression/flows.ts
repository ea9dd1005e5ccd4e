// What filters and methods read, and what of it they hand on. One with no rule here hands on everything, unquoted.
import { attributePath } from './access.ts';
import { type Call, type Expression, type ExpressionOf, literalText } from './syntax.ts';
import type { Reference } from './types.ts';

/** The walk over a template, as these rules use it. */
export interface Reader {
  flows(node: Expression): Flows;
  all(nodes: readonly Expression[]): Flows;
  argumentsOf(call: Call): Flows;
  entry(owner: Flows, key: Expression): Flows;
  /** The items of the loop, if the node is a `for`'s `loop`. */
  loopItems(node: Expression): Flows | undefined;
  read(flows: Flows): Flows;
  touch(flows: Flows): void;
}

const NUMERIC_FILTERS = new Set(['abs', 'count', 'length', 'round', 'size_mb', 'wordcount']);
const NUMERIC_METHODS = /^(?:count|r?find|r?index|(?:starts|ends)with|is[a-z]+)$/;
/** Where among its arguments a filter takes `attribute`. */
const ATTRIBUTE_POSITIONS = {
  join: 1,
  sum: 0,
  sort: 2,
  unique: 1,
  min: 1,
  max: 1,
  selectattr: 0,
  rejectattr: 0,
  map: 0,
};

/** `%03d` makes a number of its value, and a bare `%s` or `{}` keeps a quoted one whole. */
export function formatted(
  finder: Reader,
  format: Expression,
  values: Flows,
  plainField = /%[s%]/g,
  anyField = /%/,
): Flows {
  const text = literalText(format)?.replace(/%%|%[-+ #0]*\d{0,9}(?:\.\d+)?[dioxXeEfFgG]/g, '');
  if (text === undefined || anyField.test(text.replace(plainField, ''))) return derived(values);
  return anyField.test(text) ? printed(values) : finder.read(values);
}

export function throughMethod(finder: Reader, node: ExpressionOf<'method'>): Flows {
  if (node.name === 'cycle' && finder.loopItems(node.target)) return finder.argumentsOf(node);
  const subject = finder.flows(node.target);
  const [key, ...others] = node.args;
  if (node.name === 'get' && key) {
    const entry = optional(finder.entry(subject, key));
    finder.read(entry);
    return [...entry, ...finder.all([...others, ...node.keywords.values()])];
  }
  const args = finder.argumentsOf(node);
  if (NUMERIC_METHODS.test(node.name)) return finder.read([...subject, ...args]);
  if (node.name === 'join') return printed([...subject, ...member(args)]);
  if (node.name === 'values') return wrapped(member(subject));
  if (node.name === 'format') return [...derived(subject), ...formatted(finder, node.target, args, /\{\w*\}/g, /\{/)];
  return derived([...subject, ...args]);
}

export function throughFilter(finder: Reader, subject: Flows, call: Call & { target?: Expression }): Flows {
  const { name, args, keywords } = call;
  const mapped = name === 'map' ? literalText(args[0]) : undefined;
  if (mapped !== undefined) {
    const items = member(subject);
    finder.touch(items);
    return wrapped(throughFilter(finder, items, { name: mapped, args: args.slice(1), keywords }));
  }
  const given = finder.argumentsOf(call);
  if (NUMERIC_FILTERS.has(name)) return finder.read([...subject, ...given]);
  // The arguments may choose among the items even where they are not part of the result.
  finder.read(name === 'default' || name === 'd' ? optional(given) : given);
  const picked = (): Flows => attributeFlows(member(subject), call);
  switch (name) {
    case 'args':
    case 'quote':
      return quoted(subject);
    case 'int':
    case 'float':
      return [...finder.read(subject), ...given];
    case 'd':
    case 'default':
      finder.read(optional(subject));
      return [...optional(subject), ...given];
    case 'string':
    case 'safe':
      return printed(subject);
    case 'format':
      return [...derived(subject), ...(call.target ? formatted(finder, call.target, given) : derived(given))];
    case 'map':
      if (args.length > 0) break;
      return wrapped([...(keywords.has('default') ? optional(picked()) : picked()), ...given]);
    case 'join':
      return printed([...picked(), ...given]);
    case 'sum':
      // Only with a `start` can it add lists, and so hand their text on.
      return args.length > 1 || keywords.has('start') ? derived([...picked(), ...given]) : finder.read(picked());
    case 'first':
    case 'last':
      return member(subject);
    case 'min':
    case 'max':
      finder.read(picked());
      return member(subject);
    case 'list':
    case 'reverse':
      return subset(subject);
    case 'select':
    case 'reject':
    case 'sort':
    case 'unique':
      finder.read(picked());
      return subset(subject);
    case 'selectattr':
    case 'rejectattr':
      finder.read(literalText(args[1])?.endsWith('defined') ? optional(picked()) : picked());
      return subset(subject);
    case 'batch':
    case 'slice':
      return wrapped(wrapped([...member(subject), ...given]));
  }
  return derived([...subject, ...given]);
}

/** What a filter's `attribute` argument reads of the items. */
function attributeFlows(items: Flows, { name, args, keywords }: Call): Flows {
  const position = (ATTRIBUTE_POSITIONS as Record<string, number | undefined>)[name];
  const node = position === undefined ? undefined : (args[position] ?? keywords.get('attribute'));
  if (!node) return items;
  const text = literalText(node);
  if (text === undefined) return derived(items);
  return (name === 'sort' ? text.split(',') : [text]).flatMap((attribute) =>
    attributePath(attribute).reduce<Flows>((flows, key) => member(flows, typeof key === 'string' ? key : null), items),
  );
}

// What is known, without evaluating, about where a value's content comes from.

interface Flow extends Omit<Reference, 'exposed'> {
  /**
   * - `exact`: the very thing at `path`, so reading into it lengthens the path.
   * - `quoted`: text in which it appears only as whole shell words.
   * - `derived`: anything else made from it.
   */
  readonly form: 'exact' | 'quoted' | 'derived';
  /** How many lists or dicts stand around it. */
  readonly layers: number;
}

export type Flows = readonly Flow[];

const as = (form: Flow['form'], flow: Flow): Flow => ({ ...flow, form, layers: 0 });

export const derived = (flows: Flows): Flows => flows.map((flow) => as('derived', flow));
export const quoted = (flows: Flows): Flows => flows.map((flow) => as('quoted', flow));
export const optional = (flows: Flows): Flows => flows.map((flow) => ({ ...flow, optional: true }));
export const wrapped = (flows: Flows): Flows => flows.map((flow) => ({ ...flow, layers: flow.layers + 1 }));

/** Printing a list escapes its items once more, which undoes their quoting. */
export const printed = (flows: Flows): Flows =>
  flows.map((flow) => (flow.form === 'quoted' && flow.layers === 0 ? flow : as('derived', flow)));

/** An entry or, with a null key, any item. One character of a quoted text is not quoted. */
export function member(flows: Flows, key: string | null = null): Flows {
  return flows.map((flow) => {
    if (flow.layers > 0) return { ...flow, layers: flow.layers - 1 };
    return flow.form === 'exact' ? { ...flow, path: [...flow.path, key] } : as('derived', flow);
  });
}

/** Some of the items, in any order. */
export const subset = (flows: Flows): Flows =>
  flows.map((flow) => (flow.form === 'quoted' && flow.layers === 0 ? as('derived', flow) : flow));

/** An operand of `+`, which joins lists as well as texts. */
export const appended = (flows: Flows): Flows =>
  flows.map((flow) => (flow.form === 'exact' && flow.layers === 0 ? as('derived', flow) : flow));

const MAX_FLOWS = 500;

/** Assignments can double the flows at each step. Past a bound, only the names they start from are kept. */
export function bounded(flows: Flows): Flows {
  const distinct = (all: Flows): Flows => [...new Map(all.map((flow) => [JSON.stringify(flow), flow])).values()];
  const kept = distinct(flows);
  return kept.length <= MAX_FLOWS
    ? kept
    : distinct(derived(kept).map((flow) => ({ ...flow, path: flow.path.slice(0, 1) })));
}
