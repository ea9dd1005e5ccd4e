import { type Command, InvalidArgumentError, Option } from 'commander';
import { UserError } from '../common/errors.ts';
import { remark } from '../common/print.ts';
import { collect, Heading, lazily, positiveInteger, withExamples, withJsonOptions } from './options.ts';

const TARGET = '--target <name>';
const QUOTE = ['--quote <text>', "the user's own words"] as const;

function planHash(value: string): string {
  if (!/^[0-9a-f]{32}$/i.test(value)) throw new InvalidArgumentError('It must be the 32 digits that --dry-run prints.');
  return value.toLowerCase();
}

function runName(value: string): string {
  if (!/^[^\p{Cc}]{1,200}$/u.test(value)) throw new InvalidArgumentError('It must be one line of 1 to 200 characters.');
  return value;
}

/** The commands for work on another machine, and the options that send the others there. Call it after those. */
export function addRemoteCommands(program: Command): void {
  const existing = (name: string): Command => program.commands.find((command) => command.name() === name)!;
  const sent = (name: string, target: string, run: string): Command =>
    existing(name)
      .optionsGroup(Heading.remote)
      .option(TARGET, target)
      .option('--name <name>', `with --target: ${run}`, runName)
      .hook('preAction', (command) => {
        const { name, target, ssh } = command.opts();
        if (target === '' || (name !== undefined && (target ?? ssh) === undefined))
          throw new UserError(
            target === ''
              ? '--target is empty. Name a target, or leave the option out.'
              : '--name belongs with --target. Give both, or neither.',
          );
      });
  sent('run', 'sync, plan and start a detached run on this target', "the run's name (default: the workflow's)")
    .option('--expect <hash>', 'exit 6 unless the plan still has this hash, which --dry-run prints', planHash)
    .addOption(new Option('--run-dir <dir>').hideHelp())
    .addOption(new Option('--keep-foreign').hideHelp());
  for (const name of ['run', 'batch', 'compose']) withSshOptions(existing(name));
  for (const name of ['status', 'report', 'logs', 'why', 'cancel'])
    sent(name, 'do this on a target', 'the run (default: the last one launched)');
  existing('doctor').optionsGroup(Heading.remote).option(TARGET, 'also contact this target');

  program.commandsGroup(Heading.remote);
  const sync = program
    .command('sync')
    .description('copy this folder, and spflow, to a target')
    .requiredOption(TARGET, 'the target to copy to')
    .option('--delete', 'remove what an earlier sync sent and this folder no longer has')
    .option('--take-over', 'sync although another checkout did so last')
    .option('--overwrite', 'replace files that were made or edited on the target, or that a live run may be using')
    .addOption(
      new Option('--only-spflow', 'copy no file of this folder').conflicts(['delete', 'takeOver', 'overwrite']),
    )
    .action(lazily(() => import('./commands/sync.ts')));
  withExamples(withJsonOptions(sync), 'spflow sync --target cluster', 'spflow sync --target cluster --delete');

  const pull = program
    .command('pull')
    .description('copy products or logs from a target')
    .argument('<paths...>', "files or folders, relative to the target's folder")
    .requiredOption(TARGET, 'the target to copy from')
    .option('--to <dir>', 'put them under this folder', '.')
    .action(lazily(() => import('./commands/pull.ts')));
  withExamples(
    withJsonOptions(pull),
    'spflow pull --target cluster products',
    'spflow pull --target cluster run/tiles/21 --to fetched',
  );

  const avail = program
    .command('avail')
    .description('ask the targets for free CPUs and GPUs')
    .option(TARGET, 'only these (default: all)', collect)
    .option('--timeout <seconds>', 'how long to wait for all of them', positiveInteger, 20)
    .action(lazily(() => import('./commands/avail.ts')));
  withExamples(withJsonOptions(avail), 'spflow avail', 'spflow avail --target cluster --timeout 60');

  const watch = program
    .command('watch')
    .description("follow this project's remote runs until they end")
    .argument('[receipt]', 'only the launch whose receipt --ssh wrote')
    .option(TARGET, 'only on these', collect)
    .option('--name <glob>', 'only these runs', collect)
    .option('--act', 'relaunch after a failure of the infrastructure, where a grant allows it')
    .option('--interval <seconds>', 'the time between two checks', positiveInteger, 60)
    .option('--for <duration>', 'stop with exit 7 after this long', '12h')
    .option('--once', 'check once, and exit')
    .option('--json', 'print each event as a line of JSON')
    .action(lazily(() => import('./commands/watch.ts')));
  withExamples(watch, 'spflow watch --once', 'spflow watch --act --for 8h');

  const fetch = program
    .command('fetch')
    .description('copy the logs and results of a run that --ssh launched')
    .argument('<receipt>', 'the receipt.json that it wrote')
    .option('--all', 'copy the whole run folder')
    .option('-o, --output-dir <dir>', 'put it here (default: beside the receipt)')
    .action(lazily(() => import('./commands/fetch.ts')));
  withExamples(fetch, 'spflow fetch RECEIPT', 'spflow fetch RECEIPT --all -o results');

  addGrantCommands(program.command('grant').description('record what the user allows and denies in this project'));
  program.command('serve', { hidden: true }).action(lazily(() => import('./commands/serve.ts')));
}

/** sflow's way to name another machine. Only `run` lists the companions, since they change nothing elsewhere. */
function withSshOptions(command: Command): void {
  const name = command.name();
  const ssh = new Option('--ssh <connection>', "run it on this host, with any options of ssh, as in 'me@login -p 22'");
  const companions = [
    new Option('--ssh-remote-root <dir>', "with --ssh: where this project's folder goes there (default: ~/spflow)"),
    new Option('--ssh-follow <how>', 'with --ssh: what to show while it runs; none returns at once')
      .choices(['auto', 'logs', 'status', 'none'])
      .hideHelp(name !== 'run'),
    new Option('--ssh-fetch <what>', 'with --ssh: what to copy here at its end (default: logs)')
      .choices(['logs', 'all', 'none'])
      .hideHelp(name !== 'run'),
    new Option('--ssh-tty <when>').choices(['auto', 'always', 'never']).hideHelp(),
  ];
  command.optionsGroup(Heading.remote);
  for (const option of [ssh.conflicts('target'), ...companions])
    command.addOption(name === 'compose' ? option.hideHelp() : option);
  command.hook('preAction', () => {
    const options = command.opts();
    const given = companions.find((option) => options[option.attributeName()] !== undefined);
    if (given && options.ssh === undefined)
      throw new UserError(`${given.long} belongs with --ssh. Give both, or neither.`);
    if (options.sshTty !== undefined)
      remark('--ssh-tty is not needed: the run has no terminal there, and outlives the connection.');
    if (options.ssh !== undefined && name === 'compose')
      remark('--ssh is not needed: the files are merged on this machine.');
    delete options.sshTty;
  });
}

function addGrantCommands(grant: Command): void {
  const verb = (name: string, description: string): Command =>
    grant
      .command(name)
      .description(description)
      .action(async (...args: unknown[]) => {
        const { verbs } = await import('./commands/grant.ts');
        await (verbs[name as keyof typeof verbs] as (...all: unknown[]) => Promise<void>)(...args);
      });
  const scoped = (name: string, description: string, everywhere: string): Command =>
    verb(name, description)
      .option(TARGET, `only on these (default: ${everywhere})`, collect)
      .option('--name <glob>', 'only these runs (default: all)', collect)
      .requiredOption('--action <action>', 'launch, relaunch or cancel; may be repeated', collect)
      .requiredOption(...QUOTE);

  const add = scoped('add', 'allow launches or cancels without asking each time', 'every target')
    .requiredOption('--max-live <n>', 'the most runs at a time; none for no limit')
    .requiredOption('--max-launches <n>', 'the most launches and relaunches in all; none for no limit')
    .requiredOption('--expires <when>', 'a duration such as 8h, an ISO time, or none')
    .option('--allow-warnings', 'also cover plans that need a yes');
  withExamples(
    withJsonOptions(add),
    "spflow grant add --target cluster --action launch --max-live 2 --max-launches 5 --expires 8h --quote 'Run up to five tonight'",
  );
  const deny = scoped('deny', 'forbid launches or cancels, whatever else is allowed', 'every target, and this machine');
  withExamples(
    withJsonOptions(deny),
    "spflow grant deny --name 'survey*' --action launch --quote 'Leave the survey alone'",
  );
  const approve = verb('approve', 'allow one launch of one plan, within 24 hours')
    .argument('<hash>', 'as "run --target T --dry-run" prints it', planHash)
    .requiredOption(...QUOTE);
  withExamples(withJsonOptions(approve), "spflow grant approve HASH --quote 'Yes, run it'");
  const list = verb('list', 'show the records and their use').option(
    '--all',
    'also those that are revoked, expired or used up',
  );
  withExamples(withJsonOptions(list), 'spflow grant list --all');
  const revoke = verb('revoke', 'end a grant, a deny or an approval').argument('<id>', 'as "grant list" prints it');
  withExamples(withJsonOptions(revoke), 'spflow grant revoke ID');
  withExamples(
    grant,
    'spflow grant list',
    "spflow grant approve HASH --quote 'Yes, run it'",
    'spflow grant add --help',
  );
}
