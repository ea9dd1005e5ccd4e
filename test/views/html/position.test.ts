import assert from 'node:assert/strict';
import { test } from 'node:test';
import { workspace } from '../../support/workspace.ts';
import { dataOf } from './support.ts';

const recipe = (position, variables = {}) => ({
  variables,
  campaign: { units: [{ name: 'plot', values: [1, 2], position }] },
  workflow: { name: 'field', tasks: [{ name: 'dig', for_each: 'plot', script: ['echo dug >> ../../dug.txt'] }] },
});

test('a position that cannot work is refused at its place', async (t) => {
  const place = workspace(t);
  for (const [position, message] of [
    [['${{ unit.id }}'], /2 items/],
    [['${{ unit.ra }}', '0'], /"ra"/],
    [['${{ SCAL * 2 }}', '0'], /SCALE/],
    [['unit.id', '0'], /A position is two numbers, and this is "unit.id". An expression goes inside/],
    [['0', '${{ unit.dir | length }}'], /not its dir/],
    [['${{ env.HOME | default(1) }}', '0'], /reads only "unit" and variables/],
    [['${{ unit.id + }}', '0'], /\^/],
    [['${{ API_TOKEN | length }}', '0'], /cannot read API_TOKEN, which looks secret/],
  ]) {
    place.write('sflow.yaml', recipe(position, { SCALE: 2, API_TOKEN: 'hunter2' }));
    const { stderr } = await place.exits(2, 'run', '--dry-run');
    assert.match(stderr, /sflow\.yaml:\d+:\d+: /);
    assert.match(stderr, message);
  }
});

test('adding or changing a position, or a variable that only it reads, redoes nothing', async (t) => {
  const place = workspace(t, { 'sflow.yaml': recipe(undefined) });
  await place.ok('run');
  place.write('sflow.yaml', recipe(['${{ unit.id | int * SCALE }}', '0'], { SCALE: 2 }));
  await place.ok('run');
  await place.ok('run', '--set', 'SCALE=3');
  assert.equal(place.lines('dug.txt').length, 2);
});

test('"axes" names the axes, and needs a position', async (t) => {
  const named = (position) => {
    const file = recipe(position);
    Object.assign(file.campaign.units[0], { axes: ['east, m', 'north, m'] });
    return file;
  };
  const place = workspace(t, { 'sflow.yaml': named(undefined) });
  assert.match((await place.exits(2, 'run')).stderr, /sflow\.yaml:\d+:\d+: "axes" .* needs "position"/);
  place.write('sflow.yaml', named(['${{ unit.id }}', '0']));
  await place.ok('run');
  assert.deepEqual((await dataOf(place)).kinds[0].map.axes, ['east, m', 'north, m']);
});
