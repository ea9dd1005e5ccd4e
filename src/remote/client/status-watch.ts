import { randomBytes } from 'node:crypto';
import { execa } from 'execa';
import { ExitCode, STOPPING_SIGNALS, UserError } from '../../common/errors.ts';
import { type JsonOptions, wantsJson } from '../../common/print.ts';
import { commandLine, quote } from '../../common/shell.ts';
import type { CampaignOptions } from '../../run/locate.ts';
import { canBrowse } from '../../views/live/terminal.ts';
import { installation } from '../installation.ts';
import { REMOTE_DIR } from '../paths.ts';
import { isActive } from '../server/launch-records.ts';
import { loadTarget, type Target } from '../targets.ts';
import { askThere } from './read.ts';
import { framed, hookLines, installedAt, runScript, sshOptions, Unobservable } from './ssh.ts';

const SECONDS = 120;
const SSH_FAILED = 255;

type StatusOptions = CampaignOptions & JsonOptions & { readonly all?: boolean };

/** Runs `status --watch` on the target, with this terminal if there is one. */
export async function watchThere(name: string, options: StatusOptions): Promise<ExitCode> {
  const target = loadTarget(name);
  const { all, json, query } = options;
  const flags = [all && '--all', json && '--json', query !== undefined && `--query=${query}`].filter(Boolean);
  const args = ['status', '--watch', `--state-dir=${await stateDirThere(target, options)}`, ...(flags as string[])];
  const script = await leaveScript(target, args);

  const browses = !wantsJson(options) && canBrowse(process.stdout);
  const sshArgs = [...sshOptions(target), ...(browses ? ['-t', '-o', 'LogLevel=ERROR'] : [])];
  const ssh = execa('ssh', [...sshArgs, target.host, commandLine(['bash', script])], {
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
  // The target had no chance to restore the screen.
  if (browses) process.stdout.write((await import('../../views/live/browse.ts')).LEAVE_SCREEN);
  if (stopped) return stopped;
  throw new Unobservable(target, 'the connection ended. The run does not depend on it: watch again.');
}

/** The state that `status` would read there, or that of a launch which has yet to start. */
async function stateDirThere(target: Target, options: StatusOptions): Promise<string> {
  const asked = { ...options, watch: false, query: 'state_dir' };
  const { stdout, value } = await askThere(target, undefined, 'status', [], asked);
  const isBare = !options.name && !options.file && !options.stateDir;
  const launched = isBare && value.code === ExitCode.badInput ? value.launches.findLast(isActive) : undefined;
  if (launched?.stateDir) return launched.stateDir;
  if (value.error) throw new UserError(`On ${target.name}: ${value.error}`, value.code);
  return JSON.parse(stdout) as string;
}

/**
 * The terminal needs ssh's stdin, and the hook must stay off the command line, so the script goes ahead in a file that
 * removes itself. It is in the target's folder, which every login node sees.
 */
async function leaveScript(target: Target, args: readonly string[]): Promise<string> {
  const path = `${target.dir}/${REMOTE_DIR}/watch-${randomBytes(6).toString('hex')}.sh`;
  const { NO_COLOR } = process.env;
  const script = [
    'rm -f -- "$0"',
    `cd -- ${quote(target.dir)} || exit ${ExitCode.unknown}`,
    'spflow_dir=$PWD',
    ...hookLines(target),
    ...(NO_COLOR ? ['export NO_COLOR=1'] : []),
    `cd -- "$spflow_dir" && exec ${commandLine(['node', `${installedAt()}/${installation().stem}.cjs`, ...args])}`,
  ];
  await runScript(
    target,
    framed(['umask 077', `printf '%s\\n' ${quote(script.join('\n'))} > ${quote(path)} || exit`]),
    SECONDS,
  );
  return path;
}
