import { dirname, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { getOrCreate } from '../../common/collections.ts';
import { ExitCode, messageOf, UserError } from '../../common/errors.ts';
import { print } from '../../common/print.ts';
import { parseDuration } from '../../common/quantities.ts';
import { currentHolder, Lease } from '../../journal/lease.ts';
import type { RunOptions } from '../../run/options.ts';
import { authorise, matchesName, newNonce } from '../grants/authorise.ts';
import { GrantLog, type GrantUse } from '../grants/log.ts';
import { LEDGER_DIR } from '../paths.ts';
import { isActive, type LaunchStatus } from '../server/launch-records.ts';
import { loadTarget } from '../targets.ts';
import { operationOf, planThere, send } from './launch.ts';
import { type LaunchData, launchText, reconcile } from './reconcile.ts';

export interface WatchOptions {
  readonly target?: string[];
  readonly name?: string[];
  readonly act?: boolean;
  readonly interval: number;
  readonly for: string;
  readonly once?: boolean;
  readonly json?: boolean;
}

const LEASE_DIR = join(LEDGER_DIR, 'watch');

/** Follows the last launch of each chosen run until all have ended. */
export async function watchLaunches(options: WatchOptions): Promise<ExitCode> {
  const seconds = /[a-z]$/i.test(options.for) ? parseDuration(options.for) : undefined;
  if (!seconds) throw new UserError('--for must be a duration such as 90m or 8h.');
  for (const name of options.target ?? []) loadTarget(name);
  if (watched(options).length === 0)
    throw new UserError(
      'This project has launched no such run on a target. For a run on this machine, use "spflow status --watch".',
    );
  const holder = currentHolder(LEASE_DIR);
  if (holder)
    throw new UserError(
      `This project is watched already, by pid ${holder.pid} on ${holder.host}. Use "spflow status --target" meanwhile.`,
      ExitCode.conflict,
    );
  const lease = Lease.take(LEASE_DIR);
  const endsAt = Date.now() + seconds * 1000;
  const said = new Map<string, string>();
  const tell = (launch: LaunchData): void => {
    const [key, line] = [JSON.stringify([launch.target, launch.name]), launchText(launch)];
    const at = new Date().toISOString();
    if (said.get(key) !== line) print(options.json ? JSON.stringify({ at, ...launch }) : `${at} ${line}`);
    said.set(key, line);
  };
  try {
    for (;;) {
      const launches: LaunchData[] = [];
      for (const [use, status] of await look(watched(options))) {
        lease.confirm();
        const { target, name, nonce } = use;
        let launch: LaunchData = { target, name, nonce, state: status.state, note: status.note };
        if (options.act && launch.state === 'lost') launch = await relaunch(use, status, launch);
        tell(launch);
        launches.push(launch);
      }
      const has = (state: string): boolean => launches.some((launch) => launch.state === state);
      if (options.once || !launches.some(isActive))
        return has('unknown') ? ExitCode.unknown : has('failed') || has('lost') ? ExitCode.taskFailed : ExitCode.done;
      await pause(Math.max(0, Math.min(options.interval * 1000, endsAt - Date.now(), 2 ** 31 - 1)));
      if (Date.now() >= endsAt)
        throw new UserError(
          `The watch's ${options.for} are over. The runs go on; watch again to follow them.`,
          ExitCode.leaseEnded,
        );
    }
  } finally {
    lease.release();
  }
}

/** The last launch of each run. The ledger is read anew each time, so later launches and denies count. */
function watched({ target: targets, name: names }: WatchOptions): GrantUse[] {
  const ledger = new GrantLog();
  const chosen = ledger.launches.filter(
    ({ target, name, nonce }) =>
      ledger.outcomes.get(nonce) !== 'unsent' &&
      (targets?.includes(target) ?? true) &&
      matchesName(names ?? ['*'], name),
  );
  return [...new Map(chosen.map((use) => [JSON.stringify([use.target, use.name]), use])).values()];
}

/** One ssh to each target, all at once. */
async function look(uses: readonly GrantUse[]): Promise<[GrantUse, LaunchStatus][]> {
  const ask = async (target: string): Promise<LaunchStatus[]> => reconcile(loadTarget(target));
  const answers = new Map<string, Promise<LaunchStatus[] | string>>();
  const statusOf = async (use: GrantUse): Promise<[GrantUse, LaunchStatus]> => {
    const answer = await getOrCreate(answers, use.target, () => ask(use.target).catch(messageOf));
    const found = typeof answer === 'string' ? undefined : answer.find(({ nonce }) => nonce === use.nonce);
    const note = typeof answer === 'string' ? answer : 'the target has no record of it yet';
    return [use, found ?? { nonce: use.nonce, state: 'unknown', note }];
  };
  return Promise.all(uses.map(statusOf));
}

/** Only the same run again, and only under a grant: nothing is synced, and nobody is asked. */
async function relaunch({ repeat }: GrantUse, { stateDir }: LaunchStatus, launch: LaunchData): Promise<LaunchData> {
  const left = (why: string, state = launch.state): LaunchData => ({
    ...launch,
    state,
    note: `${launch.note}; not relaunched: ${why}`,
  });
  if (!repeat) return left('a setting looked secret and was not stored');
  try {
    const target = loadTarget(launch.target);
    const options = { ...(repeat.options as RunOptions), runDir: dirname(stateDir!) };
    const plan = await planThere(target, options);
    if (plan.setup !== repeat.setup) return left('its files, settings or target have changed');
    if (!plan.questions.every(({ text }) => repeat.questions.includes(text))) return left('its plan has a new warning');
    const use = await authorise(operationOf('relaunch', target, plan, options), newNonce());
    if (Array.isArray(use)) return left(use.join(' ') || 'no grant allows it');
    await send(target, plan, options, use);
    return { ...launch, nonce: use.nonce, state: 'live', note: `relaunched under ${use.by}, since ${launch.note}` };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return error.exitCode === ExitCode.unknown
      ? { ...launch, state: 'unknown', note: error.message }
      : left(error.message);
  }
}
