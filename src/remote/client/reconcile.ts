import { liveness } from '../../common/processes.ts';
import { oneLine } from '../../common/wording.ts';
import { GrantLog, type LaunchResult } from '../grants/log.ts';
import { isActive, type LaunchStatus } from '../server/launch-records.ts';
import type { Target } from '../targets.ts';
import { callThere } from './ssh.ts';

/** Launches whose answer never came, and that no other process is still sending. */
export function unconfirmedOn({ name }: Target, ledger = new GrantLog()): string[] {
  return ledger.launches
    .filter(({ target, nonce }) => target === name && !ledger.outcomes.has(nonce))
    .filter(({ sender }) => sender.pid === process.pid || liveness(sender) !== 'alive')
    .map(({ nonce }) => nonce);
}

function outcomeOf(status: LaunchStatus): LaunchResult | undefined {
  if (status.state === 'unsent') return 'unsent';
  if (status.state === 'live') return 'started';
  return isActive(status) ? undefined : 'ended';
}

/** Brings the ledger up to date with what a target has said. */
export async function recordOutcomes(statuses: readonly LaunchStatus[]): Promise<void> {
  const newsFor = (ledger: GrantLog): { nonce: string; outcome: LaunchResult }[] => {
    const open = new Set(ledger.launches.filter((use) => ledger.mayBeLive(use)).map(({ nonce }) => nonce));
    return statuses.flatMap((status) => {
      const [{ nonce }, outcome] = [status, outcomeOf(status)];
      return outcome && open.has(nonce) && outcome !== ledger.outcomes.get(nonce) ? { nonce, outcome } : [];
    });
  };
  if (newsFor(new GrantLog()).length === 0) return;
  await GrantLog.change((ledger, record) => {
    for (const news of newsFor(ledger)) record({ t: 'outcome', ...news });
  });
}

/** One ssh that settles every doubt about this target that can be settled. */
export async function reconcile(target: Target, seconds = 60): Promise<LaunchStatus[]> {
  const { value } = await callThere(target, { op: 'launches', unconfirmed: unconfirmedOn(target) }, { seconds });
  await recordOutcomes(value);
  return value;
}

export interface LaunchData {
  readonly target: string;
  readonly name: string;
  readonly nonce: string;
  readonly state: LaunchStatus['state'];
  readonly note: string;
}

export function launchText({ target, name, state, note }: LaunchData): string {
  return oneLine(`Run "${name}" on ${target}: ${state === 'unsent' ? 'not started' : state} (${note}).`);
}
