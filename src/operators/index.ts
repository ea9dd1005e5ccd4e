import { UserError } from '../common/errors.ts';
import type { OperatorSettings, SrunSettings } from '../recipe/types.ts';
import { apptainerCommand } from './apptainer.ts';
import { pythonCommand } from './python.ts';
import { bashCommand, checkEnvironment, checkRoom } from './shell.ts';
import { srunCommand } from './srun.ts';
import { sshCommand } from './ssh.ts';
import type { Command, ContainerOperator, Launch } from './types.ts';

export { stripCompletion } from './completion.ts';

const DEFAULT_SRUN: SrunSettings = { type: 'srun', fields: {}, containerMounts: [], extraArgs: [] };

/** The bash and python operators never become a step: as in sflow, they run wherever the command is started. */
export function commandFor(settings: OperatorSettings, launch: Launch, inContainers: ContainerOperator): Command {
  checkEnvironment(launch);
  if (`${launch.setup}${launch.script}`.includes('\0')) {
    throw new UserError(`The script of ${launch.name} holds a NUL character, which no shell can read.`);
  }
  const command = commandOf(settings, launch, inContainers);
  checkRoom(command, launch.name);
  return command;
}

function commandOf(settings: OperatorSettings, launch: Launch, inContainers: ContainerOperator): Command {
  const { under = [], terminal } = launch;
  const started = (command: Command): Command => ({ ...command, argv: [...under, ...command.argv] });
  switch (settings.type) {
    case 'bash':
      return started(bashCommand(launch));
    case 'python':
      return started(pythonCommand(settings, launch));
    case 'apptainer':
      return srunCommand(DEFAULT_SRUN, launch, started(apptainerCommand(settings, launch)));
    case 'docker_run':
    case 'k8s':
    case 'k8s_mpi':
      return inContainers(settings, launch);
    case 'ssh':
      return sshCommand(settings, launch);
    case 'srun':
      return srunCommand(terminal ? onTerminal(settings) : settings, launch, started(bashCommand(launch)));
  }
}

function onTerminal(settings: SrunSettings): SrunSettings {
  const { ntasks_per_node: _, ...fields } = settings.fields;
  const oneRank = { ...fields, nodes: '1', ntasks: '1', label: false };
  return { ...settings, fields: oneRank, extraArgs: [...settings.extraArgs, '--pty'] };
}

/** Flags for srun can only be honoured by an srun of the task's own, not inside a step that tasks share. */
export function needsOwnStep(settings: OperatorSettings): boolean {
  if (settings.type !== 'srun') return false;
  return Object.keys(settings.fields).length + settings.containerMounts.length + settings.extraArgs.length > 0;
}

/** What must be on the PATH once `setup` has run. srun itself is the Slurm backend's to ask for. */
export function programsOf(settings: OperatorSettings): string[] {
  if (settings.type === 'python') return ['bash', settings.pythonExec];
  if (settings.type === 'ssh') return ['bash', 'ssh'];
  return settings.type === 'apptainer' ? ['bash', 'apptainer'] : ['bash'];
}
