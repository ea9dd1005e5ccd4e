import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { numbers, survey } from '../support/campaign.ts';
import { assertNothingRedone, EXCLUSIVE, killAtRandom, seeded } from './support.ts';

const KILLS = Number(process.env.SPFLOW_TEST_KILLS ?? 20);
const TILES = numbers(6);
const JOBS = ['-j', '4'];

for (const [whom, target, seed] of [
  ['the driver', (pid) => pid, 20_011],
  ['the driver’s process group', (pid) => -pid, 70_001],
]) {
  test(`SIGKILL of ${whom} at random moments loses nothing and repeats nothing`, async (t) => {
    const random = seeded(seed);
    for (let kills = 0; kills < KILLS / 2; ) {
      const place = survey(t, { tiles: TILES, overlay: { workflow: { setup: [EXCLUSIVE] } } });
      fs.mkdirSync(place.path('locks'));
      for (; kills < KILLS / 2; kills++) {
        const { code, signal, output } = await killAtRandom(place, random, JOBS, target);
        if (signal) continue;
        assert.equal(code, 0, output);
        break;
      }
      await place.ok('run', ...JOBS);
      place.assertCatalogues(TILES);
      assertNothingRedone(place);
      assert.deepEqual(place.intermediates(), []);
      assert.deepEqual(fs.readdirSync(place.path('products')), ['.spflow', ...TILES.map((id) => `${id}.txt`)]);
    }
  });
}
