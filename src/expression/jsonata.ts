// Expressions that begin with `$`.
import { createContext, Script } from 'node:vm';
import type { Expression, JsonataError } from 'jsonata';
import { sum } from '../common/collections.ts';
import { didYouMean } from '../common/nearest.ts';
import { missingMember } from './access.ts';
import { derived } from './derivation.ts';
import { fromJson, toJson } from './json.ts';
import { type AstNode, claimInputs, type Input, UNAVAILABLE } from './jsonata-inputs.ts';
import { unclosed } from './lexer.ts';
import { shellWord } from './library/filters.ts';
import {
  at,
  checkCharacters,
  deeper,
  fail,
  MAX_DEPTH,
  overLimit,
  spend,
  spendCharacters,
  spendItems,
  stepsSpent,
  tooDeep,
} from './limits.ts';
import loadJsonata from './load-jsonata.cts';
import { toText } from './text.ts';
import { ExpressionError, Mapping, type Reference, type Value } from './types.ts';
import { asSequence, lengthOf } from './values.ts';

export interface Query {
  readonly references: readonly Reference[];
  evaluate(scope: Mapping): Value;
}

const MAX_CLOSERS_TRIED = 100;
const BASE_SECONDS = 2;
/** Large inputs earn more time, so that a busy machine does not refuse them. */
const INPUT_STEPS_PER_SECOND = 20_000;
const STEPS_PER_NODE = 8;
/** A name deeper than this may be applied to each item of a list, which only the data can tell. */
const REFERENCE_LENGTH = 2;

/** The expression runs from `start` to the first `}}` before which it is complete, so JSONata's own parser finds its end. */
export function parseQuery(source: string, opening: number, start: number): { query: Query; end: number } {
  let mistake: ExpressionError | undefined;
  let closer = source.indexOf('}}', start);
  for (let tried = 0; closer >= 0 && tried < MAX_CLOSERS_TRIED; tried++, closer = source.indexOf('}}', closer + 1)) {
    const end = source[closer - 1] === '-' ? closer - 1 : closer;
    const text = source.slice(start, end);
    let expression: Expression;
    try {
      expression = loadJsonata()(text);
    } catch (error) {
      mistake = located(error, start, text.trimEnd().length);
      const { code, token } = error as JsonataError;
      const cutShort = /^S0(101|105|106|203|207|302)$/.test(code) || token === '(end)';
      const nextOpening = source.indexOf('${{', closer);
      if (cutShort && (code !== 'S0203' || nextOpening < 0 || source.indexOf('}}', closer + 1) < nextOpening)) continue;
      throw mistake;
    }
    at(start);
    return { query: queryOf(expression, start, text.length), end };
  }
  throw mistake ?? unclosed(opening, '}}');
}

function located(error: unknown, start: number, length: number): ExpressionError {
  if (error instanceof ExpressionError) return error;
  const { message, position = 1 } = error as JsonataError;
  if (error instanceof RangeError && /stack/.test(message)) return new ExpressionError(tooDeep(), start);
  return new ExpressionError(
    `JSONata: ${String(message).slice(0, 300)}`,
    start + Math.max(0, Math.min(position - 1, length)),
  );
}

function queryOf(expression: Expression, start: number, length: number): Query {
  const inputs = claimInputs(expression.ast() as AstNode, start);
  const meter = { depth: 0 };
  confine(expression, meter);
  return {
    references: inputs.map(({ names, offset, exposed, optional }) => ({
      path: names.slice(0, REFERENCE_LENGTH),
      offset,
      exposed,
      optional,
    })),
    evaluate(scope) {
      const absent: { input: Input; describe: () => string }[] = [];
      const stepsBefore = stepsSpent();
      const document = Object.create(null);
      for (const input of inputs) {
        at(input.offset);
        const taken = take(scope, input.names, '', (describe) => absent.push({ input, describe }));
        if (taken) document[input.slot] = (taken as Record<string, unknown>)[input.names[0]!];
      }
      at(start);
      meter.depth = 0;
      const seconds = BASE_SECONDS + Math.floor((stepsSpent() - stepsBefore) / INPUT_STEPS_PER_SECOND);
      let result: unknown;
      try {
        // Bindings, even none, give each evaluation its own variables.
        result = withDeadline(seconds, () => expression.evaluate(document, {}));
      } catch (error) {
        throw located(error, start, length);
      }
      if (result !== undefined) return derived(fromJson(checked(result, 0)), document);
      const [cause] = absent;
      if (cause) at(cause.input.offset);
      return fail(`The JSONata expression has no result.${cause ? ` ${cause.describe()}` : ''}`);
    },
  };
}

/** The part of `value` that `names` lead to, in its original shape. JSONata applies a name to each item of a list. */
function take(value: Value, names: readonly string[], label: string, note: (describe: () => string) => void): unknown {
  const [name, attribute, ...beyond] = names;
  if (name === undefined) return toJson(value);
  const items = asSequence(value);
  if (items) {
    spendItems(items.length);
    return items.map((item) => take(item, names, label, note) ?? null);
  }
  const entry = value instanceof Mapping ? value.get(name) : undefined;
  if (entry === undefined || !(value instanceof Mapping)) {
    const undefinedName = (): string => `"${name}" is not defined.${didYouMean(name, (value as Mapping).keys())}`;
    note(label === '' ? undefinedName : missingMember(value, name, label).describe);
    return undefined;
  }
  const inner = label === '' ? name : `${label}.${name}`;
  const isOwn = attribute === undefined || (entry instanceof Mapping && entry.get(attribute) !== undefined);
  const extra = isOwn ? undefined : value.attributeOf?.(name, attribute);
  if (attribute !== undefined && extra !== undefined)
    return { [name]: { [attribute]: take(extra, beyond, inner, note) } };
  const taken = take(entry, names.slice(1), inner, note);
  return taken === undefined ? undefined : { [name]: taken };
}

function confine(expression: Expression, meter: { depth: number }): void {
  for (const name of UNAVAILABLE) expression.assign(name, undefined);
  expression.registerFunction(
    'quote',
    (value) => (value === undefined ? undefined : shellWord(toText(fromJson(checked(value, 0))))),
    '<x-:s>',
  );
  // JSONata's own two would build the text before its size could be refused.
  expression.registerFunction(
    'pad',
    (text, width, fill) => {
      if (text === undefined) return undefined;
      spendCharacters(Math.abs(width));
      const padding = ''.padEnd(Math.abs(width) - lengthOf(text), fill || ' ');
      return width > 0 ? text + padding : padding + text;
    },
    '<s-ns?:s>',
  );
  expression.registerFunction(
    'join',
    (texts: string[] | undefined, separator = '') => {
      if (texts === undefined) return undefined;
      checkCharacters(sum(texts.map(({ length }) => length)) + (texts.length - 1) * separator.length);
      return texts.join(separator);
    },
    '<a<s>s?:s>',
  );
  expression.assign('__evaluate_entry', (node: AstNode) => {
    if (++meter.depth > MAX_DEPTH) fail(tooDeep());
    // A call of the author's own function costs many times what a plain node does.
    spend(node.type === 'lambda' ? 5 * STEPS_PER_NODE : STEPS_PER_NODE);
  });
  expression.assign('__evaluate_exit', (_node: AstNode, _input: unknown, _environment: unknown, result: unknown) => {
    meter.depth--;
    if (typeof result === 'string') spendCharacters(result.length);
    else if (Array.isArray(result)) spendItems(result.length);
  });
}

function checked(data: unknown, depth: number): unknown {
  if (typeof data === 'string') spendCharacters(data.length);
  const { _jsonata_function, _jsonata_lambda } = Object(data);
  if (typeof data === 'function' || _jsonata_function || _jsonata_lambda) fail('JSONata gave a function, not a value.');
  if (typeof data === 'object' && data !== null) {
    for (const item of Array.isArray(data) ? data : Object.values(data)) checked(item, deeper(depth));
  }
  return data;
}

let watchdog: { script: Script; context: { work?: () => unknown } } | undefined;

/** Counting steps cannot stop a regular expression that backtracks. Only a script's timeout can. */
function withDeadline(seconds: number, work: () => unknown): unknown {
  watchdog ??= { script: new Script('work()'), context: createContext({}) };
  watchdog.context.work = work;
  try {
    return watchdog.script.runInContext(watchdog.context, { timeout: seconds * 1000 });
  } catch (error) {
    if ((error as JsonataError).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    return fail(overLimit('The JSONata expression', seconds, 'seconds'));
  }
}
