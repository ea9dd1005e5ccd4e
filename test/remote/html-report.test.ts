import assert from 'node:assert/strict';
import { test } from 'node:test';
import { requires } from '../support/services.ts';
import { dataIn, field } from '../views/html/support.ts';
import { project } from './support.ts';

test("the page of a target's campaign is written on this machine", requires('ssh'), async (t) => {
  const place = project(t);
  for (const [path, content] of Object.entries(field())) place.write(path, content);
  await place.there(0, 'sync');
  assert.match((await place.there(2, 'report', '--html', 'r.html')).stderr, /On lab: Nothing has been run/);
  assert.ok(!place.exists('r.html'));

  await place.far.exits(1, 'run');
  await place.there(0, 'report', '--html', 'r.html', 'soil');
  assert.deepEqual(
    dataIn(place.read('r.html')).failures.map(({ lines }) => lines),
    [['augering', 'ERROR: hit bedrock']],
  );
  assert.ok(!place.far.exists('r.html'));
});
