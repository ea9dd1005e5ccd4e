import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { LineTimer } from '../../../src/views/live/timing.ts';
import { items, numbers } from '../../support/campaign.ts';
import { until } from '../../support/workspace.ts';
import { survey, gate as surveyGate } from '../text/support.ts';
import { gate, halfWay } from './support.ts';

/** The first figures of `status --watch`. */
async function figures(place) {
  const { child, output, result } = place.start('status', '--watch', '--json');
  await until(() => output().includes('\n'));
  child.kill();
  await result;
  return JSON.parse(output().split('\n')[0]);
}

/** As if each task had taken so many seconds in the run that has just ended. */
function retime(place, seconds) {
  place.rewriteJournal((record) => (record.t === 'end' ? { ...record, seconds: seconds[record.task] } : record));
}

describe('in a pipe', { concurrency: 3 }, () => {
  test('run --tui and status --watch print plain lines with the same figures until the run ends', async (t) => {
    const place = halfWay(t, { env: { NO_COLOR: undefined } });
    const run = place.startRun('--tui');
    await place.isHalfWay();
    const [text, json] = [[], ['--json']].map((flags) => place.start('status', '--watch', ...flags));
    const line = /^\d.*s {2}5 of 9 done, 1 failed, 1 blocked, 1 running, 1 pending; .*\d\/(s|min); disk \S+ of 10M/m;
    await until(() => line.test(run.output()) && text.output() && json.output());
    assert.match(text.output(), /5 of 9 done.*; latest failure work\[b\]: exit code 3: No stars in image 7$/m);
    place.finish();
    const [ran, watched, queried] = await Promise.all([run, text, json].map(({ result }) => result));
    assert.match(ran.stderr, /^failed {3}work\[b\]: exit code 3: No stars in image 7$/m);
    assert.match(watched.stdout, /^items has failures: 7 of 9 done/m);
    assert.deepEqual([ran.code, watched.code, queried.code], [1, 0, 0]);
    assert.ok(!(ran.output + watched.output).includes('\x1b'));
    const [first, ...later] = queried.stdout
      .trim()
      .split('\n')
      .map((one) => JSON.parse(one));
    assert.deepEqual([first.state, first.counts.work.running, first.temporary.budget], ['running', 1, 10 << 20]);
    assert.equal(first.latest_failures[0].instance, 'work[b]');
    assert.deepEqual([later.at(-1).state, later.at(-1).time_left], ['failed', null]);
  });

  test('what a group has on its host counts as done while it runs, and the end agrees with status', async (t) => {
    const place = items(t, {
      unpack: { group: 'g', script: 'touch ${{ group.dir }}/data' },
      fit: {
        group: 'g',
        depends_on: ['unpack'],
        script: ['ls ${{ group.dir }}', gate('go'), '[[ ${{ unit.id }} == a ]]'],
      },
    });
    const run = place.start('run', '-j', '2', '--json');
    await until(async () => (await place.spflow('status', '--query', 'counts.fit.running')).stdout.trim() === '2');
    for (const { counts } of [await place.json('status'), await figures(place)]) assert.equal(counts.unpack.done, 2);
    place.write('go', '');
    const { counts } = JSON.parse((await run.result).stdout);
    assert.deepEqual([counts, counts.unpack.pending], [(await place.json('status')).counts, 1]);
  });

  test('the time left weighs each task by what it took, and is a lower bound while one is untimed', async (t) => {
    const slow = { depends_on: ['quick'], script: gate('go') };
    const place = items(t, { quick: {}, slow }, { files: { 'items.txt': '1\n', go: '' } });
    await place.ran();
    retime(place, { quick: 1, slow: 36_000 });
    place.remove('go');
    place.write('items.txt', `${numbers(9).join('\n')}\n`);
    const hoursLeft = async (run, running) => {
      await until(() => place.lines('trace').filter((name) => name.startsWith('slow')).length === running);
      const { time_left: left } = await figures(place);
      run.child.kill();
      await run.result;
      return left && [Math.round(left.seconds / 3600), left.at_least];
    };
    const start = (...args) => place.takeTrace() && place.start('run', '-j', '2', ...args);
    assert.deepEqual(await hoursLeft(start(), 2), [40, false]);
    // Only the driver knows what was chosen.
    const partial = start('--only', 'item=2');
    await until(() => partial.output().includes('about 10h left'));
    assert.equal(await hoursLeft(partial, 1), null);
    place.define({ quick: {}, slow, untimed: { for_each: null, depends_on: ['slow'] } });
    assert.deepEqual(await hoursLeft(start(), 2), [40, true]);
  });

  test('units that are still to be listed are told of', async (t) => {
    const place = survey(t, { 'find-211.290': surveyGate('find') });
    const run = place.startRun();
    await place.reaches('find');
    const { more_to_list: isGrowing, time_left: left } = await figures(place);
    assert.deepEqual([isGrowing, left?.at_least ?? true], [true, true]);
    place.open('find');
    await run.result;
    assert.equal((await figures(place)).more_to_list, false);
  });

  test('a campaign that has not been run is said to be so, at once', async (t) => {
    const place = halfWay(t);
    assert.match((await place.ok('status', '-w', '-f', 'sflow.yaml')).stdout, /^items has not been run: 0 of 9/);
    assert.equal((await place.ok('status', '-w', '-f', 'sflow.yaml', '--query', 'state')).stdout, '"not_started"\n');
    assert.match((await place.exits(2, 'status', '-w')).stderr, /Nothing has been run in this folder/);
  });

  test('lines come three a minute while there is news, and ever more seldom without', () => {
    const linesInAnHour = (tallyAt) => {
      const [lineTimer, began] = [new LineTimer(), Date.now()];
      const isDue = (second, now = began + second * 1000) =>
        lineTimer.mayBeDue(now) && lineTimer.takes(tallyAt(second), now);
      return numbers(3600).filter((second) => isDue(second));
    };
    assert.deepEqual(linesInAnHour((second) => ({ counts: second })).slice(0, 6), [3, 9, 21, 41, 61, 81]);
    assert.deepEqual(linesInAnHour(() => ({ counts: 0 })).slice(0, 7), [3, 63, 183, 423, 903, 1503, 2103]);
  });
});
