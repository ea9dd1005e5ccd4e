import { inferScalar, mappingOf, toText, valuesEqual } from '../expression/index.ts';
import { Float, Mapping, Tuple, type Value, Verbatim } from '../expression/types.ts';
import { keepSecret } from './concealed.ts';
import { fail, type Problems } from './diagnostics.ts';
import type * as Format from './generated/format.ts';
import { parseBoolean } from './reader.ts';
import { isTemplate, textOf } from './text.ts';
import { childOf, entriesOf, type Named, nodeOf, scalarsIn, toPlain, type YamlNode } from './tree.ts';
import type { Position, Variable } from './types.ts';

const TYPE_NAMES: Readonly<Record<string, string>> = { str: 'string', int: 'integer', bool: 'boolean' };

/** The variables of one level. They hide those of `outer` that have the same name. */
export function readVariables(
  specs: Format.Variables | undefined,
  level: Variable['level'],
  outer: ReadonlyMap<string, Variable>,
  problems: Problems,
): Map<string, Variable> {
  return new Map(
    entriesOf(specs).map((entry) => [
      entry.name,
      { ...readVariable(entry, problems), level, hides: outer.get(entry.name) },
    ]),
  );
}

function readVariable({ name, at, spec }: Named<Format.Variable>, problems: Problems): Omit<Variable, 'level'> {
  if (name === '' || name.includes('=')) problems.error('A variable\'s name cannot be empty or hold "=".', at);
  const node = childOf(nodeOf(spec), 'value') as YamlNode;
  const type = spec.type && (TYPE_NAMES[spec.type.text] ?? spec.type.text);
  const typed = (value: Value, place: Position): Value => {
    const converted = type && value !== null ? convert(value, type) : value;
    if (converted === undefined) fail(`Variable "${name}" has type ${type}, which "${toText(value)}" is not.`, place);
    return converted;
  };

  const allowed = childOf(nodeOf(spec), 'domain');
  for (const scalar of allowed ? scalarsIn(allowed).filter(isTemplate) : []) {
    problems.error('A domain lists plain values, not expressions.', scalar.at);
  }
  const domain = (allowed?.kind === 'list' ? allowed.items : []).map(
    (item) => problems.attempt(() => typed(nodeValue(item), item.at)) ?? null,
  );
  const tracked = spec.tracked ? parseBoolean(spec.tracked.text) : true;
  if (tracked === undefined) problems.error('"tracked" is true or false, without an expression.', spec.tracked?.at);
  const secret = spec.secret ? parseBoolean(spec.secret.text) : false;
  if (secret === undefined) problems.error('"secret" is true or false, without an expression.', spec.secret?.at);
  if (secret && spec.tracked && tracked)
    problems.error('A secret is never tracked. Leave "tracked" out.', spec.tracked.at);

  function evaluate(scope: Mapping): Value {
    const untyped = nodeValue(node, scope);
    if (secret) keepSecret(name, toText(untyped));
    const value = typed(untyped, node.at);
    if (domain.length > 0 && !domain.some((item) => valuesEqual(item, value) || toText(item) === toText(value))) {
      const hint = node.at.file === '--set' ? ` To replace the domain, write --set '${name}=[${toText(value)}]'.` : '';
      fail(`Variable "${name}" is ${toText(value)}, outside its domain ${toText(domain)}.${hint}`, node.at);
    }
    return value;
  }
  return {
    name,
    at,
    domain,
    evaluate,
    tracked: !secret && tracked !== false,
    secret: secret === true,
    isGiven: node.at.file === '--set',
    source: node.kind === 'scalar' ? node.text : JSON.stringify(toPlain(node)),
    texts: scalarsIn(node).filter(isTemplate).map(textOf),
  };
}

function nodeValue(node: YamlNode, scope?: Mapping): Value {
  if (node.kind === 'null') return null;
  if (node.kind === 'list') return node.items.map((item) => nodeValue(item, scope));
  if (node.kind === 'map') {
    return mappingOf(new Map([...node.entries].map(([key, { value }]) => [key, nodeValue(value, scope)])));
  }
  if (scope && isTemplate(node)) return textOf(node).evaluate(scope);
  return node.plain ? inferScalar(node.text) : node.text;
}

function convert(value: Value, type: string): Value | undefined {
  if (type === 'list') return Array.isArray(value) || value instanceof Tuple ? value : undefined;
  if (type === 'dict') return value instanceof Mapping ? value : undefined;
  if (type === 'string') return toText(value);
  const text = toText(value).trim();
  if (type === 'boolean') return parseBoolean(text);
  const digits = text.replace(/(?<=\d)_(?=\d)/g, '');
  if (type === 'float') {
    if (value instanceof Float) return value;
    return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(digits)
      ? new Verbatim(text, new Float(Number(digits)))
      : undefined;
  }
  if (!/^[+-]?\d+$/.test(digits)) return undefined;
  const integer = Number.isSafeInteger(Number(digits)) ? Number(digits) : BigInt(digits);
  return String(integer) === text ? integer : new Verbatim(text, integer);
}
