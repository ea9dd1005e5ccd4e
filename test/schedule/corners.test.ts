import assert from 'node:assert/strict';
import { test } from 'node:test';
import { range } from '../../src/common/collections.ts';
import { Simulation } from '../../src/forecast/simulation.ts';
import { demandOf, memoryJournal, outlineOf, policyOf, randomFrom } from './support.ts';

const temporary = (size, ...readers) => [{ name: 'store', life: 'temporary', size, readers }];
const EXPOSURES = { name: 'exposure', of: 'tile', listedBy: 'find' };

/** One undisturbed run. Unless `resultOf` says otherwise, every task succeeds in 10 to 20 seconds. */
function simulate({
  tasks,
  tiles = 2,
  kinds = [],
  listOf = (_tile) => ['e'],
  cpus = 4,
  limit = undefined,
  mostJobs = undefined,
  resultOf = (_name, _attempt, _now) => undefined,
  ...settings
}) {
  const { state, record, list } = memoryJournal();
  list('tile', '', '', range(tiles).map(String));
  const demand = demandOf(outlineOf([{ name: 'tile' }, ...kinds], tasks), state);
  const random = randomFrom(1);
  const seen = { started: [], mostAtOnce: 0, allocations: 0 };
  const simulation = new Simulation(demand, policyOf(tasks, settings), {
    record,
    allocate() {
      seen.allocations++;
      return {
        capacity: { hosts: [{ cpus, memory: 0 }], mostJobs, renewable: limit !== undefined },
        wait: 0,
        seconds: limit,
      };
    },
    resultOf(attempt) {
      const name = demand.graph.nameOf(attempt.unitTask);
      seen.started.push(name);
      seen.mostAtOnce = Math.max(seen.mostAtOnce, state.open.size + 1);
      return resultOf(name, attempt, simulation.now) ?? { seconds: 10 + random() * 10 };
    },
    listOf: (_kind, tile) => listOf(tile).map((id) => ({ id })),
    totalOf: () => 100,
    housekeepingSeconds: () => 0,
  });
  return { ending: simulation.run(100_000), ...seen };
}

test('400 tiles that share exposures make none twice under a tenth of their intermediates', () => {
  // An exposure lies over two tiles by two, and three more begin at each tile.
  const listOf = (tile) =>
    [0, 1]
      .flatMap((x) => [0, 1].map((y) => [x, y]))
      .flatMap(([x, y]) => range(3).map((at) => `${(tile % 20) + x}.${Math.floor(tile / 20) + y}.${at}`));
  const tasks = [
    { name: 'find', kind: 'tile' },
    { name: 'psf', kind: 'exposure', products: temporary(7, 'stamps') },
    { name: 'stamps', kind: 'tile', needs: ['psf'], products: temporary(6, 'fit') },
    { name: 'fit', kind: 'tile', needs: ['stamps'] },
  ];
  const exposures = 21 * 21 * 3;
  const diskBudget = (exposures * 7 + 400 * 6) / 10;
  const { ending, started } = simulate({ tasks, tiles: 400, kinds: [EXPOSURES], listOf, cpus: 16, diskBudget });
  assert.equal(ending, 'done');
  assert.equal(started.length, 3 * 400 + exposures);
});

test('a lister may wait for a task that gathers every unit', () => {
  const tasks = [
    { name: 'fetch', kind: 'tile' },
    { name: 'index', needs: ['fetch'] },
    { name: 'find', kind: 'tile', needs: ['index'] },
    { name: 'psf', kind: 'exposure' },
  ];
  assert.equal(simulate({ tasks, kinds: [EXPOSURES] }).started.at(-1), 'psf[e]');
});

test('a service moves to the next allocation with its clients', () => {
  const tasks = [
    { name: 'server', service: true, cpus: 0 },
    { name: 'client', kind: 'tile', needs: ['server'], timeout: 20 },
  ];
  const { ending, started, allocations } = simulate({ tasks, tiles: 40, limit: 100 });
  assert.equal(ending, 'done');
  assert.ok(allocations > 1);
  assert.equal(started.length, 40 + allocations);
});

test('services that reserve nothing do not start for every unit at once', () => {
  const tasks = [
    { name: 'server', kind: 'tile', service: true, cpus: 0 },
    { name: 'client', kind: 'tile', needs: ['server'] },
  ];
  assert.ok(simulate({ tasks, tiles: 100 }).mostAtOnce <= 8);
});

test('the services of later units give way to the client of an earlier one', () => {
  const tasks = [
    { name: 'server', kind: 'tile', service: true, cpus: 2 },
    { name: 'client', kind: 'tile', needs: ['server'], cpus: 2 },
  ];
  assert.equal(simulate({ tasks, tiles: 5 }).ending, 'done');
});

test('a budget that no order can meet ends the run', () => {
  const tasks = [
    { name: 'shared', products: temporary(5, 'first') },
    { name: 'first', kind: 'tile', needs: ['shared'], products: temporary(3, 'last') },
    { name: 'last', kind: 'tile', needs: ['first'] },
  ];
  assert.equal(simulate({ tasks, diskBudget: 7 }).ending, 'no_room');
});

test('a unit that fails in an allocation does not keep the others from the next', () => {
  const tasks = [{ name: 'work', kind: 'tile', timeout: 600 }];
  const resultOf = (name) => (name === 'work[0]' ? { seconds: 12, failure: 'exit' } : undefined);
  const { ending, started } = simulate({ tasks, tiles: 3, cpus: 1, limit: 600, resultOf });
  assert.deepEqual([ending, started], ['failed', ['work[0]', 'work[1]', 'work[2]']]);
});

test('a retry with more time gets a new allocation', () => {
  const tasks = [{ name: 'work', timeout: 22, retries: 1 }];
  const resultOf = (_name, { timeout }) => (timeout < 30 ? { seconds: timeout, failure: 'timeout' } : { seconds: 30 });
  const { ending, allocations } = simulate({ tasks, limit: 60, resultOf });
  assert.deepEqual([ending, allocations], ['done', 2]);
});

test('an allocation that only cuts its task off is the last', () => {
  const { ending, allocations } = simulate({ tasks: [{ name: 'work' }], limit: 5 });
  assert.deepEqual([ending, allocations], ['barren', 1]);
});

/** Eight units of a group in jobs, each of which must hold all that starts in it. */
function simulateJobs(members, resultOf) {
  const tasks = members.map((member) => ({ kind: 'tile', group: 'g', ...member }));
  const begun = new Map();
  const result = simulate({
    tasks,
    tiles: 8,
    mostJobs: 100,
    resultOf(name, attempt, now) {
      const { groupGrant, timeout } = attempt;
      if (!begun.has(groupGrant)) begun.set(groupGrant, now);
      assert.ok(now + timeout <= begun.get(groupGrant) + groupGrant.timeout + 30, `${name} starts too late in its job`);
      return resultOf(name, attempt);
    },
  });
  return { ...result, jobs: begun.size };
}

const capped = (timeout) => [
  { name: 'p', timeout },
  { name: 'q', needs: ['p'], timeout: 20, maxParallel: 1 },
];

test('no group takes a job only to wait in it for max_parallel', () => {
  const { ending, jobs } = simulateJobs(capped(10), (name) => ({ seconds: name.startsWith('q') ? 17 : 1 }));
  assert.deepEqual([ending, jobs], ['done', 8]);
});

test('max_parallel on a brief member leaves the rest of its group side by side', () => {
  const { ending, mostAtOnce } = simulateJobs(capped(1000), (name) => ({ seconds: name.startsWith('q') ? 17 : 500 }));
  assert.deepEqual([ending, mostAtOnce], ['done', 8]);
});

test('a retry that its group’s job could not hold gets another', () => {
  const resultOf = (_name, { number }) => ({ seconds: 17, failure: number < 5 ? 'exit' : undefined });
  assert.equal(simulateJobs([{ name: 'w', timeout: 20, retries: 4 }], resultOf).ending, 'done');
});

test('a gather that cannot fit ends the run without making anything twice', () => {
  const tasks = [
    { name: 'part', kind: 'tile', products: temporary(1, 'gather') },
    { name: 'gather', needs: ['part'] },
  ];
  const { ending, started } = simulate({ tasks, tiles: 50, diskBudget: 20 });
  assert.equal(ending, 'no_room');
  assert.equal(new Set(started).size, started.length);
  assert.ok(started.length <= 20, `${started.length} were started`);
});
