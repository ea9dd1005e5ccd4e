import { at, fail, MAX_DIGITS } from './limits.ts';
import { ExpressionError, Float, type Value } from './types.ts';
import { integer, integerTooLarge } from './values.ts';

export interface Token {
  kind: 'name' | 'literal' | 'symbol' | 'end';
  text: string;
  value: Value;
  offset: number;
}

const SPACE = /\s+/y;
const NAME = /[A-Za-z_\u00c0-\u1fff\u3040-\ud7ff][\w\u00c0-\u1fff\u3040-\ud7ff]*/y;
// After a dot, digits are an index: `rows.0.1`.
const FLOAT = /(?<!\.)\d+(?:_\d+)*(?:(?:\.\d+(?:_\d+)*)?e[+-]?\d+|\.\d+(?:_\d+)*)/iy;
const INTEGER = /0b(?:_?[01])+|0o(?:_?[0-7])+|0x(?:_?[\da-f])+|[1-9]\d*(?:_\d+)*|0(?:_?0)*/iy;
const TEXT = /'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*"/sy;
const SYMBOL = /\/\/|\*\*|[=!<>]=|[-+*/%~<>=.:|,()[\]{}]/y;
const CLOSERS = { '}}': /-?\}\}/y, '%}': /[-+]?%\}/y };
const ADVICE: Record<string, string> = {
  '&': ' Write "and".',
  '!': ' Write "not".',
  '?': ' Write "a if condition else b".',
  $: ' Names take no "$" here; an expression is JSONata only when it begins with "$".',
};

/** The tokens of the tag that opens at `opening`, from `start` up to its closer, which is `end`. */
export function tokenize(
  source: string,
  opening: number,
  start: number,
  closer: keyof typeof CLOSERS,
): { tokens: Token[]; end: Token } {
  const tokens: Token[] = [];
  let position = start;
  let braces = 0;
  const take = (pattern: RegExp, kind: Token['kind'], decode?: (text: string) => Value): boolean => {
    pattern.lastIndex = position;
    const text = pattern.exec(source)?.[0];
    if (text === undefined) return false;
    at(position);
    tokens.push({ kind, text, value: decode ? decode(text) : null, offset: position });
    position += text.length;
    return true;
  };
  for (;;) {
    SPACE.lastIndex = position;
    if (SPACE.test(source)) position = SPACE.lastIndex;
    if (position >= source.length) throw unclosed(opening, closer);
    const end = braces <= 0 && take(CLOSERS[closer], 'end') && tokens.pop();
    if (end) return { tokens, end };
    const character = source.charAt(position);
    if (character === '{') braces++;
    if (character === '}') braces--;
    const taken =
      take(NAME, 'name') ||
      take(SYMBOL, 'symbol') ||
      take(FLOAT, 'literal', (text) => new Float(Number(text.replaceAll('_', '')))) ||
      take(INTEGER, 'literal', decodeInteger) ||
      take(TEXT, 'literal', decodeText);
    if (taken) continue;
    if (!source.includes(closer, start)) throw unclosed(opening, closer);
    if (`'"`.includes(character)) throw new ExpressionError(`This text has no closing ${character}.`, position);
    throw new ExpressionError(`Unexpected character "${character}".${ADVICE[character] ?? ''}`, position);
  }
}

export function unclosed(opening: number, closer: string): ExpressionError {
  return new ExpressionError(`This "${closer === '}}' ? '${{' : '{%'}" has no closing "${closer}".`, opening);
}

function decodeInteger(text: string): Value {
  return text.length > MAX_DIGITS ? integerTooLarge() : integer(BigInt(text.replaceAll('_', '')));
}

const ESCAPES: Record<string, string> = { n: '\n', t: '\t', r: '\r', a: '\x07', b: '\b', f: '\f', v: '\v', '\n': '' };

function decodeText(literal: string): string {
  const escapes = /\\(?:([0-7]{1,3})|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|(.))/gs;
  return literal.slice(1, -1).replace(escapes, (whole, octal?: string, character?: string) => {
    if (character !== undefined) return ESCAPES[character] ?? (`\\'"`.includes(character) ? character : whole);
    const code = octal === undefined ? Number.parseInt(whole.slice(2), 16) : Number.parseInt(octal, 8);
    return code <= 0x10ffff ? String.fromCodePoint(code) : fail(`${whole} is not a character.`);
  });
}
