// Turns a template's statements into closures.

import { ownEntry } from '../common/collections.ts';
import { concatenate } from './arithmetic.ts';
import { compileExpression, type Evaluator } from './evaluate.ts';
import { Cycler } from './library/methods.ts';
import { at, deeper, fail, metered, spend, spendCharacters } from './limits.ts';
import { referencesOf } from './references.ts';
import { parseTemplate } from './statements.ts';
import type { Statement, Target } from './syntax.ts';
import { toText } from './text.ts';
import { Mapping, type Reference, type Template, type Value } from './types.ts';
import { asSequence, Dict, isTruthy, itemsOf, pairsOf } from './values.ts';

type Renderer = (scope: Mapping) => string;

const SOURCE_CHARACTERS_PER_STEP = 8;

/** The names that `set` and `for` bind. */
class Locals extends Mapping {
  private readonly values = new Map<string, Value>();

  constructor(private readonly outer: Mapping) {
    super();
  }

  get(key: string): Value | undefined {
    const value = this.values.get(key);
    return value === undefined ? this.outer.get(key) : value;
  }

  keys(): readonly string[] {
    return [...this.values.keys(), ...this.outer.keys()];
  }

  override attributeOf(key: string, attribute: string): Value | undefined {
    return this.values.has(key) ? undefined : this.outer.attributeOf?.(key, attribute);
  }

  assign(target: Target, value: Value): this {
    if (typeof target === 'string') this.values.set(target, value);
    else {
      const items = itemsOf(value);
      if (items.length !== target.length) fail(`Cannot unpack ${items.length} values into ${target.length} names.`);
      for (const [index, inner] of target.entries()) this.assign(inner, items[index]!);
    }
    return this;
  }
}

const LOOP_FIELDS: Record<string, (index: number, items: readonly Value[]) => Value | undefined> = {
  index: (index) => index + 1,
  index0: (index) => index,
  revindex: (index, items) => items.length - index,
  revindex0: (index, items) => items.length - index - 1,
  first: (index) => index === 0,
  last: (index, items) => index === items.length - 1,
  length: (_, items) => items.length,
  previtem: (index, items) => items[index - 1],
  nextitem: (index, items) => items[index + 1],
};

class Loop extends Cycler {
  constructor(
    private readonly index: number,
    private readonly items: readonly Value[],
  ) {
    super();
  }

  get(key: string): Value | undefined {
    return ownEntry(LOOP_FIELDS, key)?.(this.index, this.items);
  }

  keys(): readonly string[] {
    return Object.keys(LOOP_FIELDS).filter((key) => this.get(key) !== undefined);
  }

  cycle(values: readonly Value[]): Value {
    const value = values[this.index % values.length];
    return value === undefined ? fail('loop.cycle needs values to cycle through.') : value;
  }
}

/** A block whose assignments end with it. */
function compileScoped(statements: readonly Statement[]): Renderer {
  const render = compileBlock(statements);
  const mayAssign = statements.some(({ kind }) => kind !== 'text' && kind !== 'output');
  return mayAssign ? (scope) => render(new Locals(scope)) : render;
}

function compileBlock(statements: readonly Statement[]): Renderer {
  const parts = statements.map(compileStatement);
  if (parts.length === 1 && parts[0]) return parts[0];
  return (scope) => {
    let text = '';
    for (const part of parts) text = concatenate(text, part(scope));
    return text;
  };
}

function compileStatement(statement: Statement): Renderer {
  const { offset } = statement;
  switch (statement.kind) {
    case 'text':
      return () => statement.text;
    case 'output': {
      const value = compileExpression(statement.value);
      return (scope) => toText(value(scope));
    }
    case 'if': {
      const test = compileExpression(statement.test);
      const [body, otherwise] = [compileBlock(statement.body), compileBlock(statement.otherwise)];
      return (scope) => (isTruthy(test(scope)) ? body(scope) : otherwise(scope));
    }
    case 'for':
      return compileLoop(statement);
    case 'set':
    case 'capture': {
      const read = statement.kind === 'set' ? compileExpression(statement.value) : compileScoped(statement.body);
      return (scope) => {
        const value = read(scope);
        at(offset);
        (scope as Locals).assign(statement.target, value);
        return '';
      };
    }
  }
}

function compileLoop(loop: Statement & { kind: 'for' }): Renderer {
  const { target, offset } = loop;
  const source = compileExpression(loop.items);
  const filter = loop.filter && compileExpression(loop.filter);
  const [body, otherwise] = [compileBlock(loop.body), compileScoped(loop.otherwise)];
  return (scope) => {
    const bind = (item: Value): Locals => {
      at(offset);
      return new Locals(scope).assign(target, item);
    };
    const value = source(scope);
    at(offset);
    const all = itemsOf(value);
    spend((all.length * loop.size) / SOURCE_CHARACTERS_PER_STEP);
    const items = filter ? all.filter((item) => isTruthy(filter(bind(item)))) : all;
    let text = '';
    for (const [index, item] of items.entries()) {
      text = concatenate(text, body(bind(item).assign('loop', new Loop(index, items))));
    }
    return items.length === 0 ? otherwise(scope) : text;
  };
}

const NO_REFERENCES: readonly Reference[] = [];

/** Throws an ExpressionError for every mistake that can be found without data. */
export function compileTemplate(source: string): Template {
  if (source.includes('${{')) return metered(compile, source);
  const text = (): string => source;
  return { source, constant: true, references: NO_REFERENCES, render: text, evaluate: text };
}

function compile(source: string): Template {
  const statements = parseTemplate(source);
  const [first] = statements;
  const sole = statements.length === 1 && first?.kind === 'output' ? compileExpression(first.value) : undefined;
  const text = sole ? (scope: Mapping) => toText(sole(scope)) : compileScoped(statements);
  const value: Evaluator = sole ? (scope) => weighed(sole(scope), 0) : text;
  return {
    source,
    constant: false,
    references: referencesOf(statements),
    render: (scope) => metered(text, scope),
    evaluate: (scope) => metered(value, scope),
  };
}

/** `[[0] * 1000] * 1000` is cheap to make. Its whole size is counted here, since callers walk it with no limit. */
function weighed(value: Value, depth: number): Value {
  if (typeof value === 'string') spendCharacters(value.length);
  const children = value instanceof Dict ? pairsOf(value) : asSequence(value);
  if (children) for (const child of children) weighed(child, deeper(depth));
  return value;
}
