// Cuts a template into text, `${{ }}` and `{% %}`, and nests the blocks.
import { parseQuery } from './jsonata.ts';
import { tokenize } from './lexer.ts';
import { MAX_DEPTH, tooDeep } from './limits.ts';
import { Parser } from './parser.ts';
import type { Expression, Statement } from './syntax.ts';
import { ExpressionError } from './types.ts';

// Any other `{%` is text, so that a script can hold `printf "{%s}"`.
const OPENER = /\$\{\{([-+]?)\s*|\{%([-+]?)\s*(if|elif|else|endif|for|endfor|set|endset|raw|endraw)\b/g;
const END_OF_RAW = /\{%([-+]?)\s*endraw\s*([-+]?)%\}/g;

interface Tag {
  word: string;
  offset: number;
  parser: Parser;
}

export function parseTemplate(source: string): Statement[] {
  return new TemplateParser(source.replace(/\r?\n$/, '')).block().body;
}

class TemplateParser {
  private position = 0;
  private trimNext = false;
  private depth = 0;

  constructor(private readonly source: string) {}

  /** The statements up to one of the `closers` of the tag `opened`, or to the end of the source. */
  block(opened?: Tag, ...closers: string[]): { body: Statement[]; closer?: Tag } {
    const body: Statement[] = [];
    for (;;) {
      const match = this.textUpTo(OPENER, body);
      if (!match) {
        if (opened) throw new ExpressionError(`This "${opened.word}" has no {% ${closers.at(-1)} %}.`, opened.offset);
        return { body };
      }
      const [opener, , , word] = match;
      const offset = match.index;
      if (word === undefined) {
        body.push({ kind: 'output', value: this.output(offset, offset + opener.length), offset });
        continue;
      }
      const tag = { word, offset, parser: this.tag(offset, offset + opener.length, '%}') };
      if (!closers.includes(word)) body.push(...this.statement(tag));
      else {
        if (word !== 'elif') tag.parser.expectEnd();
        return { body, closer: tag };
      }
    }
  }

  private textUpTo(pattern: RegExp, body: Statement[]): RegExpExecArray | null {
    pattern.lastIndex = this.position;
    const match = pattern.exec(this.source);
    let text = this.source.slice(this.position, match?.index).replaceAll('\r\n', '\n');
    if (this.trimNext) text = text.trimStart();
    if ((match?.[1] ?? match?.[2]) === '-') text = text.trimEnd();
    if (text !== '') body.push({ kind: 'text', text, offset: this.position });
    return match;
  }

  private tag(opening: number, start: number, closer: '}}' | '%}'): Parser {
    const { tokens, end } = tokenize(this.source, opening, start, closer);
    this.position = end.offset + end.text.length;
    this.trimNext = end.text.startsWith('-');
    return new Parser(tokens, end);
  }

  private output(opening: number, start: number): Expression {
    if (this.source[start] === '$' && !this.source.startsWith('${{', start)) {
      const { query, end } = parseQuery(this.source, opening, start);
      this.tag(opening, end, '}}');
      return { kind: 'jsonata', query, offset: start };
    }
    const parser = this.tag(opening, start, '}}');
    const value = parser.expressions();
    parser.expectEnd();
    return value;
  }

  private statement(tag: Tag): Statement[] {
    if (++this.depth > MAX_DEPTH) throw new ExpressionError(tooDeep(), tag.offset);
    try {
      if (tag.word === 'if') return [this.branch(tag)];
      if (tag.word === 'for') return [this.loop(tag)];
      if (tag.word === 'set') return [this.assignment(tag)];
      if (tag.word === 'raw') return this.raw(tag);
      throw new ExpressionError(`This {% ${tag.word} %} belongs to no open block.`, tag.offset);
    } finally {
      this.depth--;
    }
  }

  private branch(tag: Tag): Statement {
    const test = tag.parser.expressions(false);
    tag.parser.expectEnd();
    const { body, closer } = this.block(tag, 'elif', 'else', 'endif');
    let otherwise: Statement[] = [];
    if (closer?.word === 'elif') otherwise = this.statement({ ...closer, word: 'if' });
    if (closer?.word === 'else') otherwise = this.block(tag, 'endif').body;
    return { kind: 'if', test, body, otherwise, offset: tag.offset };
  }

  private loop(tag: Tag): Statement {
    const { parser, offset } = tag;
    const target = parser.targets();
    parser.expect('in');
    const items = parser.expressions(false);
    const filter = parser.accept('if') ? parser.expression() : undefined;
    parser.expectEnd();
    const { body, closer } = this.block(tag, 'else', 'endfor');
    const otherwise = closer?.word === 'else' ? this.block(tag, 'endfor').body : [];
    return { kind: 'for', target, items, filter, body, otherwise, size: this.position - offset, offset };
  }

  private assignment(tag: Tag): Statement {
    const { parser, offset } = tag;
    const target = parser.targets();
    if (parser.next.kind === 'end') return { kind: 'capture', target, body: this.block(tag, 'endset').body, offset };
    parser.expect('=');
    const value = parser.expressions();
    parser.expectEnd();
    return { kind: 'set', target, value, offset };
  }

  private raw(tag: Tag): Statement[] {
    tag.parser.expectEnd();
    const body: Statement[] = [];
    const end = this.textUpTo(END_OF_RAW, body);
    if (!end) throw new ExpressionError('This "raw" has no {% endraw %}.', tag.offset);
    this.position = end.index + end[0].length;
    this.trimNext = end[2] === '-';
    return body;
  }
}
