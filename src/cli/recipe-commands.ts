import { type Command, InvalidArgumentError, Option } from 'commander';
import {
  collect,
  Heading,
  lazily,
  positiveInteger,
  withExamples,
  withJsonOptions,
  withLogOptions,
  withMonitorOptions,
  withNodeOptions,
  withRecipeFiles,
  withRecipeOptions,
} from './options.ts';
import { RUNNING, withWorkOptions } from './run-commands.ts';
import { withInstallOptions } from './sflow-commands.ts';

const OVERRIDES = 'also list the values that a later file replaced';

/** The commands that make something of a recipe without running it here. */
export function addRecipeCommands(program: Command): void {
  program.commandsGroup('Recipes:');
  const validate = withRecipeFiles(program.command('validate')).description('check recipes without reading any state');
  withJsonOptions(withRecipeOptions(validate)).action(lazily(() => import('./commands/validate.ts')));
  withExamples(validate, 'spflow validate -f base.yaml -f demo.yaml', 'spflow validate examples/hello.yaml --json');

  const compose = withRecipeFiles(program.command('compose'))
    .description('merge recipes into one file')
    .option('-o, --output <path>', 'write here, not to stdout; with --bulk-input, a folder')
    .option('-r, --resolve', 'replace each expression whose value is already known')
    .option('--validate', 'also warn of what a dry-run would refuse (also -vl)')
    .option('--origins', 'name the file and line of each value in a comment')
    // sflow's -vl reads as -v and -l.
    .addOption(new Option('-l').hideHelp().implies({ validate: true }))
    .action(lazily(() => import('./commands/compose.ts')));
  withJsonOptions(withLogOptions(withBulkOptions(withRecipeOptions(compose)), OVERRIDES));
  withExamples(
    compose,
    'spflow compose base.yaml nibi.yaml --origins',
    'spflow compose examples/hello.yaml --set WHO=Slurm --resolve -o job.yaml',
    'spflow compose -b shear_branches.csv --row 1:3 -o composed',
  );

  const visualize = withRecipeFiles(program.command('visualize'))
    .description('draw the tasks')
    .addOption(
      new Option('--format <format>', 'png and pdf need Graphviz (default: by the ending of -o, or svg)').choices([
        'svg',
        'mermaid',
        'dot',
        'png',
        'pdf',
      ]),
    )
    .option('-o, --output <path>', 'write here, or to stdout for - (default: a new folder in --output-dir)')
    .option('--show-variables', 'list the variables beside the tasks')
    .action(lazily(() => import('./commands/visualize.ts')));
  withLogOptions(withRecipeOptions(visualize), OVERRIDES);
  withExamples(
    visualize,
    'spflow visualize -f base.yaml -o base.svg',
    'spflow visualize examples/hello.yaml --format mermaid -o -',
  );

  const sample = program
    .command('sample')
    .description('list the bundled recipes, or copy one')
    .argument('[name]', 'the one to copy')
    .option('-l, --list', 'list them, as without a name')
    .option('-o, --output <path>', 'a folder, or a new name for the file (default: this folder)')
    .option('-f, --force', 'replace files that exist')
    .action(lazily(() => import('./commands/sample.ts')));
  withExamples(withJsonOptions(sample), 'spflow sample', 'spflow sample hello -o sflow.yaml');

  addBatchCommand(program);
}

function addBatchCommand(program: Command): void {
  const batch = withRecipeFiles(program.command('batch').helpGroup(RUNNING))
    .description('write an sbatch script that runs a recipe, and submit it')
    .option('--submit', 'send it to Slurm; a campaign on a Slurm backend gets a chain of small shepherd jobs')
    .option('--one-job', 'with --submit: run a whole campaign inside one job instead')
    .option('-o, --sbatch-path <path>', 'write the script here (default: stdout, or a new folder with --submit)')
    .option('-r, --resolve', 'run a resolved copy of the recipe, which later edits do not reach')
    .option('--skip-artifact-check', 'only warn of a missing fs:// artifact')
    .option('-k, --keep-going', 'after a failure, carry on with all that does not depend on it')
    .option('--no-clean', 'keep temporary products, for a later run to delete')
    .option('-y, --yes', 'answer yes to the questions of run, which cannot ask inside a job')
    .option('--assume-dead', "assume that an earlier run's tasks have ended, if spflow cannot check")
    .option('--state-dir <dir>', "keep a campaign's state here (default: campaign.state_dir)")
    .option('-j, --jobs <n>', "the CPUs that local tasks share (default: the backend's, or all)", positiveInteger)
    .option('--extra-docker-args <options>', 'more options of docker run', collect)
    .action(lazily(() => import('./commands/batch.ts')));
  withWorkOptions(withRecipeOptions(batch))
    .optionsGroup(Heading.job)
    .option('-p, --partition <name>', 'its partition')
    .option('-A, --account <name>', 'its account')
    .option('--time <limit>', "such as 30 (minutes), 2h or 1-12:00:00; a shepherd's default is up to 3 days")
    .option('-N, --nodes <n>', 'its nodes; not for a shepherd', positiveInteger)
    .option(
      '-G, --gpus-per-node <n>',
      'check that the tasks fit this many, if the recipe does not say; -e asks for them',
      wholeNumber,
    )
    .option('-J, --job-name <name>', "its name; with --bulk-input the default is the row's")
    .option('-O, --sbatch-output <pattern>', 'its stdout (default: %j-sflow-submit.out in --output-dir)')
    .option('-E, --sbatch-error <pattern>', 'its stderr (default: %j-sflow-submit.err in --output-dir)')
    .option('-e, --sbatch-extra-args <options>', 'more options of sbatch; expressions work', collect)
    .option(
      '--extra-salloc-args <options>',
      "the same as -e; under a shepherd, options for the campaign's own jobs",
      collect,
    )
    .option('--extra-args <options>', 'the same as --extra-salloc-args', collect);
  withBulkOptions(withNodeOptions(batch))
    .optionsGroup(Heading.bulk)
    .option('-B, --bulk-submit <path>', 'one job for each recipe of these files, folders or globs', collect);
  withInstallOptions(withMonitorOptions(batch));
  withJsonOptions(withLogOptions(batch, `${OVERRIDES}, and pass --verbose to run`));
  withExamples(
    batch,
    'spflow batch -f base.yaml -f nibi.yaml --submit',
    'spflow batch examples/server_client.yaml --time 2h -o job.sh',
    'spflow batch -f nibi.yaml -b shear_branches.csv --submit',
    'spflow batch -B composed/ --submit',
  );
}

function withBulkOptions(command: Command): Command {
  return command
    .optionsGroup(Heading.bulk)
    .option('-b, --bulk-input <csv>', 'take files and settings from each row of this table')
    .option('--row <rows>', 'only these, from 1: 3, 1,3, 1:4 (without 4), 1:6:2, 2: or -1', collect)
    .optionsGroup(Heading.own);
}

function wholeNumber(value: string): number {
  if (!/^\d+$/.test(value)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(value);
}
