import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { requires } from '../../support/services.ts';
import { repository, workspace } from '../../support/workspace.ts';

const python = requires('python');
const RUN = ['run', '-f', 'screen/guides.yaml'];
const OWN_SHEET = [...RUN, '--set', 'SHEET=sheet.csv'];
const SHEET = readFileSync(join(repository, 'recipes/screen/samples.csv'), 'utf8');

const changesOf = (place, condition) =>
  Object.fromEntries(
    place
      .lines('changes.csv')
      .map((line) => line.split(','))
      .filter(([name]) => name === condition)
      .map(([, , guide, , change]) => [guide, Number(change)]),
  );

test('reads are split by barcode, filtered by quality, counted and compared', python, async (t) => {
  // "5" is quality 20 and "4" is 19.
  const reads = (count, bases, quality = '5') => `@read\n${bases}\n+\n${quality.repeat(bases.length)}\n`.repeat(count);
  const lane = [
    [reads(4, 'AAGGG'), reads(4, 'AATTT'), reads(4, 'AACGC'), reads(2, 'AAGGG', '4'), reads(1, 'AAGGA')],
    [reads(13, 'CCGGG'), reads(13, 'CCTTT', '4'), reads(40, 'CCCGC'), reads(7, 'GGGGG')],
  ];
  const place = workspace(t, {
    'lane.fastq.gz': gzipSync(lane.flat().join('')),
    'library.fasta': '>g\nGGG\n>t\nTTT\n>up\nCGC\n',
    'sheet.csv': 'sample,condition,barcode,min_quality\na,control,AA,20\nb,+dox,CC,19\n',
  });
  await place.ok(...OWN_SHEET, '--artifact', 'READS=fs://lane.fastq.gz', '--artifact', 'GUIDES=fs://library.fasta');

  assert.deepEqual(JSON.parse(place.read('samples/a/counts.json')), {
    condition: 'control',
    barcode: 'AA',
    reads: 15,
    low_quality: 2,
    unmatched: 1,
    guides: { g: 4, t: 4, up: 4 },
  });
  // With half a read added, b is 3 times as deep as a, and "up" is 9 times as common: log2(3) is 1.58.
  const { g, t: other, up } = changesOf(place, "'+dox");
  assert.deepEqual([Math.abs(g), Math.abs(other), up], [0, 0, 1.58]);
});

test('the bundled screen finds its two guides, also from a sheet as a spreadsheet saves it', python, async (t) => {
  const clean = workspace(t);
  await clean.ok(...RUN);
  const ranked = Object.entries(changesOf(clean, 'treated')).sort(([, a], [, b]) => a - b);
  assert.deepEqual(ranked.at(0), ['sensitising', -3.11]);
  assert.deepEqual(ranked.at(-1), ['protecting', 1.95]);

  const rows = SHEET.replace('ctl-2,control,TGCATG,20', '"ctl-2",Control ,tgcatg,20.0')
    .replaceAll(',', ';')
    .trim()
    .split('\n');
  const saved = workspace(t, { 'sheet.csv': `\uFEFF${[...rows, ';;;', ''].join('\r\n')}` });
  await saved.ok(...OWN_SHEET);
  assert.equal(saved.read('changes.csv'), clean.read('changes.csv'));
});

test('an edited cell redoes its sample and the comparison', python, async (t) => {
  const place = workspace(t, { 'sheet.csv': SHEET });
  await place.ok(...OWN_SHEET);
  place.write('sheet.csv', SHEET.replace('drug-2,treated', 'drug-2,washout'));
  const { counts } = await place.json(...OWN_SHEET, '--dry-run');
  assert.deepEqual([counts.count.to_run, counts.compare.to_run], [1, 1]);
  await place.ok(...OWN_SHEET);
  assert.ok(changesOf(place, 'washout').protecting > 1);
});

for (const [mistake, from, to, message] of [
  ['a barcode that is no sequence', 'GATCGA', '$(id)', /The barcode "\$\(ID\)" is not a sequence/],
  ['a barcode that no read has', 'GATCGA', 'AAAAAA', /0 reads begin with the barcode AAAAAA/],
  ['a barcode used twice', 'GATCGA', 'ACGTAC', /ctl-1 and drug-1 have the same barcode/],
  ['no control', /control/g, 'mock', /Set CONTROL to one of: mock, treated/],
]) {
  test(`a sheet with ${mistake} gives no comparison, and says why`, python, async (t) => {
    const place = workspace(t, { 'sheet.csv': SHEET.replace(from, to) });
    assert.match((await place.exits(1, ...OWN_SHEET)).output, message);
    assert.ok(!place.exists('changes.csv'));
  });
}
