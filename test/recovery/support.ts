import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { JOURNAL } from '../support/campaign.ts';
import { until } from '../support/workspace.ts';

/** Numbers in [0, 1) that depend only on the seed. */
export function seeded(seed) {
  let state = seed;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

/** Every script holds a kernel lock on its own name until its last process has ended, however that comes about. */
export const EXCLUSIVE = [
  'begin() {',
  '  exec 9> "$HERE/locks/$1.$2"',
  '  flock -n 9 || echo "$1[$2]" >> "$HERE/overlaps"',
  '  echo "$1[$2]" >> "$HERE/trace"',
  '  sleep 0.0$((RANDOM % 4))',
  '}',
].join('\n');

const nameOf = ({ task, replica, unit }) => `${task}${replica === undefined ? '' : `_${replica}`}[${unit}]`;

/** No instance started after its success, and no script ran without a start in the journal. */
export function assertNothingRedone(place) {
  const succeeded = new Set();
  const unused = place.lines('trace');
  for (const record of place.records(JOURNAL)) {
    const name = nameOf(record);
    if (record.t === 'end' && !record.failure) succeeded.add(name);
    if (record.t !== 'start') continue;
    assert.ok(!succeeded.has(name), `${name} ran again after its success`);
    if (unused.includes(name)) unused.splice(unused.indexOf(name), 1);
  }
  assert.deepEqual(unused, [], 'scripts ran that the journal does not know');
  assert.deepEqual(place.lines('overlaps'), [], 'instances ran twice at once');
}

/** Kills a survey's driver while `instance` runs, and leaves the trace empty and the instance mended. */
export async function killDuring(place, instance, ...args) {
  place.fault(instance, 'touch "$HERE/stuck"; sleep 600');
  const { child, result } = place.start('run', ...args);
  await until(() => place.exists('stuck'));
  child.kill('SIGKILL');
  await result;
  place.remove('stuck');
  place.mend(instance);
  place.takeTrace();
}

/** Kills a run at a point that is counted in journal bytes, so that a slow machine is hit in the same phases. */
export async function killAtRandom(place, random, args, target = (pid) => pid) {
  const size = () => fs.statSync(place.path(JOURNAL), { throwIfNoEntry: false })?.size ?? 0;
  const leases = () =>
    String(size() && fs.readdirSync(place.path(JOURNAL, '..')).filter((name) => /^lease/.test(name)));
  const [sizeBefore, leasesBefore] = [size(), leases()];
  const [isEarly, bytes, delay] = [random() < 0.2, random() * 12_000, random() * 10];
  const { child, result } = place.start('run', ...args);
  const hasEnded = () => child.exitCode !== null;
  await until(() => hasEnded() || (isEarly ? leases() !== leasesBefore : size() > sizeBefore + bytes));
  await pause(delay);
  if (!hasEnded()) process.kill(target(child.pid), 'SIGKILL');
  return result;
}
