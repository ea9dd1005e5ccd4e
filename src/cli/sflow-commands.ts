import { type Command, Option } from 'commander';
import { remark } from '../common/print.ts';
import { collect, lazily, withExamples } from './options.ts';

// What sflow has for its own Python install, and for coding agents.

const INSTALL_FLAGS = [
  '-v, --sflow-venv-path <path>',
  '--sflow-version <version>',
  '--sflow-index-url <url>',
  '--sflow-source-path <path>',
];

export function withInstallOptions(batch: Command): Command {
  const options = INSTALL_FLAGS.map((flags) => new Option(flags).hideHelp());
  for (const option of options) batch.addOption(option);
  return batch.hook('preAction', (command) => {
    for (const option of options.filter((one) => command.getOptionValue(one.attributeName()) !== undefined)) {
      remark(`${option.long} is not needed: the job installs nothing, and runs this very spflow.`);
      command.setOptionValue(option.attributeName(), undefined);
    }
  });
}

export function addSflowCommands(program: Command): void {
  const skill = program
    .command('skill')
    .description('give a coding agent the manual, as a skill')
    .option('-t, --target <agent>', 'put it where claude, cursor or codex looks, or all of them', collect)
    .option('-g, --global', 'with --target: in your home folder, not in this project')
    .option('-o, --output <dir>', 'without --target: put it in this folder', 'skills')
    .option('-f, --force', 'replace files that exist')
    .option('-l, --list', 'only print its name')
    .addOption(new Option('-y, --yes').hideHelp())
    .action(lazily(() => import('./commands/skill.ts')));
  withExamples(skill, 'spflow skill', 'spflow skill --target claude');

  program
    .command('upgrade', { hidden: true })
    .alias('update')
    .allowUnknownOption()
    .allowExcessArguments()
    .action(() =>
      remark(
        'Nothing was changed: spflow has no Python environment to upgrade. Install a new release as you did this one,',
        'for example with: npm install -g spflow-VERSION.tgz',
      ),
    );
}
