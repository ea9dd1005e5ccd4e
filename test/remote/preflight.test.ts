import assert from 'node:assert/strict';
import { test } from 'node:test';
import { requires } from '../support/services.ts';
import { gated, project } from './support.ts';

test('the preflight checks of a launch are made on the target, and refuse it', requires('ssh'), async (t) => {
  const place = project(t);
  const recipe = gated(place.name);
  place.write('sflow.yaml', { ...recipe, workflow: { ...recipe.workflow, preflight: ['touch tried; ls only-there'] } });
  await place.grant();
  assert.match((await place.there(2, 'run')).stderr, /preflight check failed.*only-there.*No such file/s);
  assert.deepEqual(
    [place.far.exists('tried'), place.exists('tried'), place.far.exists('starts.txt')],
    [true, false, false],
  );
  place.far.write('only-there', '');
  await place.there(0, 'run');
  await place.started();
  await place.finish();
});
