import { quote } from '../common/shell.ts';
import functions from './background.sh';
import sharedFiles from './shared-files.sh';
import { lines, shell } from './shell.ts';
import stopping from './stopping.sh';
import type { Background, Command, Launch, SharedFiles } from './types.ts';

/** A shell's text travels in the environment of every step and job. */
export function withoutComments(text: string): string {
  return text.replace(/^ *#.*\n/gm, '');
}

/** The functions with which a runner, or a rank of a step, looks after a script. */
export const SHELL_LIBRARY = withoutComments(functions + stopping + sharedFiles);

/** The variables that background.sh reads. */
export function backgroundSettings(
  { products, log, note, patience, isLenient }: Background,
  word: (text: string) => string,
): string {
  return (
    `_sp_products=(${products.map(word).join(' ')}) _sp_note=${word(note)} _sp_patience=${patience} ` +
    `_sp_lenient=${isLenient ? 1 : ''} _sp_log=${word(log)}`
  );
}

/**
 * Shell text that runs its arguments and stays until all that they started has ended. It is for where the runner cannot
 * see, or where the script's exit takes the rest with it: a container or another host. `syncs`: the runner's
 * host may not be the one that writes the products.
 */
export function waitingScript(background: Background, grace: number, syncs = true): string {
  return lines(
    // Several ranks may share a host, so each draws its own tag.
    `${backgroundSettings(background, quote)} _sp_grace=${grace} _sp_tag=2$RANDOM$RANDOM$RANDOM`,
    withoutComments(functions + sharedFiles),
    `_sp_tell() { printf '%s\\n' "$1"; }`,
    "_sp_stopped=0 _sp_sent='' _sp_pid=none",
    // Whoever stops this shell signals the script as well.
    "trap '_sp_stopped=1 _sp_sent=TERM' TERM; trap : USR1 USR2",
    'exec 6>&2 2>/dev/null',
    '(_sp_take_tag; exec "$@" 2>&6 6>&-); _sp_status=$?',
    '_sp_settle "$_sp_status" || _sp_status=1',
    syncs ? '_sp_writes=("${_sp_products[@]}"); ((_sp_status || _sp_stopped)) || _sp_sync || _sp_status=1' : '',
    'exit $((_sp_status ? _sp_status : _sp_stopped * 143))',
  );
}

/** `command`, lasting as long as its processes do. A plain recipe's is left as it is. */
export function withBackground(command: Command, { background, grace, name }: Launch, syncs = true): Command {
  if (!background) return command;
  const { argv, env } = shell('WAIT', waitingScript(background, grace, syncs), name, []);
  return { ...command, argv: [...argv, ...command.argv], env: { ...command.env, ...env } };
}

const NONE: SharedFiles = { reads: [], stale: [], writes: [] };

/** The variables that shared-files.sh reads. */
export function sharedFileSettings(files: SharedFiles | undefined, word: (text: string) => string): string {
  return Object.entries(files ?? NONE)
    .map(([name, paths]) => `_sp_${name}=(${paths.map(word).join(' ')})`)
    .join(' ');
}
