// Finds all that a template can read. Whatever has no rule here counts as read whole and as exposed.

import { asksIfDefined } from './evaluate.ts';
import {
  appended,
  bounded,
  derived,
  type Flows,
  formatted,
  member,
  optional,
  printed,
  quoted,
  type Reader,
  subset,
  throughFilter,
  throughMethod,
  wrapped,
} from './flows.ts';
import { spend } from './limits.ts';
import { type Call, type Expression, type ExpressionOf, literalText, type Statement, type Target } from './syntax.ts';
import type { Reference } from './types.ts';

type Path = Reference['path'];
/** A name that is `partial` was set in some branches only, so it may still mean the context's entry. */
type Locals = Map<string, { flows: Flows; partial?: boolean; isLoop?: boolean }>;

const NUMERIC_OPERATORS = new Set(['-', '/', '//', '**']);

const startsWith = (path: Path, prefix: Path): boolean => prefix.every((key, index) => path[index] === key);

export function referencesOf(statements: readonly Statement[]): Reference[] {
  const finder = new Finder();
  finder.read(finder.block(statements), true);
  return finder.references();
}

class Finder implements Reader {
  private locals: Locals = new Map();
  private readonly found = new Map<string, Reference>();
  /** Reads that any longer path from the same place stands for: a loop's items, an assigned value. */
  private readonly touched: Flows[] = [];
  /** Paths whose existence the template asks about. */
  private readonly guards: Path[] = [];

  references(): Reference[] {
    const byOffset = new Map<number, Path[]>();
    for (const { offset, path } of this.found.values()) byOffset.set(offset, [...(byOffset.get(offset) ?? []), path]);
    this.read(
      this.touched.flat().filter((flow) => !byOffset.get(flow.offset)?.some((path) => startsWith(path, flow.path))),
    );
    const guarded = (path: Path): boolean => this.guards.some((guard) => startsWith(path, guard));
    spend((this.found.size * this.guards.length) / 10);
    return [...this.found.values()]
      .map((reference) => ({ ...reference, optional: reference.optional || guarded(reference.path) }))
      .sort((a, b) => a.offset - b.offset);
  }

  /** Records the flows as read whole. Nothing of them goes further, so the result is empty. */
  read(flows: Flows, isOutput = false): Flows {
    spend(10 * flows.length);
    for (const { path, offset, form, optional } of flows) {
      const key = JSON.stringify([offset, path]);
      const earlier = this.found.get(key);
      const exposed = (isOutput && form !== 'quoted') || (earlier?.exposed ?? false);
      this.found.set(key, { path, offset, exposed, optional: optional && (earlier?.optional ?? true) });
    }
    return [];
  }

  touch(flows: Flows): void {
    this.touched.push(flows);
  }

  /** What reaches the block's text. */
  block(statements: readonly Statement[]): Flows {
    return statements.flatMap((statement) => this.statement(statement));
  }

  private scoped(analyse: () => Flows): { output: Flows; locals: Locals } {
    const outer = this.locals;
    spend(outer.size);
    this.locals = new Map(outer);
    const result = { output: analyse(), locals: this.locals };
    this.locals = outer;
    return result;
  }

  private statement(statement: Statement): Flows {
    const scopedBlock = (body: readonly Statement[]): ReturnType<Finder['scoped']> =>
      this.scoped(() => this.block(body));
    switch (statement.kind) {
      case 'text':
        return [];
      case 'output':
        return printed(this.flows(statement.value));
      case 'set':
        return this.assign(statement.target, this.flows(statement.value));
      case 'capture':
        return this.assign(statement.target, scopedBlock(statement.body).output);
      case 'if': {
        this.read(this.flows(statement.test));
        const branches = [scopedBlock(statement.body), scopedBlock(statement.otherwise)];
        for (const name of new Set(branches.flatMap(({ locals }) => [...locals.keys()]))) {
          const bindings = branches.map(({ locals }) => locals.get(name));
          if (bindings[0] === bindings[1]) continue;
          const flows = bindings.flatMap((one) => (one?.isLoop ? derived(one.flows) : (one?.flows ?? [])));
          this.locals.set(name, { flows: bounded(flows), partial: bindings.some((one) => !one || one.partial) });
        }
        return branches.flatMap(({ output }) => output);
      }
      case 'for': {
        const items = member(this.flows(statement.items));
        const { output } = this.scoped(() => {
          this.assign(statement.target, items);
          if (statement.filter) this.read(this.flows(statement.filter));
          this.locals.set('loop', { flows: items, isLoop: true });
          return this.block(statement.body);
        });
        return [...output, ...scopedBlock(statement.otherwise).output];
      }
    }
  }

  private assign(target: Target, flows: Flows): Flows {
    spend(20 * flows.length);
    this.touch(flows);
    if (typeof target === 'string') this.locals.set(target, { flows: bounded(flows) });
    else for (const inner of target) this.assign(inner, member(flows));
    return [];
  }

  all(nodes: readonly (Expression | undefined)[]): Flows {
    return nodes.flatMap((node) => (node ? this.flows(node) : []));
  }

  argumentsOf(call: Call): Flows {
    return this.all([...call.args, ...call.keywords.values()]);
  }

  private named(name: string, offset: number): Flows {
    const local = this.locals.get(name);
    const own: Flows = [{ path: [name], offset, optional: local !== undefined, form: 'exact', layers: 0 }];
    if (!local) return own;
    spend(10 * local.flows.length);
    return local.isLoop ? derived(local.flows) : [...local.flows, ...(local.partial ? own : [])];
  }

  loopItems(node: Expression): Flows | undefined {
    const local = node.kind === 'name' ? this.locals.get(node.name) : undefined;
    return local?.isLoop ? local.flows : undefined;
  }

  entry(owner: Flows, key: Expression): Flows {
    this.read(this.flows(key));
    return member(owner, literalText(key) ?? null);
  }

  flows(node: Expression): Flows {
    switch (node.kind) {
      case 'literal':
        return [];
      case 'name':
        return this.named(node.name, node.offset);
      case 'list':
      case 'tuple':
        return wrapped(this.all(node.items));
      case 'dict':
        return node.pairs.flatMap(([key, value]) => [...derived(this.flows(key)), ...wrapped(this.flows(value))]);
      case 'member': {
        const [items, field] = [this.loopItems(node.target), literalText(node.key)];
        if (items && field !== undefined) return field.endsWith('item') ? items : [];
        return this.entry(this.flows(node.target), node.key);
      }
      case 'slice':
        this.read(this.all(node.bounds));
        return subset(this.flows(node.target));
      case 'not':
      case 'negative':
      case 'positive':
        return this.read(this.flows(node.operand));
      case 'arithmetic':
        return this.arithmetic(node);
      case 'and':
      case 'or': {
        const left = this.flows(node.left);
        this.read(left);
        // `and` gives its left side only when that is empty or zero.
        return [...(node.kind === 'or' ? left : []), ...this.flows(node.right)];
      }
      case 'compare': {
        const operands = node.links.map(({ operand }) => this.flows(operand));
        const key = literalText(node.first);
        const container = node.links[0]?.operator.endsWith('in') && operands[0];
        if (key !== undefined && container) this.guard(member(container, key));
        return this.read([...this.flows(node.first), ...operands.flat()]);
      }
      case 'conditional':
        this.read(this.flows(node.test));
        return this.all([node.whenTrue, node.whenFalse]);
      case 'test': {
        const subject = this.flows(node.target);
        if (asksIfDefined(node)) this.guard(subject);
        return this.read([...(asksIfDefined(node) ? optional(subject) : subject), ...this.argumentsOf(node)]);
      }
      case 'function':
        return node.name === 'range' ? this.read(this.argumentsOf(node)) : derived(this.argumentsOf(node));
      case 'method':
        return throughMethod(this, node);
      case 'filter':
        return throughFilter(this, this.flows(node.target), node);
      case 'jsonata':
        return node.query.references.flatMap(({ path: [name, ...keys], offset, exposed, optional: mayLack }) => {
          const found = keys.reduce((flows, key) => member(flows, key), this.named(name!, offset));
          const flows = mayLack ? optional(found) : found;
          return exposed ? derived(flows) : quoted(flows);
        });
    }
  }

  private guard(flows: Flows): void {
    for (const { form, path } of flows) if (form === 'exact') this.guards.push(path);
  }

  private arithmetic({ operator, left, right }: ExpressionOf<'arithmetic'>): Flows {
    if (operator === '%' && literalText(left) !== undefined) {
      return formatted(this, left, this.all(right.kind === 'tuple' ? right.items : [right]));
    }
    const operands = this.all([left, right]);
    if (NUMERIC_OPERATORS.has(operator)) return this.read(operands);
    return operator === '~' ? printed(operands) : operator === '+' ? appended(operands) : derived(operands);
  }
}
