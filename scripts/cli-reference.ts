// Writes CLI.md from the commands' own declarations. A test checks that it is up to date.
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Command, type Option } from 'commander';
import { withJsonOptions, withRecipeOptions } from '../src/cli/options.ts';
import { buildProgram } from '../src/cli/program.ts';

const INTRODUCTION = `# Commands

Written by \`npm run docs\` from the commands' declarations. \`spflow COMMAND --help\` prints a command's own part.

A command that reads a campaign takes the same \`-f\` and \`--set\` as \`run\`, or \`--state-dir\`; with neither it uses the last run
in this folder. \`-f NAME\` is looked for in this folder, then in \`SPFLOW_PATH\`, then among the bundled recipes and fragments.

A **selector** is \`TASK\`, \`TASK[ID]\` or \`KIND=ID\`, and each part may be a glob: \`'exp_*[2605805]'\`, \`tile=210.29?\`.

| Exit code | Meaning |
|---|---|
| 0 | done |
| 1 | a task failed |
| 2 | bad usage or recipe |
| 3 | refused by the site's policy, or by \`grant deny\` |
| 4 | needs the user: a question went unanswered, or a disk is full |
| 5 | outcome unknown: Slurm did not answer, a file could not be read, or the journal is damaged |
| 6 | conflict: another driver holds the state, or the plan is not the one expected |
| 7 | a driver lost its hold on the state, or a watch ran out of time |
| 8 | no node, time limit or disk budget can hold the work |
| 130, 143 | stopped by a signal |
`;

/** Options that many commands share are listed once, each set under its own heading. */
const SHARED = new Map([
  ['Recipe options', withRecipeOptions(new Command()).options],
  ['JSON options', withJsonOptions(new Command()).options],
]);

const WIDTH = 120;
const block = (text: string): string => `\`\`\`text\n${text}\n\`\`\`\n`;
const isSame = (a: Option, b: Option): boolean => a.flags === b.flags && a.description === b.description;

function sharedSection(title: string, options: readonly Option[]): string {
  const width = Math.max(...options.map(({ flags }) => flags.length));
  return `## ${title}\n\n${block(options.map(({ flags, description }) => `${flags.padEnd(width)}  ${description}`).join('\n'))}`;
}

function sectionsOf(command: Command, path: readonly string[]): string[] {
  const name = [...path, command.name()];
  const shared = [...SHARED].filter(([, options]) =>
    options.every((option) => command.options.some((own) => isSame(own, option))),
  );
  const isShared = (own: Option): boolean =>
    shared.some(([, options]) => options.some((option) => isSame(own, option)));
  let help = '';
  command.configureOutput({
    writeOut: (text) => (help += text),
    getOutHelpWidth: () => WIDTH,
    getOutHasColors: () => false,
  });
  command.configureHelp({
    ...command.configureHelp(),
    visibleOptions: ({ options }) => options.filter((option) => !option.hidden && !isShared(option)),
  });
  command.outputHelp();
  const links = shared.map(
    ([title]) => `the [${title.replace('Recipe', 'recipe')}](#${title.toLowerCase().replace(' ', '-')})`,
  );
  const also = links.length > 0 ? `\nIt also takes ${links.join(' and ')}.\n` : '';
  const below = command
    .createHelp()
    .visibleCommands(command)
    .filter((child) => child.name() !== 'help');
  return [`## ${name.join(' ')}\n\n${block(help.trim())}${also}`, ...below.flatMap((child) => sectionsOf(child, name))];
}

export function cliReference(): string {
  const shared = [...SHARED].map(([title, options]) => sharedSection(title, options));
  return [INTRODUCTION, ...shared, ...sectionsOf(buildProgram(), [])].join('\n');
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  writeFileSync(new URL('../CLI.md', import.meta.url), cliReference());
