import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, numbers, survey, traced } from '../support/campaign.ts';

const KIB = 1024;

/** Tiles on a grid, 20 wide, each reading the four exposures at its corners. Every script weighs the store as it ends. */
function grid(t, count, budget) {
  const fill = (kib) => `printf '%${kib * KIB}s' '' > \${{ products.store | quote }}`;
  const store = (size) => ({ store: { path: '${{ workspace.dir }}/store/${{ unit.id }}', temporary: true, size } });
  const weigh = `ls -Ask "$HERE/store" 2> /dev/null > "$HERE/weights/\${{ unit.id }}" || :`;
  const models = "${{ units.exposure | map(attribute='id') | join(' ') }}";
  const tasks = {
    find: {
      for_each: 'tile',
      script: ['n=${{ unit.id }}', "printf 'e%s\\n' $n $((n + 1)) $((n + 20)) $((n + 21)) > list"],
    },
    psf: { for_each: 'exposure', products: store('16K'), script: ['echo ${{ unit.id }} >> "$HERE/trace"', fill(16)] },
    stamps: {
      for_each: 'tile',
      depends_on: ['psf'],
      products: store('8K'),
      script: [`for id in ${models}; do [[ -s $HERE/store/$id ]]; done`, fill(8), weigh],
    },
    catalogue: {
      for_each: 'tile',
      depends_on: ['stamps'],
      products: { catalogue: { path: 'catalogue', final: true } },
      script: ['[[ -s ${{ products.stamps.store | quote }} ]]', ': > catalogue'],
    },
  };
  const units = [
    { name: 'tile', file: 'tiles.txt' },
    { name: 'exposure', of: 'tile', listed_by: 'find', file: '${{ parent.dir }}/list' },
  ];
  const recipe = {
    campaign: { disk_budget: budget, units },
    workflow: { name: 'grid', env: { HERE: '${{ workspace.dir }}' }, tasks },
  };
  const place = traced(t, {
    'sflow.yaml': recipe,
    'tiles.txt': numbers(count).join('\n'),
    'store/.keep': '',
    'weights/.keep': '',
  });
  const weights = () => numbers(count).map((tile) => Number(/\d+/.exec(place.read(`weights/${tile}`))[0]));
  return Object.assign(place, { weights });
}

test('400 tiles finish under a tenth of their intermediates, by samples of the disk', async (t) => {
  const budget = Math.floor((421 * 16 + 400 * 8) / 10);
  const place = grid(t, 400, `${budget}K`);
  const made = await place.ran('-j', '8');
  assert.equal((await place.json('status')).counts.catalogue.done, 400);
  const peak = Math.max(...place.weights());
  assert.ok(peak >= 72 && peak <= budget, `${peak}K on disk under a budget of ${budget}K`);
  assert.equal(made.length, 421);
  assert.deepEqual(place.filesIn('store'), ['.keep']);
});

test('a budget with room for one tile finishes by making shared products again', async (t) => {
  const place = grid(t, 30, '80K');
  await place.ran('-j', '8');
  assert.ok(Math.max(...place.weights()) <= 80);
  assertRan(await place.ran());
});

test('a budget that no tile fits exits 8 and says what holds the space', async (t) => {
  const place = grid(t, 2, '40K');
  await place.ranExiting(8);
  assert.match(place.output, /psf: 32K in 2 units, held for stamps\[\d\]/);
  assert.match(place.output, /disk_budget/);
  place.write('sflow.yaml', place.read('sflow.yaml').replace('40K', '1M'));
  await place.ran();
});

test('what only a failed tile holds gives way, and is restored for it later', async (t) => {
  const tasks = { psf: { products: { store: { size: '16K' } } } };
  const place = survey(t, { tiles: [1, 3, 5], overlay: { campaign: { disk_budget: '48K' }, workflow: { tasks } } });
  place.fault('stamps[1]');
  await place.ranExiting(1, '-j', '1');
  place.assertCatalogues([3, 5]);
  place.mend();
  await place.ran();
  place.assertCatalogues([1]);
});

test('a budget with --no-clean is refused', async (t) => {
  const place = grid(t, 1, '1G');
  assertRan(await place.ranExiting(2, '--no-clean'));
  assert.match(place.output, /--no-clean/);
});
