import { Argument, Command } from 'commander';
import { version } from '../../package.json';
import { SHELLS } from '../completion/shells.ts';
import { addCampaignCommands } from './campaign-commands.ts';
import { lazily, withExamples } from './options.ts';
import { addRecipeCommands } from './recipe-commands.ts';
import { addRemoteCommands } from './remote-commands.ts';
import { addPodCommand, addRunCommands, addUnattendedCommands } from './run-commands.ts';
import { addSflowCommands } from './sflow-commands.ts';

/** Options that make and Snakemake have under another name. */
const EQUIVALENTS: Readonly<Record<string, string>> = {
  '-n': '--dry-run',
  '-c': '-j',
  '--cores': '-j',
  '--config': '--set',
  '--forcerun': '--force',
};

/** Only declares the commands. The code of each is in commands/, and is loaded when it is called. */
export function buildProgram(): Command {
  const program = new Command('spflow')
    .description('Runs YAML workflows and resumable campaigns, locally and on Slurm.')
    .version(version, '-V, --version')
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .showSuggestionAfterError()
    .configureOutput({ outputError: (message, write) => write(message + equivalentOf(message)) })
    .exitOverride();
  addRunCommands(program);
  addCampaignCommands(program);
  addRecipeCommands(program);
  addUnattendedCommands(program);
  addPodCommand(program);
  addRemoteCommands(program);
  program.commandsGroup('Setting up:').helpCommand('help [command]', 'show the options and examples of a command');
  addSetupCommands(program);
  addSflowCommands(program);
  pointToHelp(program, 'spflow');
  return withExamples(
    program,
    'spflow run -f base.yaml -f demo.yaml',
    'spflow status',
    'spflow sample hello',
    'spflow help run',
  );
}

function pointToHelp(command: Command, name: string): void {
  command.showHelpAfterError(`"${name} --help" shows what it takes, with examples.`);
  for (const child of command.commands) pointToHelp(child, `${name} ${child.name()}`);
}

function equivalentOf(message: string): string {
  const ours = EQUIVALENTS[/unknown option '(-[\w-]+)/.exec(message)?.[1] ?? ''];
  return ours ? `In "spflow run" that is ${ours}.\n` : '';
}

/** The commands that fit spflow into a shell and an editor. */
function addSetupCommands(program: Command): void {
  const shell = (): Argument => new Argument('<shell>', 'the shell').choices(SHELLS);
  const completion = program
    .command('completion')
    .description('print a script for tab completion in your shell')
    .addArgument(shell())
    .action(lazily(() => import('./commands/completion.ts')));
  withExamples(completion, 'spflow completion bash >> ~/.bashrc', 'spflow completion zsh >> ~/.zshrc');

  const schema = program
    .command('schema')
    .description("print the recipes' JSON Schema, for an editor")
    .action(lazily(() => import('./commands/schema.ts')));
  withExamples(schema, 'spflow schema > spflow.schema.json');

  program
    .command('complete', { hidden: true })
    .addArgument(shell())
    .action(lazily(() => import('./commands/complete.ts')));
}
