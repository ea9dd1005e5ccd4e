import { type Command, InvalidArgumentError, Option } from 'commander';
import { ExitCode } from '../common/errors.ts';

/** For an option that may be given many times. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function positiveInteger(value: string): number {
  if (!/^[1-9]\d*$/.test(value)) throw new InvalidArgumentError('It must be a whole number above 0.');
  return Number(value);
}

function logLevel(value: string): string {
  if (!/^(debug|info|warning|error|critical)$/i.test(value))
    throw new InvalidArgumentError('It must be debug, info, warning or error.');
  // sflow's highest level. spflow never keeps an error to itself.
  return value.toLowerCase().replace('critical', 'error');
}

/** The headings under which `--help` lists options. Each appears where its first option is declared. */
export const Heading = {
  own: 'Options:',
  recipe: 'The recipe:',
  work: 'Choosing work:',
  place: 'Where it runs:',
  job: "The job (by default, what the recipe's Slurm backend says):",
  bulk: 'Many recipes:',
  output: 'Output:',
  kubernetes: 'Kubernetes:',
  remote: 'Remote work:',
} as const;

export function withRecipeOptions(command: Command): Command {
  return command
    .optionsGroup(Heading.recipe)
    .option('-f, --file <recipe>', 'a recipe; repeat it to merge later files over earlier ones', collect)
    .option('-s, --set <NAME=VALUE>', 'set a declared variable; a JSON list sets the values of a sweep', collect)
    .option('-a, --artifact <NAME=URI>', 'point a declared artifact elsewhere', collect)
    .option('-M, --missable-tasks <glob>', 'let these tasks be absent, even where others name them', collect)
    .option('--workspace-dir <dir>', 'the folder that relative paths start from (default: this one)')
    .option('--output-dir <dir>', "where a plain recipe's run folders go (default: sflow_output in the workspace)")
    .optionsGroup(Heading.own);
}

export function withNodeOptions(command: Command): Command {
  return command
    .optionsGroup(Heading.place)
    .option('--include-nodes <hosts>', 'use only these nodes, separated by commas or spaces', collect)
    .option('--exclude-nodes <hosts>', 'never use these nodes', collect)
    .optionsGroup(Heading.own);
}

export function withMonitorOptions(command: Command): Command {
  return command
    .optionsGroup(Heading.output)
    .option('--enable-workflow-monitor', 'sample the hardware of all nodes, unless the recipe does already')
    .option(
      '--enable-task-monitor <tasks>',
      'sample the hardware while these tasks run, separated by commas or spaces',
      collect,
    )
    .addOption(new Option('--offload-task-logs').hideHelp())
    .addOption(new Option('--no-offload-task-logs').hideHelp())
    .optionsGroup(Heading.own);
}

/** For commands that act on a campaign or run which exists already. */
export function withCampaignOptions(command: Command): Command {
  return withRecipeOptions(
    command.option('--state-dir <dir>', 'the state to use (default: that of -f, or of the last run in this folder)'),
  );
}

export function withJsonOptions(command: Command): Command {
  return command
    .optionsGroup(Heading.output)
    .option('--json', 'print JSON and nothing else on stdout')
    .option('--query <jsonata>', 'print only the result of this JSONata query on the JSON')
    .optionsGroup(Heading.own);
}

export function withLogOptions(command: Command, verbose: string): Command {
  // In batch, sflow gives -v another meaning.
  return command
    .optionsGroup(Heading.output)
    .option(command.name() === 'batch' ? '--verbose' : '-v, --verbose', verbose)
    .option('--log-level <level>', 'how much to say: debug, info (the default), warning or error', logLevel)
    .optionsGroup(Heading.own);
}

/** The files that may stand before those of `-f`. */
export function withRecipeFiles(command: Command): Command {
  return command.argument('[files...]', 'recipes to merge before those of -f (default: sflow.yaml)');
}

export function withExamples(command: Command, ...examples: string[]): Command {
  return command.addHelpText('after', `\nExamples:\n${examples.map((example) => `  ${example}`).join('\n')}`);
}

/** An action whose module is loaded on demand. Its `main` takes the command's arguments, then its options, and may give an exit code. */
export function lazily(
  load: () => Promise<{ main(...args: never[]): Promise<ExitCode> | Promise<void> }>,
): (...args: unknown[]) => Promise<void> {
  return async (...args) => {
    process.exitCode = (await (await load()).main(...(args as never[]))) ?? ExitCode.done;
  };
}
