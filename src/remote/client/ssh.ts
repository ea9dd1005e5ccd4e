import { execa } from 'execa';
import { engines } from '../../../package.json';
import { ExitCode, UserError } from '../../common/errors.ts';
import { commandLine, quote } from '../../common/shell.ts';
import { installation } from '../installation.ts';
import { REMOTE_DIR } from '../paths.ts';
import { type Answers, MARK, type RemoteReply, type RemoteRequest } from '../protocol.ts';
import type { Target } from '../targets.ts';

const OLDEST_NODE = engines.node.replace('>=', '');

/** Nothing is known of what happened there. */
export class Unobservable extends UserError {
  constructor({ name }: Target, why: string) {
    super(`UNOBSERVABLE: target ${name}: ${why}`, ExitCode.unknown);
  }
}

type Step = 'folder' | 'hook' | 'node' | 'spflow';

/** The target's shell itself said that it stopped before spflow began, so nothing was done. */
export class Halted extends Unobservable {
  constructor(
    target: Target,
    readonly stage: Step,
    stderr: string,
  ) {
    const why = {
      folder: `${target.dir} cannot be entered. If this project has never been there: ${commandLine(['spflow', 'sync', '--target', target.name])}`,
      hook: 'its hook failed, so nothing was run.',
      node: `Node ${OLDEST_NODE} or later is not on the PATH there. Load it in the target's hook ("module load nodejs"), or unpack a release from nodejs.org there and add its bin/ to PATH in the hook.`,
      spflow: `this version of spflow is not there yet: ${commandLine(['spflow', 'sync', '--only-spflow', '--target', target.name])}`,
    };
    super(target, `${why[stage]}\n${stderr}`.trim());
  }
}

export function sshOptions({ sshConfig, sshArgs }: Target): string[] {
  const options = ['BatchMode=yes', 'ConnectTimeout=20', 'ServerAliveInterval=15', 'ServerAliveCountMax=4'];
  return [...(sshConfig ? ['-F', sshConfig] : []), ...sshArgs, '-T', ...options.flatMap((option) => ['-o', option])];
}

export function installedAt(): string {
  return `${REMOTE_DIR}/spflow/${installation().id}`;
}

interface ScriptOutput {
  /** What was printed between `begin` and `end`. */
  readonly stdout: string;
  readonly stderr: string;
  /** The rest of the `end` line. */
  readonly last: string;
}

/**
 * One ssh, with a deadline. The script travels on stdin, where `ps` does not show it and the login shell does not read
 * it. It is one block, so half of it runs nothing.
 */
export async function runScript(target: Target, lines: readonly string[], seconds: number): Promise<ScriptOutput> {
  const script = ['{', `trap 'printf "\\n${MARK} halted %s\\n" "$spflow_stage"' EXIT`, ...lines, 'exit', '}', ''];
  const options = { input: script.join('\n'), timeout: seconds * 1000, reject: false, killSignal: 'SIGKILL' } as const;
  const child = execa('ssh', [...sshOptions(target), target.host, 'bash -s'], options);
  // A ProxyCommand may outlive its ssh, and hold these open.
  const timer = setTimeout(() => [child.stdout, child.stderr].map((stream) => stream.destroy()), seconds * 1000 + 200);
  const { stdout = '', stderr = '', ...result } = await child;
  clearTimeout(timer);
  const [, printed, last = ''] =
    new RegExp(`${MARK} begin\\n(.*)\\n${MARK} end ?([^\\n]*)\\n`, 's').exec(`${stdout}\n`) ?? [];
  if (printed !== undefined && stdout.includes(`${MARK} halted done`)) return { stdout: printed, stderr, last };
  // Within the hook, the trap too prints to stderr.
  const halt = new RegExp(`^${MARK} halted (folder|hook|node|spflow)$`, 'm');
  const stage = halt.exec(`${stdout}\n${stderr}`)?.[1];
  if (stage && !stdout.includes(`${MARK} begin`)) throw new Halted(target, stage as Step, stderr.replace(halt, ''));
  if (result.timedOut) throw new Unobservable(target, `no answer within ${seconds} s.`);
  if (result.isMaxBuffer) throw new Unobservable(target, 'the answer is over 100 MB. Ask for less, or pull the files.');
  throw new Unobservable(
    target,
    `no whole answer came.\n${stderr || (result.code ? result.originalMessage : '')}`.trim(),
  );
}

/** Any command of it that fails stops the script, and so does an `exit`. */
export function hookLines({ hook }: Target): string[] {
  return ['spflow_stage=hook', 'set -eo pipefail', `eval ${quote(hook)} >&2 </dev/null`, 'set +e'];
}

/** For a script that needs no spflow there. */
export function framed(lines: readonly string[]): string[] {
  return ['spflow_stage=work', `echo '${MARK} begin'`, ...lines, `printf '\\n${MARK} end\\n'`, 'spflow_stage=done'];
}

export const NODE_LINES: readonly string[] = [
  'spflow_stage=node',
  `node -e 'const [a, b] = process.versions.node.split(".").map(Number); process.exit(a * 1000 + b < ${OLDEST_NODE.split('.', 2).reduce((code, part) => code * 1000 + Number(part), 0)} ? 1 : 0)' </dev/null || exit`,
];

/** Hands a request to the spflow in the target's folder. Its refusal is thrown here with the same exit code. */
export async function callThere<R extends RemoteRequest>(
  target: Target,
  request: R,
  { seconds, prepares = false }: { seconds: number; prepares?: boolean },
): Promise<ScriptOutput & { value: Answers[R['op']] }> {
  const stem = `${installedAt()}/${installation().stem}`;
  const output = await runScript(
    target,
    [
      'spflow_stage=folder',
      ...(prepares ? [`mkdir -p -- ${quote(`${target.dir}/${installedAt()}`)} || exit`] : []),
      `cd -- ${quote(target.dir)} || exit`,
      'spflow_dir=$PWD',
      ...hookLines(target),
      'cd -- "$spflow_dir" || exit',
      ...NODE_LINES,
      'spflow_stage=spflow',
      ...['cjs', 'main.cjs', 'main.cache'].map((ending) => `test -f ${quote(`${stem}.${ending}`)} || exit`),
      'spflow_stage=work',
      `printf %s ${quote(JSON.stringify(request))} | node "$PWD"/${quote(`${stem}.cjs`)} serve && spflow_stage=done`,
    ],
    seconds,
  );
  const reply = JSON.parse(output.last) as RemoteReply<Answers[R['op']]>;
  if ('error' in reply) throw new UserError(`On ${target.name}: ${reply.error}`, reply.code);
  return { ...output, value: reply.value };
}

/** rsync's name for a path in the target's folder. */
export function rsyncAddressOf(target: Target, path = ''): string {
  return `${target.transferHost}:${target.dir}/${path}`;
}

export async function rsync(target: Target, args: readonly string[], input = ''): Promise<string> {
  const common = ['--protect-args', '--times', '--timeout=300', '--rsh', commandLine(['ssh', ...sshOptions(target)])];
  const result = await execa('rsync', [...common, ...args], { input, reject: false });
  if (result.code === 'ENOENT') throw new UserError('rsync is not on the PATH. Install version 3 or later.');
  if (!result.failed) return result.stdout;
  // 23 is rsync's status for files that are missing or cannot be written, which a second try would not mend.
  if (result.exitCode === 23) throw new UserError(`Not everything could be copied:\n${result.stderr}`);
  throw new UserError(`The copy with ${target.name} failed, and may be repeated:\n${result.stderr}`, ExitCode.unknown);
}
