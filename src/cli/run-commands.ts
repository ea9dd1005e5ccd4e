import { type Command, Option } from 'commander';
import {
  collect,
  Heading,
  lazily,
  positiveInteger,
  withCampaignOptions,
  withExamples,
  withJsonOptions,
  withLogOptions,
  withMonitorOptions,
  withNodeOptions,
  withRecipeFiles,
  withRecipeOptions,
} from './options.ts';

export const RUNNING = 'Running:';

export function addRunCommands(program: Command): void {
  const run = withRecipeFiles(program.command('run').helpGroup(RUNNING))
    .description('run a recipe, or bring a campaign up to date')
    .option('--dry-run', 'show the plan and write nothing')
    .option('--forecast', 'with --dry-run: forecast time, core-hours and disk')
    .option('--detach', 'once the run has started, leave it going in the background')
    .option('-k, --keep-going', 'after a failure, carry on with all that does not depend on it, as a campaign does')
    .option('--no-clean', 'keep temporary products, for a later run to delete')
    .option('-y, --yes', 'answer yes to its questions; this does not authorise a launch on a target')
    .option('--assume-dead', "assume that an earlier run's tasks have ended, if spflow cannot check")
    .option('--state-dir <dir>', "keep a campaign's state here (default: campaign.state_dir)")
    .action(lazily(() => import('./commands/run.ts')));
  withRecipeOptions(run)
    .optionsGroup(Heading.recipe)
    .option('--skip-artifact-check', 'only warn of a missing fs:// artifact')
    .option('-b, --bulk-input <csv>', 'take files and settings from a row of this table')
    .option('--row <n>', 'the row of --bulk-input, from 1', collect)
    .addOption(new Option('--once <token>').hideHelp());
  withWorkOptions(run)
    .optionsGroup(Heading.place)
    .option(
      '-j, --jobs <n>',
      "the CPUs that tasks share on this machine (default: the backend's, or all)",
      positiveInteger,
    );
  withNodeOptions(run)
    .optionsGroup(Heading.place)
    .option(
      '-e, --extra-args <options>',
      'more options for Slurm, docker run or kubectl, whichever the recipe uses',
      collect,
    )
    .option('--extra-salloc-args <options>', "more options of salloc, and of a campaign's sbatch", collect)
    .option('--extra-docker-args <options>', 'more options of docker run', collect)
    .option(
      '--wait-for-gpus <seconds>',
      'wait this long for idle GPUs of this machine, and run on those; 0 is for ever',
    )
    .optionsGroup(Heading.output)
    .option('--tui', 'browse tasks, units, logs and reasons while it runs')
    .option('--tui-refresh <rate>', 'with --tui: refresh this many times a second (default: 2)', positiveInteger)
    .addOption(new Option('--stream-task-logs').hideHelp());
  withLogOptions(run, 'list each instance as it runs; with --dry-run, say why it would run');
  withKubeOptions(withJsonOptions(withMonitorOptions(run)));
  withExamples(
    run,
    'spflow run -f base.yaml -f demo.yaml',
    'spflow run -f base.yaml -f nibi.yaml --set CHUNKS=8 --dry-run',
    'spflow run -f base.yaml -f demo.yaml --only tile=210.290',
    "spflow run -f base.yaml -f demo.yaml --force 'exp_psf[2605805]'",
    'spflow run -f base.yaml -f nibi.yaml -e --qos=long --detach',
  );
}

/** For `run`, and for `batch` to pass on. */
export function withWorkOptions(command: Command): Command {
  return command
    .optionsGroup(Heading.work)
    .option('--only <selector>', 'run only these (TASK, TASK[ID] or KIND=ID), and what they need', collect)
    .option('-t, --task <selector>', 'the same as --only', collect)
    .option('--skip-dependencies', 'with --task, in a plain recipe: run nothing upstream')
    .option('--until <task>', 'run only this task and those upstream of it', collect)
    .option('--force <selector>', 'run these again, with everything downstream', collect)
    .option('--resume', "continue a plain recipe's last run; a campaign always continues")
    .option('--watch', "also run units that are added to a campaign's lists while it runs")
    .optionsGroup(Heading.own);
}

/** The commands for a run that no terminal is watching. */
export function addUnattendedCommands(program: Command): void {
  const cancel = program
    .commandsGroup(RUNNING)
    .command('cancel')
    .description("stop a run's driver, its shepherds and its own jobs")
    .option('--wait <seconds>', 'how long the driver may take to stop', positiveInteger, 300);
  withJsonOptions(withCampaignOptions(cancel)).action(lazily(() => import('./commands/cancel.ts')));
  withExamples(cancel, 'spflow cancel', 'spflow cancel --state-dir products/.spflow');

  const doctor = program
    .command('doctor')
    .description('check this machine, the cluster and the state, and suggest remedies');
  withJsonOptions(withCampaignOptions(doctor)).action(lazily(() => import('./commands/doctor.ts')));
  withExamples(doctor, 'spflow doctor', 'spflow doctor -f base.yaml -f nibi.yaml');

  // The first argument is only there to be seen in `ps`.
  program.command('detached <state>', { hidden: true }).action(lazily(() => import('./commands/detached.ts')));
  program.command('shepherd <words...>', { hidden: true }).action(lazily(() => import('./commands/shepherd.ts')));
}

function withKubeOptions(command: Command): Command {
  return command
    .optionsGroup(Heading.kubernetes)
    .option('--kubeconfig <file>', 'the kubeconfig (default: $KUBECONFIG, or ~/.kube/config)')
    .option('--kube-context <name>', 'the context in it (default: the current one)')
    .option('--kube-namespace <name>', "the namespace, in place of the recipe's")
    .option('--kube-node-selector <KEY=VALUE>', 'a label that the nodes must have', collect)
    .option('--kube-compute-domain-channel <name>', "a ComputeDomain's channel to join, auto or disable")
    .option('--kube-compute-domain-create', 'make a ComputeDomain when none is joined')
    .option('--no-kube-compute-domain-create', 'make none, whatever the recipe says')
    .option('--kube-skip-pvc', 'leave out the volumes that are claims')
    .option('--kube-rdma <mode>', "replaces the backend's rdma")
    .option('--kube-handoff <order>', "replaces the backend's reservation.handoff")
    .option('--extra-kubectl-args <arg>', 'pass this to every kubectl call', collect)
    .option('--extra-kubectl-apply-args <arg>', 'pass this to each kubectl call that makes an object', collect)
    .optionsGroup(Heading.own);
}

/** What a k8s operator starts for each attempt. Its output is the task's log, and its exit status the task's. */
export function addPodCommand(program: Command): void {
  program
    .command('k8s-task', { hidden: true })
    .argument('<instance>')
    .action(async () => {
      const { superviseTask } = await import('../backends/kubernetes/commands.ts');
      process.exitCode = await superviseTask((bytes) => process.stdout.write(bytes));
    });
}
