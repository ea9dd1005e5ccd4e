import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { History } from '../../../src/journal/history.ts';
import { decodeLine, encodeLine } from '../../../src/journal/lines.ts';
import { skimJournal } from '../../../src/journal/skim.ts';
import { cardsOf } from '../../../src/views/html/cards.ts';
import { viewOfState } from '../../../src/views/view.ts';
import { until, workspace } from '../../support/workspace.ts';
import { dataOf, field } from './support.ts';

const HOUR = 3_600_000;
const EPOCH = 1_700_000_000_000;

const recordsOf = (place, state) => place.lines(`${state}/journal.jsonl`).map((line) => decodeLine(Buffer.from(line)));

/** Stands in for a clock: `change` may give each record another time. */
function retime(place, state, change) {
  const records = recordsOf(place, state).map((record) => ({ ...record, ...(record.at && change(record)) }));
  place.write(`${state}/journal.jsonl`, records.map(encodeLine).join(''));
  fs.rmSync(place.path(state, 'snapshot'), { force: true });
}

const waiting = (script) => ({
  'sflow.yaml': {
    campaign: { state_dir: 'state', units: [{ name: 'item', values: ['a', 'b'] }] },
    workflow: { name: 'wait', tasks: [{ name: 'work', for_each: 'item', script: [script] }] },
  },
});

test('runs that lie weeks apart share the bins, and a short one keeps room', async (t) => {
  const place = workspace(t, waiting('[ ${{ unit.id }} = a ] || [ -e ../../mended ]'));
  await place.exits(1, 'run');
  place.write('mended', '');
  await place.ok('run');
  await place.ok('run');
  let run = -1;
  retime(place, 'state', ({ t, unit }) => {
    if (t === 'run') run++;
    const length = run === 0 ? 10 * HOUR : 2000;
    const share = { run: 0, start: unit === 'a' ? 0.5 : 0 }[t] ?? 1;
    return { at: EPOCH + run * 500 * HOUR + share * length, seconds: t === 'end' ? length / 1000 : undefined };
  });
  const { runs, bins, lanes } = (await dataOf(place)).past;
  assert.equal(bins, 240);
  assert.deepEqual(
    runs.map(({ bins, ending }) => [bins, ending]),
    [
      [192, 1],
      [48, 0],
    ],
    'the idle run is left out',
  );
  assert.deepEqual(lanes[0].running, [...Array(96).fill(1), ...Array(96).fill(2), ...Array(48).fill(1)]);
  assert.deepEqual(lanes[0].failed, [[191, 1]]);
  assert.equal((await dataOf(place, 'work[a]')).past.lanes[0].attempts, 1);
});

test('a run whose driver died does not stretch to the day it was recovered', async (t) => {
  const place = workspace(t, waiting('touch ../../began; [ -e ../../go ] || sleep 600'));
  const { child, result } = place.start('run', '-j', '1');
  await until(() => place.exists('began'));
  child.kill('SIGKILL');
  await result;
  const before = recordsOf(place, 'state').filter(({ at }) => at).length;
  place.write('go', '');
  await until(async () => (await place.spflow('run')).code === 0);
  let count = 0;
  retime(place, 'state', ({ at }) => ({ at: at + (count++ < before ? -500 * HOUR : 0) }));
  const [first] = (await dataOf(place)).past.runs;
  assert.equal(first.ending, 'died');
  assert.ok(first.to - first.from < HOUR);
});

test('the disk rises by estimate, ends where status has it, and falls when products are reclaimed', async (t) => {
  const place = workspace(t, field());
  await place.exits(1, 'run');
  retime(place, '.spflow/field', ({ t, at }) => ({ at: at + (t === 'finish' ? HOUR : 0) }));
  const { disk, runs } = (await dataOf(place)).past;
  const { temporary } = await place.json('status');
  assert.ok(Math.max(...disk.bytes) >= 2 ** 20);
  assert.deepEqual([disk.bytes.at(-1), disk.products.at(-1), runs[0].budget], [temporary.bytes, 2, 2 ** 30]);

  place.write('sflow.yaml', place.read('sflow.yaml').replace(/exit \d/g, 'true'));
  await place.ok('run');
  retime(place, '.spflow/field', ({ t, at }) => ({ at: at + (t === 'finish' ? HOUR : 0) }));
  assert.equal((await dataOf(place)).past.disk.bytes.at(-1), 0);
});

test('skimming a journal gives what parsing it gives', async (t) => {
  const files = field();
  files['sflow.yaml'].workflow.tasks[1].replicas = { count: 2 };
  files['sflow.yaml'].workflow.tasks[1].script = ['true'];
  files['sflow.yaml'].workflow.tasks[2].depends_on = ['sow'];
  const place = workspace(t, files);
  await place.exits(1, 'run');
  const pick = ({ t, task, kind, unit, replica, at, product, seconds, failure, bytes }) => [
    t,
    task,
    kind,
    unit,
    replica,
    at,
    product,
    t === 'end' && seconds,
    failure,
    bytes,
  ];
  const skimmed = [];
  skimJournal(place.path('.spflow/field'), (record) => skimmed.push(record));
  const parsed = recordsOf(place, '.spflow/field').filter(({ t, at }) => at || t === 'plan');
  assert.ok(parsed.some(({ t }) => t === 'reclaim'));
  assert.deepEqual(skimmed.map(pick), parsed.map(pick));
});

test('of too many failures, every task keeps its share', async (t) => {
  const files = waiting('false');
  files['sflow.yaml'].workflow.tasks.push({ name: 'last', script: ['false'] });
  const place = workspace(t, files);
  await place.exits(1, 'run');
  const view = viewOfState(new History(place.path('state')), false);
  const { failures } = await cardsOf(view, { warned: [], reasons: [], most: () => 2, redact: String });
  assert.deepEqual(
    failures.map(({ instance }) => instance),
    ['work[a]', 'last'],
  );
});
