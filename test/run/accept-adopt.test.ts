import assert from 'node:assert/strict';
import { relative } from 'node:path';
import { test } from 'node:test';
import { assertRan, fromFit, fromStamps, items, numbers, psfs, survey, wholeTile } from '../support/campaign.ts';

test('an accepted edit redoes nothing, serves new units, and a later edit is still noticed', async (t) => {
  const place = survey(t, { tiles: [1] });
  await place.ran('--no-clean');
  place.write('fit.ini', 'v2\n');
  assert.match((await place.ok('accept', '--dry-run')).stdout, /fit\.ini/);
  assert.equal((await place.json('run', '--dry-run')).to_run, 3);
  await place.ok('accept');
  place.list(1, 2);
  assertRan(await place.ran('--no-clean'), wholeTile(2), psfs(3));
  place.assertCatalogues([2], { config: 'v2' });
  place.write('fit.ini', 'v3\n');
  assertRan(await place.ran(), fromFit(1), fromFit(2));
});

test('accepted work can be restored and forced like any other', async (t) => {
  const place = survey(t);
  await place.ran();
  place.edit({ psf: { setup: [': harmless'] }, find: { setup: [': harmless'] } });
  await place.ok('accept');
  place.remove('products/1.txt');
  assertRan(await place.ran(), fromStamps(1), psfs(1, 2));
  assertRan(await place.ran('--force', 'psf[e3]'), fromStamps(2), psfs(2, 3));
  assertRan(await place.ran());
});

test('accept takes a selector, and does not undo a --force', async (t) => {
  const place = survey(t, { tiles: [1, 2, 3] });
  await place.ran('--no-clean');
  place.fault('catalogue[3]');
  await place.ranExiting(1, '--no-clean', '--force', 'catalogue[3]');
  place.mend();
  place.edit({ catalogue: { setup: [': harmless'] } });
  await place.ok('accept', 'tile=1', 'tile=3');
  assertRan(await place.ran(), 'catalogue[2]', 'catalogue[3]');
});

test('an edit that would discard over 1,000 instances asks first, and a refusal changes nothing', async (t) => {
  const options = { files: { 'items.txt': numbers(1001).join('\n') }, top: { variables: { V: 1 } } };
  const place = items(
    t,
    { make: { script: ': ${{ V }}', products: { dir: { path: '.', persistent: true } } }, other: { for_each: null } },
    options,
  );
  for (const id of numbers(1001)) place.write(`run/${id}/made`, '');
  await place.ok('adopt', '-f', 'sflow.yaml', '--yes');
  assertRan(await place.ran(), 'other');
  assertRan(await place.ranExiting(4, '--set', 'V=2', '--force', 'other'));
  assert.match(place.output, /make \(1,001\): variable V changed \(1 -> 2\).*spflow accept.*--yes/s);
  assertRan(await place.ran());
  assert.equal((await place.ran('--set', 'V=2', '--yes')).length, 1001);
});

test('accept takes settings as run does', async (t) => {
  const place = survey(t, { tiles: [1] });
  await place.ran();
  await place.ok('accept', '--set', 'PSF_MODEL=fancy');
  assertRan(await place.ran('--set', 'PSF_MODEL=fancy'));
});

test('a final product made elsewhere is moved aside only with --yes', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.write('products/1.txt', 'precious');
  assertRan(await place.ranExiting(4));
  assert.match(place.output, /1\.txt.*spflow adopt/s);
  place.fault('catalogue[1]');
  await place.ranExiting(1, '--yes');
  place.mend();
  await place.ran();
  const { kept } = await place.json('status');
  assert.deepEqual(
    kept.map((path) => place.read(relative(place.dir, path))),
    ['precious'],
  );
  place.assertCatalogues([1]);
});

test('a final product made elsewhere is safe when a finished task is pointed at it', async (t) => {
  const place = survey(t, { tiles: [1] });
  await place.ran();
  place.write('release/1.txt', 'precious');
  place.edit({ catalogue: { products: { catalogue: { path: '${{ workspace.dir }}/release/${{ unit.id }}.txt' } } } });
  await place.spflow('run', '--force', 'catalogue');
  assert.equal(place.read('release/1.txt'), 'precious');
});

test('adopt carries on a half-finished campaign whose intermediates are partly gone', async (t) => {
  const place = survey(t, { tiles: [1, 2, 3] });
  place.write('products/1.txt', 'made elsewhere');
  for (const ccd of [0, 1, 2]) place.write(`run/exp/e3/psf/model-${ccd}.psf`, 'e3-plain\n');
  place.write('run/exp/e4/psf/model-0.psf', 'half-made');
  for (const tile of [2, 3]) place.write(`run/tiles/${tile}/exposures.txt`, `e${tile}p\ne${tile + 1}p\n`);
  const { adopted, refused } = await place.json('adopt', '-f', 'sflow.yaml', '--yes');
  assert.deepEqual([adopted.catalogue, adopted.psf, refused.map(({ name }) => name)], [1, 1, ['psf[e4]']]);
  assertRan(
    (await place.ran('--yes')).filter((name) => !name.startsWith('find')),
    fromStamps(2),
    fromStamps(3),
    psfs(2, 4),
  );
  place.assertCatalogues([2, 3]);
  assertRan(await place.ran());
  assert.equal(place.read('products/1.txt'), 'made elsewhere');
});

test('with the state lost, adopt takes the catalogues back, and an edit still redoes them', async (t) => {
  const place = survey(t);
  await place.ran();
  place.remove('products/.spflow');
  await place.ranExiting(4);
  await place.ok('adopt', '-f', 'sflow.yaml', '--yes');
  assertRan(await place.ran());
  await place.ran('--set', 'PSF_MODEL=fancy');
  place.assertCatalogues([1, 2], { model: 'fancy' });
});

test('--force on what an adopted catalogue stands on redoes that catalogue', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.write('products/1.txt', 'made elsewhere');
  await place.ok('adopt', '-f', 'sflow.yaml', '--yes');
  await place.ran('--force', 'stamps[1]');
  place.assertCatalogues([1]);
});

test('an edit that would discard over a core-hour asks first', async (t) => {
  const place = survey(t, { tiles: [1] });
  await place.ran();
  place.rewriteJournal((record) =>
    record.t === 'end' && record.task === 'psf' ? { ...record, seconds: 2000 } : record,
  );
  assertRan(await place.ranExiting(4, '--set', 'PSF_MODEL=fancy'));
  assert.match(place.output, /1\.1 core-hours.*PSF_MODEL/s);
  place.write('fit.ini', 'v2\n');
  await place.ran();
});
