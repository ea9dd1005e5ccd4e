import { type Command, Option } from 'commander';
import { TABLE_NAMES } from '../views/report/tables.ts';
import { addInspectCommands } from './inspect-commands.ts';
import { lazily, positiveInteger, withCampaignOptions, withExamples, withJsonOptions } from './options.ts';

const SELECTORS = 'TASK, TASK[ID] or KIND=ID, with globs';

/** The commands for a campaign or a run that exists already. */
export function addCampaignCommands(program: Command): void {
  addReadingCommands(program.commandsGroup('Reading a run:'));
  addInspectCommands(program);
  addAmendingCommands(program.commandsGroup('Changing the state:'));
}

function complete(command: Command, ...examples: string[]): void {
  withExamples(withJsonOptions(withCampaignOptions(command)), ...examples);
}

/** They take no lease, so they work during a run. */
function addReadingCommands(program: Command): void {
  const status = program
    .command('status')
    .description('show how far a campaign or run has come')
    .option('--all', 'print every list in full')
    .option('-w, --watch', 'keep the view up to date; on a terminal, browse tasks, units, logs and reasons')
    .action(lazily(() => import('./commands/status.ts')));
  complete(
    status,
    'spflow status',
    'spflow status --watch',
    'spflow status --state-dir products/.spflow',
    "spflow status --query '$sum(counts.*.failed)'",
  );

  const report = program
    .command('report')
    .description('tabulate tasks, units, failures and losses')
    .argument('[selectors...]', `only these: ${SELECTORS}`)
    .addOption(
      new Option(
        '--format <format>',
        'how to print (default: table); requests prints suggested resources as YAML',
      ).choices(['table', 'json', 'csv', 'requests']),
    )
    .addOption(
      new Option('--table <name>', 'print this table alone (default for CSV: tasks)').choices([
        ...TABLE_NAMES,
        'results',
      ]),
    )
    .option('--all', 'print every row in full')
    .option('--html <file>', 'write one page with charts, a map and searchable failures, which works offline')
    .option('--crate <dir>', 'write how everything was made into this folder, as a Workflow Run RO-Crate')
    .action(lazily(() => import('./commands/report.ts')));
  complete(
    report,
    'spflow report',
    'spflow report --html report.html',
    "spflow report 'exp_*' --table parts --all",
    'spflow report --format csv --table units > units.csv',
    'spflow report --format csv --table results > results.csv',
  );

  const logs = program
    .command('logs')
    .description('print what instances printed')
    .argument('<selectors...>', SELECTORS)
    .option('-F, --follow', 'go on printing until the instances have ended, or the run has')
    .option('-n, --tail <lines>', 'begin with only the last lines of each log', positiveInteger)
    .action(lazily(() => import('./commands/logs.ts')));
  complete(logs, "spflow logs 'exp_psf[2605805]' --tail 20", 'spflow logs tile=210.290 --follow');

  const why = program
    .command('why')
    .description('explain why instances ran, will run, wait or failed, or how a file was made')
    .argument('<selectors...>', `${SELECTORS}; or the paths of files`)
    .option('--all', 'explain every instance, with all its attempts')
    .action(lazily(() => import('./commands/why.ts')));
  complete(
    why,
    "spflow why 'tile_make_cat[210.290]'",
    'spflow why exposure=2605805 --set TILE_SEPARATOR=-',
    'spflow why products/tiles/21/210.290/final_cat-210.290.fits',
  );
}

function addAmendingCommands(program: Command): void {
  const accept = program
    .command('accept')
    .description('record an edit or a renamed task as harmless, so that no work is redone')
    .argument('[selectors...]', `only for these: ${SELECTORS} (default: all that the edit touches)`)
    .option('--dry-run', 'show what would be accepted')
    .option('-y, --yes', 'answer yes to its questions')
    .action(lazily(() => import('./commands/accept.ts')));
  complete(accept, 'spflow accept --dry-run', 'spflow accept tile_ngmix -f base.yaml -f demo.yaml');

  const adopt = program
    .command('adopt')
    .description('count complete products that were made elsewhere as done')
    .argument('[selectors...]', `only these: ${SELECTORS} (default: all)`)
    .option('--dry-run', 'show what would be adopted')
    .option('-y, --yes', 'answer yes to its questions')
    .action(lazily(() => import('./commands/adopt.ts')));
  complete(
    adopt,
    'spflow adopt -f base.yaml -f demo.yaml --dry-run',
    'spflow adopt tile_make_cat -f base.yaml -f demo.yaml',
  );

  const waive = program
    .command('waive')
    .description('count instances as done although they fall short of a floor or a check')
    .argument('<selectors...>', SELECTORS)
    .requiredOption('--reason <text>', 'why the shortfall is acceptable; every report shows it')
    .option('--dry-run', 'show what would be waived')
    .option('-y, --yes', 'answer yes to its questions')
    .action(lazily(() => import('./commands/waive.ts')));
  complete(waive, "spflow waive 'exp_psf[2605805]' --reason 'CCD 12 has no stars'");

  const clean = program
    .command('clean')
    .description('remove the products of units and tasks that were dropped, and of failed attempts')
    .argument('[selectors...]', `also the products of these: ${SELECTORS}`)
    .option('--all', 'also every other product, so that the next run starts over')
    .option('--kept', 'also the copies named NAME.spflow-kept-TIME, which may hold your own work')
    .option('--dry-run', 'only list what would be removed')
    .option('-y, --yes', 'remove without asking')
    .action(lazily(() => import('./commands/clean.ts')));
  complete(clean, 'spflow clean --dry-run', 'spflow clean tile=210.290 --dry-run', 'spflow clean --kept --yes');

  const repair = program.command('repair').description('rebuild a damaged journal from what can still be read');
  withCampaignOptions(repair).action(lazily(() => import('./commands/repair.ts')));
  withExamples(repair, 'spflow repair --state-dir products/.spflow');
}
