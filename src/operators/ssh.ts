import { hash } from 'node:crypto';
import { commandLine, quote } from '../common/shell.ts';
import type { SshSettings } from '../recipe/types.ts';
import { NOTE_FOLDER, newMark, RECEIVER, RETURN_TO_FOLDER, remoteScriptCommand } from './remote-script/command.ts';
import { lines } from './shell.ts';
import { type Command, type Launch, RELAY_SECONDS } from './types.ts';

const DEFAULTS = [
  // Nobody is there to answer a prompt.
  'BatchMode=yes',
  'ConnectTimeout=30',
  // A connection that is open already is used, but a task that shared its own could not end before the others.
  'ControlMaster=no',
  // ssh gives up on a silent host only after the far end has given up on us.
  'ServerAliveInterval=15',
  'ServerAliveCountMax=5',
];

// sshd keeps a session open while any process holds its output. This is the time left for output on its way.
const LINGER_SECONDS = 5;

export function sshCommand({ host, user, port, identityFile, extraArgs }: SshSettings, launch: Launch): Command {
  const client = [
    'ssh',
    ...(port === undefined ? [] : ['-p', String(port)]),
    ...(user === undefined ? [] : ['-l', user]),
    ...(identityFile === undefined ? [] : ['-i', identityFile]),
    ...extraArgs,
    // ssh keeps the first value that it is given for an option.
    ...DEFAULTS.flatMap((option) => ['-o', option]),
    '-T',
    '--',
    host,
    commandLine(RECEIVER),
  ];
  const unshared = `${launch.cwd} is not there. A campaign needs its files under the same paths on both machines.`;
  const check = `cd -- ${quote(launch.cwd)} 2>/dev/null || { printf '%s\\n' ${quote(unshared)} >&2; exit 1; }`;
  // Two runs of a plain recipe have a folder each, and need not wait for each other.
  const folder = launch.needsCwd ? launch.cwd : launch.env.SFLOW_TASK_OUTPUT_DIR;
  const turn = folder && `_sp_instance=${hash('sha256', `${folder}\0${launch.name}`).slice(0, 16)}`;
  const end = {
    place: `the ssh session on ${host}`,
    client,
    check: launch.needsCwd ? lines(check, NOTE_FOLDER, turn ?? '') : turn,
    // The far end needs this long to stop the script, and a retry must not run beside it.
    cleanup: `[[ ! $began ]] || sleep ${launch.grace + RELAY_SECONDS}`,
  };
  const afterLogin = launch.needsCwd ? RETURN_TO_FOLDER : undefined;
  return remoteScriptCommand(launch, {
    mark: newMark(),
    ends: [end],
    env: launch.env,
    afterLogin,
    linger: LINGER_SECONDS,
  });
}
