import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { describe, test } from 'node:test';
import { copiesIn, pipeline } from '../inspect/support.ts';
import { assertRan, items, JOURNAL, psfs, survey, wholeTile } from '../support/campaign.ts';

const writes = (path, more = {}) => ({ script: [`echo made > ${path}`], products: { out: { path, ...more } } });

describe('clean', { concurrency: 2 }, () => {
  test("it lists a dropped unit's products with their sizes, and removes them only on a yes", async (t) => {
    const place = survey(t);
    await place.ran('--no-clean');
    place.list(1);
    const { removed } = await place.json('clean', '--dry-run');
    const paths = [
      'products/2.txt',
      'run/exp/e3/psf',
      'run/tiles/2/chunk-1',
      'run/tiles/2/chunk-2',
      'run/tiles/2/stamps',
    ];
    assert.deepEqual(
      removed.map(({ path }) => path),
      paths.map((path) => place.path(path)),
    );
    assert.equal(removed[0].bytes, fs.statSync(place.path(paths[0])).size);
    assert.match((await place.exits(4, 'clean')).stderr, /dropped units +catalogue +1 +115B.*This removes 5 paths/s);
    assert.ok(paths.every(place.exists));
    await place.ok('clean', '--yes');
    assert.deepEqual([paths.filter(place.exists), place.exists('run/exp/e2/psf')], [[], true]);
    assert.match((await place.ok('clean')).stdout, /Nothing to remove/);
    assertRan(await place.ran());
    place.list(1, 2);
    await place.ran();
    place.assertCatalogues([1, 2]);
  });

  test('an ignored unit is not dropped, and --all starts everything over', async (t) => {
    const place = survey(t);
    await place.ran();
    place.overlay({ campaign: { units: { tile: { ignore: ['2'] } } } });
    assert.deepEqual((await place.json('clean', '--yes')).removed, []);
    place.overlay({});
    await place.ok('clean', '--all', '--yes');
    assert.equal(place.exists('products/1.txt'), false);
    assertRan(await place.ran(), wholeTile(1), wholeTile(2), psfs(1, 2, 3));
    place.assertCatalogues([1, 2]);
  });

  test('what a selector names is made again, and what is not ours stays', async (t) => {
    const more = { db: writes('db', { persistent: true }) };
    const place = pipeline(t, { more, files: { 'items.txt': 'a\nb\nc\n' } });
    await place.ran();
    place.write('run/b/fit.txt', 'my own');
    place.write('run/b/work/notes', 'my own');
    const { removed, left } = await place.json('clean', 'item=a', 'item=b', '--yes');
    assert.deepEqual(
      removed.map(({ path }) => path),
      [place.path('run/a/fit.txt'), place.path('run/a/work')],
    );
    assert.deepEqual(
      left.map(({ why }) => why.split(' ').slice(0, 2).join(' ')),
      ['is persistent', 'is persistent', 'has changed', 'holds 1'],
    );
    assert.match((await place.ok('why', 'fit[a]')).stdout, /cleared with "spflow clean"/);
    assertRan(await place.ran('--only', 'item=a', '--yes'), 'make[a]', 'fit[a]');
  });

  test("a dropped task's products go, unless they were changed or are now another's product or input", async (t) => {
    const stay = writes('stay');
    const old = {
      plain: { script: ['mkdir -p deep/er', 'echo made > deep/er/x'], products: { out: 'deep/er/x' } },
      final: writes('../../../far-${{ unit.id }}', { final: true }),
      whole: { for_each: null, ...writes('summary') },
      read: { for_each: null, script: ['mkdir table', 'echo made > table/x'], products: { out: 'table' } },
      taken: writes('taken'),
    };
    const place = items(t, { stay, ...old });
    await place.ran();
    place.write('run/b/deep/er/x', 'my own');
    place.define({ stay, heir: { ...writes('taken'), inputs: ['table/x'] } });
    await place.ran();
    await place.ok('clean', '--yes');
    assert.deepEqual(place.filesIn('run'), ['a/stay', 'a/taken', 'b/deep/er/x', 'b/stay', 'b/taken']);
    assert.deepEqual(['../far-a', 'summary', 'table/x'].map(place.exists), [false, false, true]);
    assertRan(await place.ran());

    place.define({ stay, final: old.final, whole: old.whole });
    await place.ran();
    assert.deepEqual(['../far-a', 'summary'].map(place.exists), [true, true]);
  });

  test('failed copies are removed, and kept ones, or failed ones that were worked on, only with --kept', async (t) => {
    const place = pipeline(t, { files: { broken: '', 'run/a/fit.txt': 'my own' } });
    await place.ranExiting(1, '--yes');
    fs.appendFileSync(place.path('run/b/fit.txt.spflow-failed'), 'my notes');
    assert.match((await place.ok('clean', '--yes')).stdout, /failed attempts +1.*Kept copies take 2 paths/s);
    assert.deepEqual(
      copiesIn(place, 'run').map((name) => name.replace(/-\d.*/, '')),
      ['a/fit.txt.spflow-kept', 'b/fit.txt.spflow-failed'],
    );
    await place.ok('clean', '--kept', '--yes');
    assert.deepEqual(copiesIn(place, 'run'), []);
  });

  test('killed at any of its records, with the disk in any state that can go with it, it leaves what a run makes whole', async (t) => {
    const place = pipeline(t, { files: { 'items.txt': 'a\n' } });
    await place.ran();
    fs.cpSync(place.dir, place.path('../before'), { recursive: true, preserveTimestamps: true });
    const count = place.records().length;
    await place.ok('clean', '--all', '--yes');
    const [journal, records] = [place.lines(JOURNAL), place.records()];
    for (let length = count + 1; length < records.length; length++) {
      const written = records.slice(count, length);
      const isSwept = ({ aside }) => written.some(({ t, path }) => t === 'swept' && path === aside);
      for (const isRenamed of written.at(-1).t === 'reclaim' ? [false, true] : [true]) {
        for (const folder of ['run', 'products']) {
          place.remove(folder);
          fs.cpSync(place.path('../before', folder), place.path(folder), { recursive: true, preserveTimestamps: true });
        }
        place.write(JOURNAL, `${journal.slice(0, length).join('\n')}\n`);
        for (const record of written.filter(({ t }) => t === 'reclaim')) {
          if (isSwept(record)) fs.rmSync(record.path, { recursive: true });
          else if (isRenamed) fs.renameSync(record.path, record.aside);
        }
        await place.ran();
        assert.deepEqual([place.filesIn('run'), place.read('run/a/fit.txt')], [['a/fit.txt'], 'raw a\nfitted\n']);
      }
    }
  });
});
