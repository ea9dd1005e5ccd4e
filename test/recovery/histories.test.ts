import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { assertRan, numbers, survey } from '../support/campaign.ts';
import { EXCLUSIVE, killAtRandom, seeded } from './support.ts';

const FIRST = Number(process.env.SPFLOW_TEST_FIRST_HISTORY ?? 1);
const HISTORIES = Number(process.env.SPFLOW_TEST_HISTORIES ?? 3);

/** A user's week on one campaign: edits, appends, purges and faults between runs that may be partial or killed. */
async function live(place, random, story) {
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  const now = { tiles: 3, config: 'v1', model: 'plain', objects: 5, chunks: 2 };
  const tile = () => pick(numbers(now.tiles));
  const instance = () =>
    pick(['find[N]', 'psf[eN]', 'stamps[N]', 'fit_0[N]', 'fit_1[N]', 'catalogue[N]']).replace('N', tile());
  const purge = (path) => fs.rmSync(place.path(path), { recursive: true, force: true }) ?? path;
  const budget = random() < 0.3 ? { disk_budget: '120K' } : {};
  const changes = {
    append: () => ++now.tiles,
    config: () => (now.config = pick(['v1', 'v2', 'v3'])),
    model: () => (now.model = pick(['plain', 'fancy'])),
    objects: () => (now.objects = pick([2, 5, 7])),
    chunks: () => (now.chunks = pick([1, 2, 3, 4])),
    purge: () =>
      purge(pick(['run', 'run/exp', `run/tiles/${tile()}`, `run/tiles/${tile()}/chunk-1`, `products/${tile()}.txt`])),
    fault: (name = instance()) => place.fault(name) ?? name,
    mend: () => purge('faults'),
  };
  const save = () => {
    const sized = (product, size) => ({ products: { [product]: { size } } });
    const merge = { depends_on: ['catalogue'], allow_failed: true, script: ['cp "$SPFLOW_UPSTREAM_FILE" merged'] };
    place.list(...numbers(now.tiles));
    place.write('fit.ini', now.config);
    place.overlay({
      variables: { CHUNKS: { value: now.chunks }, OBJECTS: now.objects, PSF_MODEL: now.model },
      campaign: budget,
      workflow: {
        setup: [EXCLUSIVE],
        tasks: { psf: sized('store', '16K'), stamps: sized('store', '4K'), fit: sized('chunk', '4K'), merge },
      },
    });
  };

  for (let day = 0; day < 7; day++) {
    for (const name of numbers(2).map(() => pick(Object.keys(changes)))) story.push(`${name} ${changes[name]()}`);
    save();
    const only = [
      ['--only', `tile=${tile()}`],
      ['--until', pick(['find', 'psf', 'stamps', 'fit'])],
    ];
    const force = ['--force', pick(['find', 'psf', `stamps[${tile()}]`, `fit[${tile()}]`, `tile=${tile()}`])];
    const args = ['-j', pick(['1', '4']), ...pick([[], [], ...only, force, budget.disk_budget ? [] : ['--no-clean']])];
    const isKilled = random() < 0.4;
    story.push(`${isKilled ? 'killed ' : ''}run ${args.join(' ')}`);
    const { code, signal, output } = await (isKilled
      ? killAtRandom(place, random, args)
      : place.spflow('run', ...args));
    assert.ok(signal || code === 0 || (code === 1 && place.exists('faults')), `exit ${code}: ${output}`);
  }
  changes.mend();
  return now;
}

for (const seed of numbers(HISTORIES).map((number) => FIRST + number - 1)) {
  test(`history ${seed} of edits, purges, faults and kills ends with the catalogues of a fresh run`, async (t) => {
    const place = survey(t);
    const story = [];
    fs.mkdirSync(place.path('locks'));
    try {
      const now = await live(place, seeded(seed * 1_000_003), story);
      await place.ran();
      place.assertCatalogues(numbers(now.tiles), now);
      assert.equal(place.lines('merged').length, now.tiles);
      assert.deepEqual([place.intermediates(), place.lines('overlaps')], [[], []]);
      assert.equal(fs.readdirSync(place.path('products')).length, now.tiles + 1);
      assertRan(await place.ran());
    } catch (error) {
      t.diagnostic(story.join('; '));
      throw error;
    }
  });
}
