// `| quote` and `| args` make a shell word. Inside the script's own quotation marks, its quotes protect nothing.
import { shortened } from '../../common/words.ts';
import { type Mapping, quotedDuring } from '../../expression/index.ts';
import { fail } from '../../recipe/diagnostics.ts';
import type { Text } from '../../recipe/types.ts';

const DATA_ROOTS = new Set(['unit', 'units', 'inputs', 'products', 'results']);
const HERE_DOCUMENT = /<<-?[ \t]*(['"\\]?)([A-Za-z_][\w.-]*)['"]?/y;

/** The places in a script, each with what bash would act on there if a quoted word held it. */
const PLACES = {
  code: undefined,
  single: { live: /./s, name: 'single quotes' },
  double: { live: /[$`"\\]/, name: 'double quotes' },
  backticks: { live: /[`\\]/, name: 'backticks' },
  document: { live: /[$`\\]/, name: 'a here-document' },
  comment: { live: /\n/, name: 'a comment' },
} as const;

type Place = keyof typeof PLACES;

/** Renders the lines of one bash script. Throws if it would run part of a quoted name, cell or result as code. */
export function renderShellLines(texts: readonly Text[], scope: Mapping): string[] {
  const words = new Map<string, Text>();
  const lines = texts.map((text) => {
    const { value, quoted } = quotedDuring(() => text.render(scope));
    if (quoted.length > 0 && text.references.some(({ path: [root] }) => DATA_ROOTS.has(root ?? '')))
      for (const word of quoted) words.set(word, text);
    return value;
  });
  if (words.size === 0) return lines;
  const script = lines.join('\n');
  // The longest first, since a word that is quoted twice holds the one that is quoted once.
  const lengths = [...new Set([...words.keys()].map(({ length }) => length))].sort((a, b) => b - a);
  walk(script, 'code', (at, place) => {
    const word = lengths.map((length) => script.slice(at, at + length)).find((one) => words.has(one)) ?? '';
    const [text, rule] = [words.get(word), PLACES[place]];
    if (text && rule?.live.test(word)) {
      fail(
        `The quoted word ${shortened(word, 60)} stands inside ${rule.name}, where bash could run part of it as code. Move the expression out of there, or pass the value through "env".`,
        text.at,
      );
    }
    return word.length;
  });
  return lines;
}

/** Follows bash's quoting. At each single quote, `wordAt` gives the length of the quoted word that begins there, or 0. */
function walk(script: string, outermost: Place, wordAt: (at: number, place: Place) => number, from = 0): void {
  const open: Place[] = [];
  let documents: { isLiteral: boolean; end: string }[] = [];
  for (let at = from; at < script.length; at++) {
    const [char, place] = [script[at], open.at(-1) ?? outermost];
    const length = char === "'" ? wordAt(at, place) : 0;
    const isCode = place === 'code' || place === 'backticks';
    if (length > 0) at += length - 1;
    else if (char === '\n' && (isCode || place === 'comment')) {
      if (place === 'comment') open.pop();
      for (const { isLiteral, end } of documents) {
        const last = new RegExp(`\\n\\t*${end.replaceAll('.', '\\.')}$`, 'm').exec(script.slice(at));
        // It was a shift, as in $((a << b)).
        if (!last) continue;
        if (!isLiteral) walk(script.slice(0, at + last.index), 'document', wordAt, at);
        at += last.index + last[0].length;
      }
      documents = [];
    } else if (place === 'single' || place === 'comment') {
      if (place === 'single' && char === "'") open.pop();
    } else if (char === '\\') at++;
    else if (char === '`') place === 'backticks' ? open.pop() : open.push('backticks');
    else if (char === '(' && (place === 'code' || script[at - 1] === '$')) open.push('code');
    else if (char === ')' && place === 'code') open.pop();
    else if (char === '"' && place !== 'document') place === 'double' ? open.pop() : open.push('double');
    else if (!isCode) continue;
    else if (char === "'") open.push('single');
    else if (char === '#' && /^[\s;&|(]?$/.test(script[at - 1] ?? '')) open.push('comment');
    else if (char === '<' && script[at - 1] !== '<') {
      HERE_DOCUMENT.lastIndex = at;
      const [whole = '<', mark, end] = HERE_DOCUMENT.exec(script) ?? [];
      if (end) documents.push({ isLiteral: mark !== '', end });
      at += whole.length - 1;
    }
  }
}
