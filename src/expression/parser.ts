// Jinja's expression grammar, from the loosest binding to the tightest.
import type { Token } from './lexer.ts';
import { MAX_DEPTH, tooDeep } from './limits.ts';
import { type Call, type Comparison, type Expression, literalText, type Operator, type Target } from './syntax.ts';
import { ExpressionError, type Value } from './types.ts';

// As in Jinja, and unlike Python, `**` groups from the left and binds looser than a sign.
const OPERATOR_LEVELS: readonly (readonly Operator[])[] = [['+', '-'], ['~'], ['*', '/', '//', '%'], ['**']];
const COMPARISONS = ['==', '!=', '<', '<=', '>', '>=', 'in'];
const CONSTANTS = new Map<string, Value>(
  Object.entries({ true: true, True: true, false: false, False: false, none: null, None: null }),
);

export class Parser {
  private index = 0;
  private depth = 0;

  constructor(
    private readonly tokens: readonly Token[],
    private readonly end: Token,
  ) {}

  get next(): Token {
    return this.tokens[this.index] ?? this.end;
  }

  /** Takes the next token if it is this word or symbol. */
  accept(text: string): boolean {
    if (this.next.text !== text) return false;
    this.index++;
    return true;
  }

  expect(text: string): void {
    if (!this.accept(text)) this.unexpected(`"${text}"`);
  }

  expectEnd(): void {
    if (this.next.kind !== 'end') this.unexpected(`an operator or "${this.end.text.slice(-2)}"`);
  }

  /** One expression, or several with commas as a tuple. */
  expressions(inlineIf = true): Expression {
    const { offset } = this.next;
    const one = (): Expression => (inlineIf ? this.expression() : this.logical('or'));
    const items: [Expression, ...Expression[]] = [one()];
    if (this.next.text !== ',') return items[0];
    while (this.accept(',') && this.next.kind !== 'end' && !this.sees(')')) items.push(one());
    return { kind: 'tuple', items, offset };
  }

  targets(): Target {
    const one = (): Target => {
      if (!this.accept('(')) return this.name();
      const inner = this.nested(() => this.targets());
      this.expect(')');
      return inner;
    };
    const targets: [Target, ...Target[]] = [one()];
    if (!this.sees(',')) return targets[0];
    while (this.accept(',') && !this.sees('in', '=', ')')) targets.push(one());
    return targets;
  }

  expression(): Expression {
    return this.nested(() => {
      let node = this.logical('or');
      for (let { offset } = this.next; this.accept('if'); { offset } = this.next) {
        const test = this.logical('or');
        const whenFalse = this.accept('else') ? this.expression() : undefined;
        node = { kind: 'conditional', test, whenTrue: node, whenFalse, offset };
      }
      return node;
    });
  }

  private logical(kind: 'and' | 'or'): Expression {
    const operand = (): Expression => (kind === 'or' ? this.logical('and') : this.negation());
    let left = operand();
    while (this.accept(kind)) left = { kind, left, right: operand(), offset: left.offset };
    return left;
  }

  private negation(): Expression {
    const { offset } = this.next;
    if (this.accept('not')) return { kind: 'not', operand: this.nested(() => this.negation()), offset };
    const first = this.arithmetic(0);
    const links = [];
    while (this.sees(...COMPARISONS, 'not')) {
      const token = this.take();
      if (token.text === 'not') this.expect('in');
      const operator = (token.text === 'not' ? 'not in' : token.text) as Comparison;
      links.push({ operator, operand: this.arithmetic(0), offset: token.offset });
    }
    return links.length === 0 ? first : { kind: 'compare', first, links, offset };
  }

  private arithmetic(level: number): Expression {
    const operators = OPERATOR_LEVELS[level];
    if (!operators) return this.filtered(this.signed());
    let left = this.arithmetic(level + 1);
    while (this.sees(...operators)) {
      const { text, offset } = this.take();
      left = { kind: 'arithmetic', operator: text as Operator, left, right: this.arithmetic(level + 1), offset };
    }
    return left;
  }

  private filtered(operand: Expression): Expression {
    let target = operand;
    for (;;) {
      if (this.accept('|')) {
        const { offset } = this.next;
        target = { kind: 'filter', target, offset, ...this.call(this.name()) };
      } else if (this.accept('is')) target = this.test(target);
      else return target;
    }
  }

  private test(target: Expression): Expression {
    const negated = this.accept('not');
    const { offset } = this.next;
    const name = this.name();
    const startsValue = this.next.kind === 'name' || this.next.kind === 'literal' || this.sees('[', '{');
    const bareArgument = startsValue && !this.sees('else', 'or', 'and', 'if', 'is');
    const call = bareArgument ? { name, args: [this.postfix(this.primary())], keywords: new Map() } : this.call(name);
    const test: Expression = { kind: 'test', target, offset, ...call };
    return negated ? { kind: 'not', operand: test, offset } : test;
  }

  private signed(): Expression {
    if (!this.sees('-', '+')) return this.postfix(this.primary());
    const { text, offset } = this.take();
    return { kind: text === '-' ? 'negative' : 'positive', operand: this.nested(() => this.signed()), offset };
  }

  private postfix(primary: Expression): Expression {
    let node = primary;
    for (;;) {
      if (this.accept('.')) {
        const { offset, value } = this.next;
        const key = typeof value === 'number' ? this.take().value : this.name();
        node = { kind: 'member', target: node, key: { kind: 'literal', value: key, offset }, offset };
      } else if (this.accept('[')) node = this.subscript(node);
      else if (this.sees('(')) node = this.called(node);
      else return node;
    }
  }

  private called(callee: Expression): Expression {
    const { offset } = callee;
    if (callee.kind === 'name') return { kind: 'function', offset, ...this.call(callee.name) };
    const method = callee.kind === 'member' ? literalText(callee.key) : undefined;
    if (callee.kind !== 'member' || method === undefined) {
      throw new ExpressionError('Only functions and methods can be called.', this.next.offset);
    }
    return { kind: 'method', target: callee.target, offset, ...this.call(method) };
  }

  private subscript(target: Expression): Expression {
    const { offset } = this.next;
    if (this.sees(']')) this.unexpected('an index');
    const bound = (): Expression =>
      this.sees(':', ']') ? { kind: 'literal', value: null, offset } : this.expressions();
    const bounds: [Expression, ...Expression[]] = [bound()];
    while (bounds.length < 3 && this.accept(':')) bounds.push(bound());
    this.expect(']');
    if (bounds.length > 1) return { kind: 'slice', target, bounds, offset };
    return { kind: 'member', target, key: bounds[0], offset };
  }

  private call(name: string): Call {
    const call: Call = { name, args: [], keywords: new Map() };
    if (!this.accept('(')) return call;
    this.separated(')', () => {
      if (this.next.kind === 'name' && this.tokens[this.index + 1]?.text === '=') {
        if (call.keywords.has(this.next.text)) this.unexpected('each argument once');
        const keyword = this.name();
        this.expect('=');
        call.keywords.set(keyword, this.expression());
      } else if (call.keywords.size > 0) this.unexpected('another named argument');
      else call.args.push(this.expression());
    });
    return call;
  }

  private primary(): Expression {
    const { kind, text, offset } = this.next;
    if (kind === 'name') {
      const value = CONSTANTS.get(this.take().text);
      return value === undefined ? { kind, name: text, offset } : { kind: 'literal', value, offset };
    }
    if (kind === 'literal') {
      let { value } = this.take();
      while (typeof value === 'string' && typeof this.next.value === 'string') value += this.take().value as string;
      return { kind, value, offset };
    }
    if (this.accept('[')) return { kind: 'list', items: this.separated(']', () => this.expression()), offset };
    if (this.accept('{')) return { kind: 'dict', pairs: this.separated('}', () => this.pair()), offset };
    if (!this.accept('(')) this.unexpected('a value');
    const inner: Expression = this.sees(')') ? { kind: 'tuple', items: [], offset } : this.expressions();
    this.expect(')');
    return inner;
  }

  private pair(): [Expression, Expression] {
    const key = this.expression();
    this.expect(':');
    return [key, this.expression()];
  }

  private separated<Item>(closer: string, parse: () => Item): Item[] {
    const items: Item[] = [];
    while (!this.accept(closer)) {
      items.push(parse());
      if (!this.accept(',') && !this.sees(closer)) this.unexpected(`"," or "${closer}"`);
    }
    return items;
  }

  private nested<Result>(parse: () => Result): Result {
    if (++this.depth > MAX_DEPTH) throw new ExpressionError(tooDeep(), this.next.offset);
    const result = parse();
    this.depth--;
    return result;
  }

  private name(): string {
    return this.next.kind === 'name' ? this.take().text : this.unexpected('a name');
  }

  private sees(...texts: string[]): boolean {
    return texts.includes(this.next.text);
  }

  private take(): Token {
    const { next } = this;
    this.index++;
    return next;
  }

  private unexpected(wanted: string): never {
    throw new ExpressionError(`Expected ${wanted}, found "${this.next.text.slice(0, 40)}".`, this.next.offset);
  }
}
