import assert from 'node:assert/strict';
import { test } from 'node:test';
import { commandsIn } from '../../docs/command-lines.ts';
import { blocksOf } from '../../docs/pages.ts';
import { follow } from '../../docs/session.ts';
import { queuedJobs, requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';

const GUIDE = 'docs/first-campaign.md';

test('the first guide can be followed to its end on a cluster', requires('slurm'), async (t) => {
  const place = await follow(t, GUIDE);
  assert.equal(place.read('table.txt'), 'cat 8\ndog 5\nfox 4\nowl 3\n');
  const [{ attempts }] = (await place.json('why', 'count[owl]')).instances;
  assert.match(JSON.stringify(attempts), /"host":"n\d"/);

  // The shepherd needs something to do.
  place.remove('table.txt');
  for (const args of commandsIn(blocksOf(GUIDE).findLast(({ language }) => language === 'sh').text))
    await place.ok(...args);
  await until(() => place.exists('table.txt') && queuedJobs('words,words-shepherd').length === 0);
  assert.equal((await place.json('status')).state, 'done');
});
