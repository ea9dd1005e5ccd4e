import { type Command, InvalidArgumentError } from 'commander';
import { slurmSeconds } from '../common/quantities.ts';
import { lazily, withCampaignOptions, withExamples, withJsonOptions } from './options.ts';

const ONE = 'TASK, TASK[ID] or KIND=ID; if several match, the first that failed, or else the first';

/** The commands that look into one instance. */
export function addInspectCommands(program: Command): void {
  const show = program
    .commandsGroup('Looking into an instance:')
    .command('show')
    .description("print an instance's script, environment, folder and resources")
    .argument('<selector>', ONE)
    .action(lazily(() => import('./commands/show.ts')));
  withJsonOptions(withCampaignOptions(show));
  withExamples(show, "spflow show 'exp_psf[2605805]'", "spflow show 'exp_psf[2605805]' --query env");

  const shell = program
    .command('shell')
    .description("open a shell in an instance's folder, environment and container")
    .argument('<selector>', ONE)
    .option('-c, --command <command>', 'run this there, and exit with its status')
    .option('--rerun', 'first run its script, with its products set aside until the shell ends')
    .action(lazily(() => import('./commands/shell.ts')));
  withCampaignOptions(withEnteringOptions(shell));
  withExamples(
    shell,
    "spflow shell 'exp_psf[2605805]' --restore --rerun",
    'spflow shell SELECTOR --rerun --allocate --time 30',
    "spflow shell 'exp_psf[2605805]' -c 'ls -l'",
  );

  const audit = program
    .command('audit')
    .description('rerun an instance under strace, to find files that it uses but does not declare')
    .argument('<selector>', ONE)
    .action(lazily(() => import('./commands/audit.ts')));
  withJsonOptions(withCampaignOptions(withEnteringOptions(audit)));
  withExamples(audit, "spflow audit 'exp_psf[2605805]' --restore");
}

function withEnteringOptions(command: Command): Command {
  return command
    .option('--restore', 'first remake any products that it reads and that are gone')
    .option('--allocate', "do it on a compute node, in an allocation with the task's resources")
    .option('--time <limit>', "with --allocate: such as 30 (minutes) or 2:00:00 (default: the backend's)", timeLimit)
    .option('-y, --yes', 'answer yes to its questions');
}

function timeLimit(value: string): string {
  if (!slurmSeconds(value)) throw new InvalidArgumentError('It must be a time such as 30 (minutes), 2:00:00 or 1-12.');
  return value;
}
