import { randomBytes } from 'node:crypto';
import { commandLine, quote } from '../../common/shell.ts';
import { withBackground } from '../background.ts';
import { inVariables, lines, scriptOf, shell } from '../shell.ts';
import { type Command, type Launch, RELAY_SECONDS } from '../types.ts';
import far from './far.sh';
import near from './near.sh';

/** What a client must run at the far end. It is the same for every task, and any login shell can pass it on. */
export const RECEIVER = ['bash', '-c', 'IFS= read -r -d "" text && eval "$text"'];

// Bash keeps its own values of these, as it does on this machine, and assigning one would end the script.
const READ_ONLY = new Set(['UID', 'EUID', 'PPID', 'BASHOPTS', 'SHELLOPTS', 'BASH_VERSINFO']);

/** One place where the script is to run, and the client that reaches it. */
export interface FarEnd {
  /** For messages, as in "the container on dgx-a". */
  readonly place: string;
  /** It runs `RECEIVER` there, connected to its own stdin, stdout and stderr. */
  readonly client: readonly string[];
  /** Runs there first. If it exits, the task has failed to launch. */
  readonly check?: string;
  /** Runs here when the client has ended without word of the script. `$began` is set if the script had started. */
  readonly cleanup: string;
  /** Added to the shared variables. */
  readonly env?: Readonly<Record<string, string>>;
}

interface RemoteScript {
  readonly mark: string;
  readonly ends: readonly FarEnd[];
  readonly env: Readonly<Record<string, string>>;
  /** Runs in the login shell, after its profile and before the variables are set. */
  readonly afterLogin?: string;
  /** Seconds after the script's end at which a client is ended. By default it ends by itself. */
  readonly linger?: number;
}

/** For `check` and `afterLogin`: together they undo a profile's `cd`. */
export const NOTE_FOLDER = 'export SPFLOW_FOLDER=$PWD';
export const RETURN_TO_FOLDER = 'cd -- "$SPFLOW_FOLDER" || exit; unset SPFLOW_FOLDER';

export function newMark(): string {
  return `spflow-${randomBytes(8).toString('hex')}`;
}

/** Runs the script elsewhere for as long as this command lives. Values and the script travel on the clients' stdin. */
export function remoteScriptCommand(
  launch: Launch,
  { mark, ends, env, afterLogin = '', linger }: RemoteScript,
): Command {
  // Set inside the login shell, so that a profile cannot replace the task's variables.
  const setting = inVariables('SETUP', lines(afterLogin, exported(env)));
  const names = [...Object.keys(setting), 'SPFLOW_MEMBER'];
  const opening = `eval "${names.map((name) => `$${name}`).join('')}"; unset ${names.join(' ')}; `;
  const script = opening + lines(launch.setup, scriptOf(launch, 'command -p cat <&7'));
  const login = withBackground(shell('SCRIPT', script, launch.name, ['-l', ...launch.shellOptions]), launch);
  const passed = { ...setting, ...login.env };

  const array = (name: string, itemOf: (end: FarEnd, rank: number) => string): string =>
    `${name}=(${commandLine(ends.map(itemOf))})`;
  const text = lines(
    `_sp_mark=${mark} _sp_linger=${linger ?? ''} _sp_failure_file=${quote(launch.failureFile)}`,
    `_sp_program=${quote(lines(`_sp_argv=(${commandLine(login.argv)}) _sp_grace=${launch.grace}`, far))}`,
    `_sp_script_file=${quote(launch.scriptFile ?? '')}`,
    `_sp_passed=(${Object.keys(passed).join(' ')})`,
    array('_sp_widths', ({ client }) => String(client.length)),
    array('_sp_places', ({ place }) => place),
    array('_sp_cleanups', ({ cleanup }) => cleanup),
    array('_sp_preludes', ({ check = '', env: own = {} }, rank) =>
      lines(check, `_sp_mark=${mark}-${rank}-`, exported({ SPFLOW_MEMBER: `\n${exported(own)}` })),
    ),
    near,
  );
  const holder = shell('STEP', text, launch.name, []);
  return {
    argv: [...holder.argv, ...ends.flatMap(({ client }) => client)],
    env: { ...passed, ...holder.env },
    failureFile: launch.failureFile,
    grace: launch.grace + RELAY_SECONDS,
  };
}

export function exported(env: Readonly<Record<string, string>>): string {
  return Object.entries(env)
    .filter(([name]) => /^[A-Za-z_]\w*$/.test(name) && !READ_ONLY.has(name))
    .map(([name, value]) => `export ${name}=${quote(value)}`)
    .join('\n');
}
