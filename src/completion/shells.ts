import type { Command, Option } from 'commander';
import { splitWords } from '../recipe/extra-args.ts';

/** Each only passes the line to `spflow complete`, so a saved one outlasts upgrades. */
export const SCRIPTS: Readonly<Record<Shell, string>> = {
  bash: `_spflow() {
  mapfile -t COMPREPLY < <(COMP_LINE=\${COMP_LINE:0:COMP_POINT} COMP_WORD=$2 "\${1/#\\~/$HOME}" complete bash 2>/dev/null)
}
complete -o default -o nospace -F _spflow spflow`,
  zsh: `_spflow() {
  local -a all unfinished finished
  all=(\${(f)"$(COMP_LINE="\${words[1,CURRENT-1]} \${compstate[quote]}$PREFIX" \${~words[1]} complete zsh 2>/dev/null)"})
  unfinished=(\${(M)all:#*[=/]}) finished=(\${all:#*[=/]})
  if (($#all)); then _describe spflow finished -- unfinished -S ''; else _files; fi
}
(($+functions[compdef])) || { autoload -U compinit && compinit }
compdef _spflow spflow`,
  fish: `function __spflow_complete
    set -lx COMP_LINE (commandline -cp | string collect)
    spflow complete fish 2>/dev/null | string match -er .; or __fish_complete_path (commandline -ct)
end
complete -c spflow -f -a '(__spflow_complete)'`,
};

/** One line of the answer, as that shell's script takes it. */
export function replyTo(
  shell: Shell,
  { lead, typed, isQuoteOpen }: TypedLine,
  { word, description }: Candidate,
): string {
  const described = (text: string, separator: string): string => (description ? text + separator + description : text);
  if (shell === 'fish') return described(lead + word, '\t');
  if (shell === 'zsh') return described((lead + word).replace(/[\\:]/g, '\\$&'), ':');
  // bash replaces only what follows the last = or opening quote, and inserts the answer as it stands.
  const rest = word.slice(typed.length);
  const escaped = isQuoteOpen ? rest : rest.replace(/[^\w.,+=/@%\]-]/gu, '\\$&');
  return `${process.env.COMP_WORD ?? ''}${escaped}${isQuoteOpen || /[=/]$/.test(word) ? '' : ' '}`;
}

export const SHELLS = ['bash', 'zsh', 'fish'] as const;

export type Shell = (typeof SHELLS)[number];

/** A command line up to the cursor. */
export interface TypedLine {
  readonly command: Command;
  /** The values given so far, by the attribute name of their option. */
  readonly values: ReadonlyMap<string, readonly string[]>;
  readonly operands: readonly string[];
  /** The option whose value is being typed. */
  readonly option: Option | undefined;
  /** The `--name=` that the last word begins with, if any. */
  readonly lead: string;
  /** The rest of the last word, without its quotes. */
  readonly typed: string;
  readonly isQuoteOpen: boolean;
}

export function readLine(program: Command, text: string): TypedLine {
  // The mark keeps a last word that is still empty.
  const closed = ['', "'", '"'].map((quote) => splitWords(`${text}\0${quote}`));
  const [, ...words] = closed.find(Boolean) ?? [];
  const last = words.pop()?.slice(0, -1) ?? '';
  const values = new Map<string, string[]>();
  const operands: string[] = [];
  let command = program;
  let option: Option | undefined;
  const taking = (flag: string): Option | undefined =>
    command.options.find(({ short, long, required }) => required && (flag === short || flag === long));
  const split = (word: string): [lead: string, rest: string] => {
    const [lead = ''] = /^--[\w-]+=/.exec(word) ?? [];
    option ??= taking(lead.slice(0, -1));
    return [lead, word.slice(lead.length)];
  };

  for (const word of words) {
    const [, value] = split(word);
    const child = operands.length === 0 && command.commands.find((other) => other.name() === word);
    if (option) values.set(option.attributeName(), [...(values.get(option.attributeName()) ?? []), value]);
    else if (child) command = child;
    else if (!word.startsWith('-')) operands.push(word);
    option = option ? undefined : taking(word);
  }
  const [lead, typed] = split(last);
  return { command, values, operands, option, lead, typed, isQuoteOpen: !closed[0] };
}

export interface Candidate {
  readonly word: string;
  readonly description?: string;
}
