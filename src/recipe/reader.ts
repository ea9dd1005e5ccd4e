import { messageOf } from '../common/errors.ts';
import { alternativesTo } from '../common/nearest.ts';
import { parseDuration, parseSize } from '../common/quantities.ts';
import { toText } from '../expression/index.ts';
import type { Mapping, Value } from '../expression/types.ts';
import { asSequence } from '../expression/values.ts';
import { type Context, LAUNCH_NAMES } from './contexts.ts';
import { Problems, type Text } from './diagnostics.ts';
import { compilePythonRegex } from './python-regex.ts';
import { badReferences } from './references.ts';
import { isTemplate, textOf } from './text.ts';
import { entriesOf, nodeOf, type Scalar, scalarsIn } from './tree.ts';

export function parseBoolean(text: string): boolean | undefined {
  if (/^(true|yes|y|on|1)$/i.test(text)) return true;
  return /^(false|no|n|off|0)$/i.test(text) ? false : undefined;
}

export function parseInteger(text: string): number | undefined {
  const number = /^[+-]?\d+(_\d+)*$/.test(text) ? Number(text.replaceAll('_', '')) : undefined;
  return Number.isSafeInteger(number) ? number : undefined;
}

/** How references are checked while the recipe loads. */
interface Checking {
  readonly context: Context;
  /** sflow only minds a name once it is evaluated, so in a plain recipe one under a condition only warns. */
  readonly strict: boolean;
}

/**
 * Evaluates settings and converts them. A setting that is absent, wrong, or not known until launch gives undefined,
 * and what is wrong is recorded in `problems`.
 */
export class Reader {
  constructor(
    readonly problems: Problems,
    private readonly scope: Mapping,
    private readonly checking?: Checking,
  ) {}

  /** A setting's text as far as it is known before launch, with no complaint. */
  preview(scalar: Scalar): string {
    return new Problems().attempt(() => textOf(scalar).render(this.scope)) ?? scalar.text;
  }

  /** Whether the names that a template reads exist. */
  check(text: Text): boolean {
    const bad = this.checking ? badReferences(text, this.checking.context.shape) : [];
    if (bad.length > 0) this.problems.explain(text, bad);
    const errors = bad.filter(({ conditional }) => this.checking?.strict || !conditional);
    for (const { message, at } of errors.length > 0 ? errors : bad) {
      this.problems[errors.length > 0 ? 'error' : 'warn'](message, at);
    }
    return errors.length === 0;
  }

  evaluate(text: Text): Value | undefined {
    if (text.constant) return text.source;
    if (!this.check(text) || (this.checking?.context.atLaunch && needsLaunch(text))) return undefined;
    return this.problems.attempt(() => text.evaluate(this.scope));
  }

  /** With no value, as for Jinja's `none`, a setting counts as absent. */
  string(scalar: Scalar | undefined): string | undefined {
    const value = scalar && (isTemplate(scalar) ? this.evaluate(textOf(scalar)) : scalar.text);
    return value === undefined || value === null ? undefined : toText(value);
  }

  /** Empty text counts as absent. */
  word(scalar: Scalar | undefined): string | undefined {
    return this.string(scalar)?.trim() || undefined;
  }

  /** Each item may be an expression that gives a list. Empty texts are left out. */
  strings(spec: Scalar | readonly Scalar[] | undefined): string[] {
    return [spec ?? []].flat().flatMap((scalar) => this.items(scalar));
  }

  integers(spec: Scalar | readonly Scalar[] | undefined, least = Number.MIN_SAFE_INTEGER): number[] {
    return [spec ?? []].flat().flatMap((scalar) => {
      // An expression may also print a list, or name a variable that holds its text.
      const texts = this.items(scalar).flatMap((item) => /^\s*\[(.*)\]\s*$/.exec(item)?.[1]?.split(',') ?? item);
      return texts.filter((text) => text.trim()).flatMap((text) => this.integer({ ...scalar, text }, least) ?? []);
    });
  }

  integer(scalar: Scalar | undefined, least = 1, most = Number.MAX_SAFE_INTEGER): number | undefined {
    const from = least === Number.MIN_SAFE_INTEGER ? '' : ` of at least ${least}`;
    const range = most === Number.MAX_SAFE_INTEGER ? from : ` from ${least} to ${most}`;
    return this.parse(scalar, `a whole number${range}`, (text) => {
      const number = parseInteger(text);
      return number !== undefined && number >= least && number <= most ? number : undefined;
    });
  }

  boolean(scalar: Scalar | undefined): boolean | undefined {
    return this.parse(scalar, 'true or false', parseBoolean);
  }

  size(scalar: Scalar | undefined): number | undefined {
    return this.parse(scalar, 'a size such as 16G or 4000M', parseSize);
  }

  duration(scalar: Scalar | undefined): number | undefined {
    return this.parse(scalar, 'a duration such as 90s, 30m, 2h or 1-12:00:00', parseDuration);
  }

  choice<T extends string>(scalar: Scalar | undefined, choices: readonly T[]): T | undefined {
    return this.parse(scalar, choices.join(' or '), (text) => choices.find((choice) => choice === text));
  }

  matching(scalar: Scalar | undefined, expected: string, pattern: RegExp): string | undefined {
    return this.parse(scalar, expected, (text) => (pattern.test(text) ? text : undefined));
  }

  stringsByName(spec: { readonly [name: string]: Scalar } | undefined): Readonly<Record<string, string>> {
    return Object.fromEntries(entriesOf(spec).map(({ name, spec: value }) => [name, this.string(value) ?? '']));
  }

  regex(scalar: Scalar | undefined, compile = compilePythonRegex): RegExp | undefined {
    const source = this.string(scalar);
    if (source === '') return this.problems.error('A pattern cannot be empty.', scalar?.at);
    try {
      return source === undefined ? undefined : compile(source);
    } catch (error) {
      return this.problems.error(`Invalid regular expression: ${messageOf(error)}.`, scalar?.at);
    }
  }

  parse<T>(scalar: Scalar | undefined, expected: string, convert: (text: string) => T | undefined): T | undefined {
    const text = this.string(scalar)?.trim();
    if (!scalar || text === undefined) return undefined;
    const found = isTemplate(scalar) ? `but this gives "${text}"` : `not "${text}"`;
    const hint = isTemplate(scalar) && /^-?\d+\.\d+$/.test(text) ? ' "/" gives a fraction; "//" a whole number.' : '';
    return convert(text) ?? this.problems.error(`Expected ${expected}, ${found}.${hint}`, scalar.at);
  }

  /** The member of `declared` that a scalar names. */
  lookUp<T>(scalar: Scalar | undefined, noun: string, declared: ReadonlyMap<string, T>): T | undefined {
    const name = this.string(scalar);
    if (name === undefined) return undefined;
    const message = (): string =>
      `There is no ${noun} "${name}".${alternativesTo(name, declared.keys()) || ' Declare it first.'}`;
    return declared.get(name) ?? this.problems.error(message(), scalar?.at);
  }

  private items(scalar: Scalar): string[] {
    const value = isTemplate(scalar) ? (this.evaluate(textOf(scalar)) ?? []) : scalar.text;
    return (asSequence(value) ?? [value]).map((item) => toText(item)).filter((item) => item !== '');
  }
}

function needsLaunch({ references }: Text): boolean {
  return references.some(({ path: [root] }) => LAUNCH_NAMES.some((name) => name === root));
}

/** Settings that may read what is only known at launch, such as node addresses or the unit. */
export interface Deferred<T> {
  readonly texts: readonly Text[];
  resolve(scope: Mapping): T;
  /** Tries them out before then. */
  read(reader: Reader): T;
}

export function defer<T>(spec: object, read: (reader: Reader) => T): Deferred<T> {
  return deferTexts(scalarsIn(nodeOf(spec)).filter(isTemplate).map(textOf), read);
}

/** Whether a setting differs by instance, since it reads the unit, an input or another task. */
export function isPerInstance(scalar: Scalar | undefined): scalar is Scalar {
  return scalar !== undefined && isTemplate(scalar) && needsLaunch(textOf(scalar));
}

export function deferTexts<T>(texts: readonly Text[], read: (reader: Reader) => T): Deferred<T> {
  let constant: T | undefined;
  function resolve(scope: Mapping): T {
    const problems = new Problems();
    const settings = constant ?? read(new Reader(problems, scope));
    problems.throwIfAny();
    if (texts.length === 0) constant = settings;
    return settings;
  }
  return { texts, read, resolve };
}
