import { readFileSync } from 'node:fs';
import { UserError } from '../common/errors.ts';
import { formatSize } from '../common/quantities.ts';
import { commandLine, quote } from '../common/shell.ts';
import type { Command, Launch } from './types.ts';

// Linux refuses to start a program with one `NAME=value` of 128 KB. The margin is for a prefix such as APPTAINERENV_.
const MAX_VARIABLE_BYTES = 128 * 1024 - 64;
// A character takes at most four bytes.
const PIECE = /[\s\S]{1,30000}/gu;

/** Each shell on the way to the script has variables of its own. */
type Layer = 'SCRIPT' | 'SETUP' | 'STEP' | 'WAIT';

/** Text as environment variables, in order. Unlike arguments, those are hidden from the machine's other users. */
export function inVariables(layer: Layer, text: string): Record<string, string> {
  const pieces = text.match(PIECE) ?? [''];
  return Object.fromEntries(pieces.map((piece, index) => [`SPFLOW_${layer}_${index}`, piece]));
}

/** A bash that runs `text`, and calls itself `name` in its messages. */
export function shell(layer: Layer, text: string, name: string, options: readonly string[]): Command {
  const env = inVariables(layer, text);
  const names = Object.keys(env);
  // `unset` shares the text's first line, so line numbers hold.
  const program = `eval "unset ${names.join(' ')}; ${names.map((variable) => `$${variable}`).join('')}"`;
  return { argv: ['bash', ...options, '-c', program, name], env };
}

/** The script, or for a long one a line that runs it: from its file, unless `reader` is the command that prints it. */
export function scriptOf({ script, scriptFile }: Launch, reader?: string): string {
  if (scriptFile === undefined) return script;
  return `_sp_script=$(${reader ?? `command -p cat -- ${quote(scriptFile)}`}) || exit 125; export -n _sp_script; eval "$_sp_script"`;
}

export function lines(...texts: string[]): string {
  return texts.filter(Boolean).join('\n');
}

let room: number | undefined;

/** What Linux leaves for arguments and variables: a quarter of the stack's limit, which Slurm passes on, up to 6 MB. */
function roomForVariables(): number {
  const limits = process.platform === 'linux' ? readFileSync('/proc/self/limits', 'utf8') : '';
  const stack = Number(/^Max stack size +(\d+)/m.exec(limits)?.[1] ?? Number.POSITIVE_INFINITY);
  return Math.max(128 * 1024, Math.min(6 * 2 ** 20, stack / 4)) - bytesOf(process.env);
}

function bytesOf(env: NodeJS.ProcessEnv): number {
  // Each also takes a pointer, "=" and a NUL.
  return Object.entries(env).reduce(
    (bytes, [name, value = '']) => bytes + name.length + Buffer.byteLength(value) + 10,
    0,
  );
}

export function checkRoom({ env }: Command, name: string): void {
  room ??= roomForVariables();
  const bytes = bytesOf(env);
  if (bytes <= room) return;
  throw new UserError(
    `The variables and setup of ${name} take ${formatSize(bytes)}, and Linux has room for ${formatSize(room)}. Pass a file instead.`,
  );
}

export function checkEnvironment({ name, env }: Launch): void {
  for (const [variable, value] of Object.entries(env)) {
    if (value.includes('\0')) {
      throw new UserError(`${variable} of ${name} holds a NUL character, which an environment variable cannot.`);
    }
    if (variable.length + Buffer.byteLength(value) > MAX_VARIABLE_BYTES) {
      throw new UserError(
        `${variable} of ${name} is over the 128 KB that Linux allows a variable. Pass a file instead.`,
      );
    }
  }
}

export function bashCommand(launch: Launch): Command {
  const { argv, env } = shell('SCRIPT', lines(launch.setup, scriptOf(launch)), launch.name, launch.shellOptions);
  return { argv, env: { ...launch.env, ...env } };
}

/** A shell that runs `setup` and then becomes `command`, so that `module load` can supply the program. */
export function afterSetup(setup: string, launch: Launch, command: Command): Command {
  const text = lines(setup, `exec ${commandLine(command.argv)}`);
  const { argv, env } = shell('SETUP', text, launch.name, launch.shellOptions);
  return { argv, env: { ...command.env, ...env } };
}
