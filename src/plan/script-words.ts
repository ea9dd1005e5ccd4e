// Finds the paths that a script names, without running it. It follows quotes, variables, `cd` and PATH, and no more of
// the shell than that: a word that is taken for a path by mistake is only looked for in vain.
import { basename, resolve } from 'node:path';

/** In a word, it stands for a part that is not known or must not count. Such a word names nothing. */
export const UNCOUNTED = '\uE000';

/** `output`: its place suggests that it is written, as after `-o`. `written`: the shell itself writes it. */
export type Use = 'read' | 'output' | 'written';

const RANK: Readonly<Record<Use, number>> = { read: 0, output: 1, written: 2 };
const PREFIXES = new Set('if then elif else fi do done esac while until ! { } time exec command env nohup'.split(' '));
const DECLARERS = new Set(['export', 'local', 'declare', 'readonly']);
const NON_READERS = new Set('[ [[ test mkdir set unset exit return sleep wait shift true false : kill'.split(' '));
const WRITERS = new Set(['tee', 'touch', 'rm', 'truncate', 'mkfifo']);
const COPIERS = new Set(['cp', 'mv', 'ln', 'install', 'rsync']);
const OUTPUT_OPTION = /^(-[oO]|--?(out|log|save|dest|report)[\w-]*|of)$/;
const ASSIGNMENT = /^([A-Za-z_]\w*)=(.*)$/s;
const PLAIN = /[^\s\\'"`$;&|()<>]+/y;
const VARIABLE = /\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::?[-=]([^}]*)|:?\?[^}]*|\[[@*]\])?\}|\{[^}]*\}|[\d@*#?$!-])/y;
const REDIRECTION = /<<<|<<-?|>>|>\||>&|<&|<>|[<>]/y;
const QUOTED = /(["'])([^"'\n]+)\1(\s*,\s*(?:mode\s*=\s*)?["'][wax])?/g;
const BARE = /(>\s*)?([^\s"'`=,:;()<>|&[\]{}]+)/g;
const IMPORT = /^[ \t]*(?:from +([\w.]+) +import|import +([\w., ]+))/gm;
const DEEPEST = 20;

export class ScriptWords {
  /** By absolute path, which may end in a glob. */
  readonly uses = new Map<string, Use>();
  /** It runs chmod or the like, which moves a file's change time and leaves its content. */
  changesModes = false;
  private readonly assigned = new Map<string, string>();
  private dir: string;

  /** `given` is the script's environment, and `inherited` the caller's, whose PATH is not searched. */
  constructor(
    private readonly base: string,
    private readonly given: (name: string) => string | undefined,
    private readonly inherited: Readonly<Record<string, string | undefined>>,
  ) {
    this.dir = base;
  }

  /** A value or an argument: one path, or text with paths in it. */
  value(text: string, use: Use = 'read'): void {
    this.note(text, use);
    if (!/^[\w./*+-]*$/.test(text)) this.text(text, use);
  }

  python(source: string): void {
    const code = source.replace(/^[ \t]*#.*$/gm, '');
    for (const [, , path = '', isWritten] of code.matchAll(QUOTED)) {
      this.value(path, isWritten ? 'output' : 'read');
      this.program(path);
    }
    this.imports(code);
  }

  program(name: string): void {
    if (name.includes('/')) this.note(name, 'read');
    else if (/^\w[\w.+-]*$/.test(name)) for (const dir of this.searched('PATH')) this.note(`${dir}/${name}`, 'read');
  }

  shell(source: string, depth = 0): void {
    const outerDirs: string[] = [];
    const hereEnds: string[] = [];
    let words: string[] = [];
    let word: string | undefined;
    let redirection: string | undefined;
    let isQuoted = false;
    let at = 0;
    const add = (text: string): void => {
      word = (word ?? '') + text;
    };
    const endWord = (): void => {
      if (word === undefined) return;
      if (redirection === '<<' || redirection === '<<-') hereEnds.push(word);
      else if (redirection) this.value(word, redirection.includes('>') && words[0] !== '[[' ? 'written' : 'read');
      else if (words.length > 0 || !PREFIXES.has(word)) words.push(word);
      word = redirection = undefined;
    };
    const endCommand = (): void => {
      endWord();
      this.command(words);
      words = [];
    };
    const take = (pattern: RegExp): RegExpExecArray | null => {
      pattern.lastIndex = at;
      const match = pattern.exec(source);
      if (match) at = pattern.lastIndex;
      return match;
    };
    const takeUntil = (end: number, skipped: number): string => {
      const text = source.slice(at + skipped, end < 0 ? source.length : end);
      at = end < 0 ? source.length : end + 1;
      return text;
    };
    const substitute = (inner: string): void => {
      const { dir } = this;
      if (depth < DEEPEST && !inner.startsWith('(')) this.shell(inner, depth + 1);
      this.dir = dir;
      const located = /^(?:pwd|(?:realpath|readlink -f) +([\w./-]+))$/.exec(inner.trim());
      add(located ? resolve(dir, located[1] ?? '') : UNCOUNTED);
    };
    const expand = (): void => {
      const match = take(VARIABLE);
      if (!match) {
        add(source.charAt(at++));
        return;
      }
      const value = this.valueOf(match[1] ?? match[2] ?? '') || match[3] || UNCOUNTED;
      const isWhole = isQuoted || ASSIGNMENT.test(word ?? '');
      for (const [index, part] of (isWhole ? [value] : value.split(/\s+/)).entries()) {
        if (index > 0) endWord();
        add(part);
      }
    };

    while (at < source.length) {
      const char = source.charAt(at);
      if (char === '#' && word === undefined && !isQuoted) {
        at = source.includes('\n', at) ? source.indexOf('\n', at) : source.length;
      } else if (char === '\\') {
        const escaped = source.charAt(at + 1);
        if (escaped !== '\n') add(escaped);
        at += 2;
      } else if (char === '"') {
        isQuoted = !isQuoted;
        add('');
        at++;
      } else if (char === '`') substitute(takeUntil(source.indexOf('`', at + 1), 1));
      else if (source.startsWith('$(', at)) substitute(takeUntil(closingOf(source, at + 1), 2));
      else if (char === '$') expand();
      else if (isQuoted) add(take(PLAIN)?.[0] ?? source.charAt(at++));
      else if (char === "'") add(takeUntil(source.indexOf("'", at + 1), 1));
      else if (char === '<' || char === '>') {
        endWord();
        const operator = take(REDIRECTION)?.[0];
        redirection = source.charAt(at) === '(' ? undefined : operator;
      } else if (char === '(' && ASSIGNMENT.test(word ?? '')) {
        add(takeUntil(closingOf(source, at), 1).replace(/["']/g, ''));
      } else if (/[\n;&|()]/.test(char)) {
        endCommand();
        at++;
        if (char === '(') outerDirs.push(this.dir);
        if (char === ')') this.dir = outerDirs.pop() ?? this.dir;
        for (const end of char === '\n' ? hereEnds.splice(0) : []) {
          const body: string[] = [];
          while (at < source.length && body.at(-1)?.trim() !== end) body.push(takeUntil(source.indexOf('\n', at), 0));
          this.hereDocument(body.slice(0, -1).join('\n'));
        }
      } else if (/\s/.test(char)) {
        endWord();
        at++;
      } else {
        add(take(PLAIN)?.[0] ?? source.charAt(at++));
      }
    }
    endCommand();
  }

  private command(all: readonly string[]): void {
    const first = all.findIndex((word) => !ASSIGNMENT.test(word) && !DECLARERS.has(word) && !PREFIXES.has(word));
    for (const word of first < 0 ? all : all.slice(0, first)) {
      const [, name, value = ''] = ASSIGNMENT.exec(word) ?? [];
      if (name) this.assigned.set(name, value);
      this.value(value);
    }
    const [head, ...words] = first < 0 ? [] : all.slice(first);
    if (head === undefined || NON_READERS.has(head)) return;
    const name = basename(head);
    const operands = words.filter((word) => !word.startsWith('-'));
    this.program(head);
    this.changesModes ||= /^(chmod|chown|chgrp|ln)$/.test(name);
    if (name === 'cd' || name === 'pushd') {
      this.dir = resolve(this.dir, this.withHome(operands[0] ?? '~'));
    } else if (name === 'echo' || name === 'printf') {
      this.text(words.join(' '), 'read');
    } else if (WRITERS.has(name) || (name === 'sed' && words.some((word) => /^(-i|--in-place)/.test(word)))) {
      for (const path of operands) this.note(path, 'written');
    } else {
      if (name === 'for') this.assigned.set(words[0] ?? '', UNCOUNTED);
      const target = COPIERS.has(name) && operands.length > 1 && !words.includes('-t') ? operands.pop() : undefined;
      if (target) {
        const copies = operands.map((path) => `${target}/${basename(path)}`);
        for (const path of [target, ...copies]) this.note(path, 'written');
      }
      this.arguments(name === 'for' ? words.slice(2) : words);
    }
  }

  private arguments(words: readonly string[]): void {
    for (const [index, word] of words.entries()) {
      const [, attached, value = word] = /^([\w-]+)=(.*)$/s.exec(word) ?? [];
      const option = attached ?? words[index - 1] ?? '';
      if (value.startsWith('-')) continue;
      this.value(value, OUTPUT_OPTION.test(option) ? 'output' : 'read');
      // After srun, xargs or timeout, the program is an argument.
      if (!value.includes('/')) this.program(value);
      if (option === '-m') this.module(value);
      if (option === '-c') this.imports(value.replaceAll(';', '\n'));
    }
  }

  private hereDocument(body: string): void {
    const expanded = body.replace(/\$\{?([A-Za-z_]\w*)\}?/g, (_, name: string) => this.valueOf(name) ?? UNCOUNTED);
    this.text(expanded, 'read');
    this.imports(expanded);
  }

  /** Text in some other language. Outside quotes, only a word with a dot or a slash is taken for a path. */
  private text(text: string, use: Use): void {
    for (const [, , path = '', isWritten] of text.matchAll(QUOTED)) this.note(path, isWritten ? 'output' : use);
    for (const [, isWritten, path = ''] of text.matchAll(BARE))
      if (/[./]/.test(path)) this.note(path, isWritten ? 'output' : use);
  }

  private imports(code: string): void {
    for (const [, from, names = ''] of code.matchAll(IMPORT))
      for (const name of from ? [from] : names.split(',')) this.module(name.trim().split(' ')[0] ?? '');
  }

  private module(name: string): void {
    for (const dir of /^[A-Za-z_][\w.]*$/.test(name) ? ['.', ...this.searched('PYTHONPATH')] : []) {
      const path = `${dir}/${name.replaceAll('.', '/')}`;
      for (const file of [`${path}.py`, `${path}/__init__.py`, `${path}/__main__.py`]) this.note(file, 'read');
    }
  }

  private searched(variable: string): string[] {
    return (this.assigned.get(variable) ?? this.given(variable))?.split(':').filter(Boolean) ?? [];
  }

  private valueOf(name: string): string | undefined {
    return name === 'PWD' ? this.dir : (this.assigned.get(name) ?? this.given(name) ?? this.inherited[name]);
  }

  private withHome(path: string): string {
    return path.replace(/^~(?=\/|$)/, () => this.valueOf('HOME') ?? UNCOUNTED);
  }

  private note(word: string, use: Use): void {
    if (word.length > 4000 || word.includes(UNCOUNTED) || /^[\d.]*$|[\n\0]/.test(word)) return;
    // A `cd` may stand under a condition, so what is read is also looked for where the script began.
    for (const dir of use === 'read' && this.dir !== this.base ? [this.dir, this.base] : [this.dir]) {
      const path = resolve(dir, this.withHome(word));
      const known = this.uses.get(path);
      if (!path.includes(UNCOUNTED) && (!known || RANK[use] > RANK[known])) this.uses.set(path, use);
    }
  }
}

/** The index of the bracket that closes the one at `open`, or -1. */
function closingOf(source: string, open: number): number {
  for (let [at, depth] = [open, 0]; at < source.length; at++) {
    if (source[at] === '(') depth++;
    if (source[at] === ')' && --depth === 0) return at;
  }
  return -1;
}
