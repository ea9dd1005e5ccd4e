import type { Position, Problems } from './diagnostics.ts';

const PIECE = /'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^\s'"\\]+)/gs;
const WORD = new RegExp(`(?:${PIECE.source})+`, 'gs');

/** The words of a text as a shell would split it, with nothing expanded. Undefined if a quote is left open. */
export function splitWords(text: string): string[] | undefined {
  if (text.replace(WORD, '').trim() !== '') return undefined;
  return (text.match(WORD) ?? []).map((word) =>
    word.replace(
      PIECE,
      (_, single, double, escaped, bare) => single ?? double?.replace(/\\(["\\$`])/g, '$1') ?? escaped ?? bare,
    ),
  );
}

/** Options that were written as in a shell, one argument each. */
export function wordsOf(texts: readonly string[], problems: Problems, at?: Position): string[] {
  return texts.flatMap(
    (text) => splitWords(text) ?? problems.error(`A quote is not closed in the option: ${text}`, at) ?? [],
  );
}

/** `written` without the options that `winning` also sets, unless `repeatable`, then `winning`. An exact repeat counts once. */
export function mergeArguments(
  written: readonly string[],
  winning: readonly string[] = [],
  repeatable?: RegExp,
): string[] {
  const replaced = new Set(
    optionsIn(winning)
      .map(nameOf)
      .filter((name) => !repeatable?.test(name)),
  );
  const options = [...optionsIn(written).filter((option) => !replaced.has(nameOf(option))), ...optionsIn(winning)];
  return [...new Map(options.map((option) => [option.join('\0'), option])).values()].flat();
}

/** Each option with the values that follow it. */
export function optionsIn<Word>(words: readonly Word[], textOf: (word: Word) => string = String): Word[][] {
  const options: Word[][] = [];
  for (const word of words) {
    const current = options.at(-1);
    if (current && !textOf(word).startsWith('-')) current.push(word);
    else options.push([word]);
  }
  return options;
}

/** What stands before the value: `--mem` in both `--mem=4G` and `--mem 4G`. */
function nameOf([first = '']: readonly string[]): string {
  return first.split('=')[0] ?? first;
}
