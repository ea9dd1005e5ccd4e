import { json } from 'node:stream/consumers';
import { ExitCode, UserError } from '../../common/errors.ts';
import { print } from '../../common/print.ts';
import { installation } from '../installation.ts';
import { MARK, type ReadAnswer, type ReadCommand, type RemoteReply, type RemoteRequest } from '../protocol.ts';
import { withLock } from '../records.ts';
import { fragmentFiles, launchHere, planHere } from './launch.ts';
import { isActive, type LaunchStatus, launchStatuses, noteCancelled, REMOTE_LOCK } from './launch-records.ts';
import { receive } from './sync.ts';

/** Calls one of the command line's own commands. */
type Call = (command: ReadCommand | 'cancel', args: readonly unknown[]) => Promise<ExitCode>;

/** The target's end of every command: one request on stdin, one reply on stdout. */
export async function serve(call: Call): Promise<void> {
  // A launch is carried to its receipt, whatever becomes of the connection.
  process.on('SIGHUP', () => {});
  const request = (await json(process.stdin)) as RemoteRequest;
  print(`${MARK} begin`);
  const reply: RemoteReply<unknown> = await answer(request, call).then(
    (value) => ({ value }),
    (error: unknown) => {
      if (error instanceof UserError) return { error: error.message, code: error.exitCode };
      throw error;
    },
  );
  print(`\n${MARK} end ${JSON.stringify(reply)}`);
}

async function answer(request: RemoteRequest, call: Call): Promise<unknown> {
  if ('id' in request && request.id !== installation().id) return null;
  switch (request.op) {
    case 'check':
      return true;
    case 'receive':
      return withLock(REMOTE_LOCK, () => receive(request.source));
    case 'launches':
      return launchStatuses(request.unconfirmed);
    case 'plan':
      return planHere(request.run, request.unconfirmed);
    case 'launch':
      return launchHere(request.run, request.nonce);
    case 'read': {
      const { command, args, options, fragments } = request;
      const launches = await launchStatuses(request.unconfirmed);
      return withLaunches(launches, () => {
        const file = options.file && [...options.file, ...fragmentFiles(fragments)];
        const stateDir = options.name ? lastNamed(options.name, launches).stateDir : options.stateDir;
        return call(command, [...args, { ...options, file, stateDir }]);
      });
    }
    case 'cancel': {
      // The lock waits for a launch that is under way.
      const launches = await withLock(REMOTE_LOCK, () => launchStatuses(request.unconfirmed));
      const read = await withLaunches(launches, () => {
        const launch = lastNamed(request.name, launches);
        const latest =
          launches.findLast((other) => other.stateDir === launch.stateDir && other.state !== 'unsent') ?? launch;
        if (latest !== launch && isActive(latest))
          throw new UserError(
            `"${launch.name}" has ended, and its state now serves "${latest.name}", which was left alone.`,
            ExitCode.conflict,
          );
        if (latest.state === 'ended')
          throw new UserError(
            `"${launch.name}" has ended: ${latest.note}. That run was left alone.`,
            ExitCode.conflict,
          );
        noteCancelled(launch.nonce);
        return call('cancel', [{ ...request.options, stateDir: launch.stateDir }]);
      });
      return { ...read, launches: await launchStatuses() };
    }
  }
}

function lastNamed(name: string, launches: readonly LaunchStatus[]): LaunchStatus {
  const launch = launches.findLast((one) => one.name === name && one.state !== 'unsent');
  if (!launch)
    throw new UserError(`No run named "${name}" has been started in ${process.cwd()}. Check --name and --target.`);
  return launch;
}

/** The launches are told even when the command fails. */
async function withLaunches(launches: readonly LaunchStatus[], work: () => Promise<ExitCode>): Promise<ReadAnswer> {
  try {
    return { code: await work(), launches };
  } catch (error) {
    if (error instanceof UserError) return { code: error.exitCode, error: error.message, launches };
    throw error;
  }
}
