import { json } from 'node:stream/consumers';
import { ExitCode, UserError } from '../../common/errors.ts';
import { print } from '../../common/print.ts';
import { MARK, type Reply } from '../../remote/client/ssh.ts';
import { installation } from '../../remote/installation.ts';
import type { Read, Request } from '../../remote/protocol.ts';
import { withLock } from '../../remote/records.ts';
import { fragmentFiles, launchHere, planHere } from '../../remote/server/launch.ts';
import { FAR_LOCK, isActive, type LaunchStatus, noteCancelled, standings } from '../../remote/server/launch-records.ts';
import { receive } from '../../remote/server/sync.ts';

const COMMANDS = {
  status: () => import('./status.ts'),
  report: () => import('./report.ts'),
  logs: () => import('./logs.ts'),
  why: () => import('./why.ts'),
  cancel: () => import('./cancel.ts'),
};

/** The target's end of every command: one request on stdin, one reply on stdout. */
export async function main(): Promise<ExitCode> {
  // A launch is carried to its receipt, whatever becomes of the connection.
  process.on('SIGHUP', () => {});
  const request = (await json(process.stdin)) as Request;
  print(`${MARK} begin`);
  const reply: Reply<unknown> = await answer(request).then(
    (value) => ({ value }),
    (error: unknown) => {
      if (error instanceof UserError) return { error: error.message, code: error.exitCode };
      throw error;
    },
  );
  print(`\n${MARK} end ${JSON.stringify(reply)}`);
  return ExitCode.done;
}

async function answer(request: Request): Promise<unknown> {
  if ('id' in request && request.id !== installation().id) return null;
  switch (request.op) {
    case 'check':
      return true;
    case 'receive':
      return withLock(FAR_LOCK, () => receive(request.offer));
    case 'launches':
      return standings(request.doubted);
    case 'plan':
      return planHere(request.order, request.doubted);
    case 'launch':
      return launchHere(request.order, request.nonce);
    case 'read': {
      const { command, args, options, fragments } = request;
      const launches = await standings(request.doubted);
      return carry(launches, () => {
        const file = options.file && [...options.file, ...fragmentFiles(fragments)];
        const stateDir = options.name ? lastNamed(options.name, launches).stateDir : options.stateDir;
        return call(command, [...args, { ...options, file, stateDir }]);
      });
    }
    case 'cancel': {
      // The lock waits for a launch that is under way.
      const launches = await withLock(FAR_LOCK, () => standings(request.doubted));
      const read = await carry(launches, () => {
        const launch = lastNamed(request.name, launches);
        const heir = launches.findLast((other) => other.stateDir === launch.stateDir && other.state !== 'unsent')!;
        if (heir !== launch && isActive(heir))
          throw new UserError(
            `"${launch.name}" has ended, and its state now serves "${heir.name}", which was left alone.`,
            ExitCode.conflict,
          );
        if (heir.state === 'ended')
          throw new UserError(`"${launch.name}" has ended: ${heir.note}. That run was left alone.`, ExitCode.conflict);
        noteCancelled(launch.nonce);
        return call('cancel', [{ ...request.options, stateDir: launch.stateDir }]);
      });
      return { ...read, launches: await standings() };
    }
  }
}

function lastNamed(name: string, launches: readonly LaunchStatus[]): LaunchStatus {
  const launch = launches.findLast((one) => one.name === name && one.state !== 'unsent');
  if (!launch)
    throw new UserError(`No run named "${name}" has been started in ${process.cwd()}. Check --name and --target.`);
  return launch;
}

async function call(command: keyof typeof COMMANDS, args: readonly unknown[]): Promise<ExitCode> {
  const { main } = await COMMANDS[command]();
  return (main as (...all: unknown[]) => Promise<ExitCode>)(...args);
}

/** The launches are told even when the command fails. */
async function carry(launches: readonly LaunchStatus[], work: () => Promise<ExitCode>): Promise<Read> {
  try {
    return { code: await work(), launches };
  } catch (error) {
    if (error instanceof UserError) return { code: error.exitCode, error: error.message, launches };
    throw error;
  }
}
