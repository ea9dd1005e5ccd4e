// Turns an expression's syntax tree into closures.
import { didYouMean } from '../common/nearest.ts';
import { memberOf, missingMember, sliceOf } from './access.ts';
import { arithmetic } from './arithmetic.ts';
import { comparisons } from './comparison.ts';
import { derived } from './derivation.ts';
import { type Builtin, lookUp, NO_KEYWORDS } from './library/builtin.ts';
import { filters, withDefault } from './library/filters.ts';
import { functions } from './library/functions.ts';
import { methodNamed } from './library/methods.ts';
import { tests } from './library/tests.ts';
import { at, MAX_DEPTH, tooDeep } from './limits.ts';
import { type Call, type Expression, type ExpressionOf, literalText } from './syntax.ts';
import { ExpressionError, Float, Mapping, Tuple, type Value } from './types.ts';
import { Dict, expectNumber, isTruthy, Missing, present } from './values.ts';

export type Evaluator = (scope: Mapping) => Value;
type Lookup = (scope: Mapping) => Value | Missing;

export function compileExpression(node: Expression, depth = 0): Evaluator {
  if (depth > MAX_DEPTH) throw new ExpressionError(tooDeep(), node.offset);
  const compile = (child: Expression): Evaluator => compileExpression(child, depth + 1);
  const { offset } = node;
  switch (node.kind) {
    case 'literal': {
      const { value } = node;
      return () => value;
    }
    case 'list':
    case 'tuple': {
      const items = node.items.map(compile);
      const list = (scope: Mapping): Value[] => items.map((item) => item(scope));
      return node.kind === 'list' ? list : (scope) => new Tuple(list(scope));
    }
    case 'dict': {
      const pairs = node.pairs.map(([key, value]) => [compile(key), compile(value)] as const);
      return (scope) => {
        const entries = pairs.map(([key, value]) => [key(scope), value(scope)] as const);
        at(offset);
        return new Dict(entries);
      };
    }
    case 'slice': {
      const [target, bounds] = [compile(node.target), node.bounds.map(compile)];
      return (scope) => {
        const value = target(scope);
        const [start = null, stop, step] = bounds.map((bound) => bound(scope));
        at(offset);
        return derived(sliceOf(value, start, stop, step), value);
      };
    }
    case 'not': {
      const operand = compile(node.operand);
      return (scope) => !isTruthy(operand(scope));
    }
    case 'negative':
    case 'positive': {
      const [operand, sign] = [compile(node.operand), node.kind === 'negative' ? -1 : 1];
      return (scope) => {
        const value = operand(scope);
        at(offset);
        const number = expectNumber(value);
        return number instanceof Float ? new Float(sign * number.value) : arithmetic['*'](sign, number);
      };
    }
    case 'arithmetic': {
      const [left, right, operate] = [compile(node.left), compile(node.right), arithmetic[node.operator]];
      return (scope) => {
        const a = left(scope);
        const b = right(scope);
        at(offset);
        return derived(operate(a, b), a, b);
      };
    }
    case 'and':
    case 'or': {
      const [left, right, decisive] = [compile(node.left), compile(node.right), node.kind === 'or'];
      return (scope) => {
        const value = left(scope);
        return isTruthy(value) === decisive ? value : right(scope);
      };
    }
    case 'compare': {
      const first = compile(node.first);
      const links = node.links.map((link) => ({ ...link, operand: compile(link.operand) }));
      return (scope) => {
        let left = first(scope);
        for (const link of links) {
          const right = link.operand(scope);
          at(link.offset);
          if (!comparisons[link.operator](left, right)) return false;
          left = right;
        }
        return true;
      };
    }
    case 'conditional': {
      const [test, whenTrue] = [compile(node.test), compile(node.whenTrue)];
      const whenFalse = node.whenFalse ? compile(node.whenFalse) : () => '';
      return (scope) => (isTruthy(test(scope)) ? whenTrue(scope) : whenFalse(scope));
    }
    case 'jsonata':
      return node.query.evaluate;
    default: {
      const lookup = compileLookup(node, depth);
      return (scope) => present(lookup(scope));
    }
  }
}

/** For the places where a value may be undefined. A `Missing` comes back with its place noted by `at`. */
function compileLookup(node: Expression, depth: number): Lookup {
  if (depth > MAX_DEPTH) throw new ExpressionError(tooDeep(), node.offset);
  at(node.offset);
  switch (node.kind) {
    case 'name':
      return compileName(node);
    case 'member':
      return compileMember(node, depth + 1);
    case 'conditional': {
      const [test, whenTrue] = [compileExpression(node.test, depth + 1), compileLookup(node.whenTrue, depth + 1)];
      const noElse = new Missing(() => 'The condition is false and there is no "else".');
      const whenFalse = node.whenFalse ? compileLookup(node.whenFalse, depth + 1) : () => noElse;
      return (scope) => (isTruthy(test(scope)) ? whenTrue(scope) : whenFalse(scope));
    }
    case 'function':
      if (Object.hasOwn(filters, node.name)) {
        throw new ExpressionError(`${node.name} is a filter: write "value | ${node.name}".`, node.offset);
      }
      return compileCall(node, lookUp(functions, 'function', node.name), () => null, depth + 1);
    case 'method':
      return compileCall(node, methodNamed(node.name), compileExpression(node.target, depth + 1), depth + 1);
    case 'test': {
      const test = lookUp(tests, 'test', node.name);
      const compile = asksIfDefined(node) ? compileLookup : compileExpression;
      return compileCall(node, test, compile(node.target, depth + 1), depth + 1);
    }
    case 'filter': {
      const filter = lookUp(filters, 'filter', node.name);
      if (filter === withDefault) return compileDefault(node, depth + 1);
      checkNamedBuiltin(node);
      return compileCall(node, filter, compileExpression(node.target, depth + 1), depth + 1);
    }
    default:
      return compileExpression(node, depth);
  }
}

export const asksIfDefined = (test: Call): boolean => test.name === 'defined' || test.name === 'undefined';

function compileName({ name, offset }: ExpressionOf<'name'>): Lookup {
  return (scope) => {
    const value = scope.get(name);
    if (value !== undefined) return value;
    at(offset);
    return new Missing(() => `"${name}" is not defined.${didYouMean(name, scope.keys())}`);
  };
}

/** A whole chain `a.b.c` at once, because `a` may have attributes for its entry `b`: `variables.X.domain`. */
function compileMember(node: ExpressionOf<'member'>, depth: number): Lookup {
  const chain: ExpressionOf<'member'>[] = [];
  let root: Expression = node;
  for (; root.kind === 'member'; root = root.target) chain.push(root);
  if (depth + chain.length > MAX_DEPTH) throw new ExpressionError(tooDeep(), node.offset);
  const links = chain.reverse().map((link) => ({ link, key: compileExpression(link.key, depth) }));
  const [start, rootName] = [compileLookup(root, depth + chain.length), root.kind === 'name' ? root.name : null];
  return (scope) => {
    let owner = start(scope);
    if (owner instanceof Missing) return owner;
    let container: Value = scope;
    let ownerKey: Value = rootName;
    for (const { link, key: readKey } of links) {
      const key = readKey(scope);
      at(link.offset);
      let value: Value | undefined = memberOf(owner, key);
      if (value === undefined && container instanceof Mapping && typeof ownerKey === 'string') {
        if (typeof key === 'string') value = container.attributeOf?.(ownerKey, key);
      }
      if (value === undefined) return missingMember(owner, key, labelOf(link.target));
      container = owner;
      ownerKey = key;
      owner = value;
    }
    return owner;
  };
}

function labelOf(node: Expression): string | undefined {
  if (node.kind !== 'member') return node.kind === 'name' ? node.name : undefined;
  const owner = labelOf(node.target);
  const key = node.key.kind === 'literal' ? node.key.value : undefined;
  return owner && (typeof key === 'string' ? `${owner}.${key}` : `${owner}[${typeof key === 'number' ? key : '...'}]`);
}

function compileDefault(node: ExpressionOf<'filter'>, depth: number): Lookup {
  withDefault.check(node.name, node.args.length, node.keywords.keys());
  const [fallbackNode = node.keywords.get('default_value'), flagNode = node.keywords.get('boolean')] = node.args;
  const subject = compileLookup(node.target, depth);
  const fallback = fallbackNode ? compileLookup(fallbackNode, depth) : () => '';
  const replacesFalse = flagNode ? compileExpression(flagNode, depth) : () => false;
  return (scope) => {
    const value = subject(scope);
    return value instanceof Missing || (isTruthy(replacesFalse(scope)) && !isTruthy(value)) ? fallback(scope) : value;
  };
}

/** `map('uper')` and `select('od')` are mistakes that need no data to be found. */
function checkNamedBuiltin({ name, args }: Call): void {
  const selects = /^(?:select|reject)(attr)?$/.exec(name);
  const argument = name === 'map' ? args[0] : selects ? args[selects[1] ? 1 : 0] : undefined;
  const named = literalText(argument);
  if (!argument || named === undefined) return;
  at(argument.offset);
  lookUp<unknown>(selects ? tests : filters, selects ? 'test' : 'filter', named);
}

function compileCall<Subject>(
  node: Call & { offset: number },
  builtin: Builtin<Subject>,
  subject: (scope: Mapping) => Subject,
  depth: number,
): Lookup {
  const { offset } = node;
  at(offset);
  builtin.check(node.name, node.args.length, node.keywords.keys());
  const args = node.args.map((argument) => compileExpression(argument, depth));
  const keywords = Array.from(node.keywords, ([name, value]) => [name, compileExpression(value, depth)] as const);
  return (scope) => {
    const value = subject(scope);
    const values = args.map((argument) => argument(scope));
    const named = keywords.length === 0 ? NO_KEYWORDS : new Map(keywords.map(([name, read]) => [name, read(scope)]));
    at(offset);
    return derived(builtin.call(value, values, named), value, values, named);
  };
}
