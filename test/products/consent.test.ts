import assert from 'node:assert/strict';
import { test } from 'node:test';
import { requires } from '../support/services.ts';
import { terminal } from '../support/tmux.ts';
import { bundle, workspace } from '../support/workspace.ts';

const recipe = (name, ids) => ({
  campaign: { state_dir: 'state', units: [{ name: 'item', listed_by: 'list', file: 'items.txt' }] },
  workflow: {
    name,
    tasks: [
      { name: 'list', script: [`printf '%s\\n' ${ids} > items.txt`] },
      {
        name: 'make',
        for_each: 'item',
        script: ['echo ours > result'],
        products: { result: { path: 'result', final: true } },
      },
    ],
  },
});

test('a yes to another question is no leave to replace a final product made elsewhere', requires('tmux'), async (t) => {
  const place = workspace(t, { 'sflow.yaml': recipe('first', 'a'), 'item/b/result': 'theirs' });
  await place.ok('run');
  place.write('sflow.yaml', recipe('second', 'a b'));
  const { type, shows } = terminal(t, place, [
    'bash',
    '-c',
    '"$@"; echo "exit $?"; read',
    '-',
    process.execPath,
    bundle,
    'run',
  ]);
  await shows(/state of the workflow "first".*Go ahead/s);
  type('y\r');
  await shows(/b\/result was not made by this campaign.*exit 4$/ms);
  assert.equal(place.read('item/b/result'), 'theirs');
});
