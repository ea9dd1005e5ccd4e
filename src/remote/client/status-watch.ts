import { randomBytes } from 'node:crypto';
import { execa } from 'execa';
import type { StatusOptions } from '../../cli/commands/status.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { wantsJson } from '../../common/print.ts';
import { commandLine, quote } from '../../common/shell.ts';
import { canBrowse, STOPPING_SIGNALS } from '../../views/live/terminal.ts';
import { installation } from '../installation.ts';
import { FAR_DIR } from '../paths.ts';
import { filesThere, fragmentsOf, type Read } from '../protocol.ts';
import { isActive } from '../server/launch-records.ts';
import { loadTarget, type Target } from '../targets.ts';
import { callThere, framed, hookLines, installedAt, runThere, sshClient, Unobservable } from './ssh.ts';

const SECONDS = 120;
const SSH_FAILED = 255;

/** Runs `status --watch` on the target, with this terminal if there is one. */
export async function watchThere({ target: name, watch: _, ...options }: StatusOptions): Promise<ExitCode> {
  const target = loadTarget(name!);
  const { all, json, query } = options;
  const flags = [all && '--all', json && '--json', query !== undefined && `--query=${query}`].filter(Boolean);
  const args = ['status', '--watch', `--state-dir=${await stateDirThere(target, options)}`, ...(flags as string[])];
  const script = await leaveScript(target, args);

  const browses = !wantsJson(options) && canBrowse(process.stdout);
  const [program, ...sshArgs] = [...sshClient(target), ...(browses ? ['-t', '-o', 'LogLevel=ERROR'] : [])];
  const ssh = execa(program!, [...sshArgs, target.host, commandLine(['bash', script])], {
    stdio: [browses ? 'inherit' : 'ignore', 'inherit', 'inherit'],
    reject: false,
  });
  let stopped: ExitCode | undefined;
  for (const [signal, exitCode] of Object.entries(STOPPING_SIGNALS)) {
    process.on(signal, () => {
      stopped = exitCode;
      ssh.kill();
    });
  }
  const { exitCode = SSH_FAILED } = await ssh;
  if (exitCode !== SSH_FAILED) return exitCode as ExitCode;
  // The far end had no chance to.
  if (browses) process.stdout.write((await import('../../views/live/screen.ts')).LEAVE_SCREEN);
  if (stopped) return stopped;
  throw new Unobservable(target, 'the connection ended. The run does not depend on it: watch again.');
}

/** The state that `status` would read there, or that of a launch which has yet to start. */
async function stateDirThere(target: Target, options: StatusOptions): Promise<string> {
  if (options.name && (options.stateDir || options.file))
    throw new UserError('Name the run with --name, or with -f and --state-dir, not both.');
  const { stdout, value } = await callThere<Read>(
    target,
    {
      op: 'read',
      command: 'status',
      args: [],
      options: { ...options, file: options.file && filesThere(options.file), query: 'state_dir' },
      fragments: fragmentsOf(target),
      doubted: [],
    },
    { seconds: SECONDS },
  );
  const isBare = !options.name && !options.file && !options.stateDir;
  const launched = isBare && value.code === ExitCode.badInput ? value.launches.findLast(isActive) : undefined;
  if (launched?.stateDir) return launched.stateDir;
  if (value.error) throw new UserError(`On ${target.name}: ${value.error}`, value.code as ExitCode);
  return JSON.parse(stdout) as string;
}

/**
 * The terminal needs ssh's stdin, and the hook must stay off the command line, so the script goes ahead in a file that
 * removes itself. It is in the target's folder, which every login node sees.
 */
async function leaveScript(target: Target, args: readonly string[]): Promise<string> {
  const path = `${target.dir}/${FAR_DIR}/watch-${randomBytes(6).toString('hex')}.sh`;
  const { NO_COLOR } = process.env;
  const script = [
    'rm -f -- "$0"',
    `cd -- ${quote(target.dir)} || exit ${ExitCode.unknown}`,
    'spflow_dir=$PWD',
    ...hookLines(target),
    ...(NO_COLOR ? ['export NO_COLOR=1'] : []),
    `cd -- "$spflow_dir" && exec ${commandLine(['node', `${installedAt()}/${installation().stem}.cjs`, ...args])}`,
  ];
  await runThere(
    target,
    framed(['umask 077', `printf '%s\\n' ${quote(script.join('\n'))} > ${quote(path)} || exit`]),
    SECONDS,
  );
  return path;
}
