import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { test } from 'node:test';
import { serve } from '../sflow/support.ts';
import { assertRan, items } from '../support/campaign.ts';

const BOTH = ['fit[a]', 'fit[b]'];

test('a named file that was absent counts once it is there, and so does a new match of a glob', async (t) => {
  const script = ['[[ ! -e ../../extra.sh ]] || source ../../extra.sh', 'cat ../../data/*.csv *.fq > /dev/null'].join(
    '\n',
  );
  const place = items(t, { fit: { script } }, { files: { 'data/1.csv': '1', 'run/a/1.fq': '1', 'run/b/1.fq': '1' } });
  await place.ran();
  place.write('data/notes.txt', '');
  assertRan(await place.ran());
  place.write('extra.sh', ':');
  assert.match((await place.ok('why', 'fit[a]')).stdout, /presence of file extra\.sh/);
  assertRan(await place.ran(), BOTH);
  place.write('data/2.csv', '2');
  assertRan(await place.ran('--only', 'fit[a]'), ['fit[a]']);
  assertRan(await place.ran(), ['fit[b]']);
  place.write('run/b/2.fq', '2');
  assertRan(await place.ran(), ['fit[b]']);
  place.write('data/3.csv', '3');
  await place.ok('accept');
  assertRan(await place.ran());
  place.remove('data/2.csv');
  assertRan(await place.ran());
});

test('a file that a task makes unasked redoes nothing, even if the run fails', async (t) => {
  const place = items(
    t,
    {
      fit: { script: 'bash ../../make.sh ../../${{ unit.id }}.dat; ls ../../*.dat' },
      last: { for_each: '', depends_on: ['fit'], script: 'bash make.sh late.dat; [[ -e go ]]' },
    },
    { files: { 'make.sh': 'echo 1 > "$1"' } },
  );
  await place.ranExiting(1);
  place.write('go', '');
  assertRan(await place.ran(), ['last']);
  assertRan(await place.ran());
});

test('a value of the caller’s counts where a column names it', async (t) => {
  const campaign = { units: [{ name: 'item', file: 'items.csv' }] };
  const options = {
    campaign,
    files: { 'items.csv': 'id,from\na,FIRST\nb,SECOND\n' },
    env: { FIRST: '1', SECOND: '1' },
  };
  const place = items(t, { fit: { env: { VALUE: "${{ env[unit['from']] }}" } } }, options);
  await place.ran();
  place.env.SECOND = '2';
  assertRan(await place.ran(), ['fit[b]']);
  assertRan(await place.ran());
});

test('columns that are moved do not change the ids', async (t) => {
  const campaign = { units: [{ name: 'item', file: 'items.csv' }] };
  const place = items(t, { fit: {} }, { campaign, files: { 'items.csv': 'name,mate,n\na,b,1\nb,a,2\n' } });
  await place.ran();
  place.write('items.csv', 'mate,name,n\nb,a,1\na,b,2\n');
  await place.ranExiting(2);
  assert.match(place.output, /id_column: name/);
  place.write('items.csv', 'title,n,mate\na,1,b\nb,2,a\n');
  assertRan(await place.ran());
});

test('a download counts by its content, and the last one serves while the server fails', async (t) => {
  let answer = [200, 'one'];
  const { url } = await serve(t, () => answer);
  const top = { artifacts: { REF: `${url}/ref` } };
  const place = items(t, { fit: { script: 'cp $REF out; echo $REF > where', products: { out: 'out' } } }, { top });
  await place.ran();
  const written = () => statSync(place.lines('run/a/where')[0]).mtimeMs;
  const before = written();
  assertRan(await place.ran());
  assert.equal(written(), before);
  for (const body of ['two', 'six']) {
    answer = [200, body, { etag: body }];
    assertRan(await place.ran(), BOTH);
    assert.equal(place.read('run/a/out'), body);
    assertRan(await place.ran());
  }
  answer = [503, ''];
  assertRan(await place.ran());
  assert.match(place.output, /"REF" cannot be checked.*503/);
});

test('a named file counts in a folder of data, wherever that lies', async (t) => {
  const top = { artifacts: { RAW: { uri: 'fs://../raw', track_location: true } } };
  const env = { IMAGE: '${{ artifacts.RAW.path }}/${{ unit.id }}.fits' };
  const place = items(t, { fit: { env } }, { top, files: { '../raw/a.fits': '1', '../raw/b.fits': '1' } });
  await place.ran();
  place.write('../raw/b.fits', '22');
  assertRan(await place.ran(), ['fit[b]']);
});
