import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { repository, workspace } from '../../support/workspace.ts';

const padded = (bytes, fill) => Buffer.concat([bytes, Buffer.alloc((2880 - (bytes.length % 2880)) % 2880, fill)]);

function hdu(cards, data = Buffer.alloc(0)) {
  const lines = Object.entries(cards).map(([key, value]) => {
    const text = typeof value === 'string' ? `'${value.padEnd(8)}'` : String(value === true ? 'T' : value).padStart(20);
    return `${key.padEnd(8)}= ${text}`.padEnd(80);
  });
  return Buffer.concat([padded(Buffer.from(`${lines.join('')}END`), ' '), padded(data, 0)]);
}

/** A binary table of byte columns, whose header takes several blocks when there are many. */
function table(name, columns, data) {
  const size = { NAXIS: 2, NAXIS1: columns, NAXIS2: data.length / columns, PCOUNT: 0, GCOUNT: 1, TFIELDS: columns };
  const forms = Object.fromEntries(Array.from({ length: columns }, (_, n) => [`TFORM${n + 1}`, '1B']));
  return hdu({ XTENSION: 'BINTABLE', BITPIX: 8, ...size, ...forms, EXTNAME: name }, data);
}

const primary = hdu({ SIMPLE: true, BITPIX: 8, NAXIS: 0, EXTEND: true });
const bytes = (count, seed) => Buffer.from(Array.from({ length: count }, (_, n) => (n * seed) % 256));
const helper = (place, name, ...args) =>
  spawnSync('bash', [join(repository, 'recipes/shapepipe/helpers', name), ...args], {
    cwd: place.dir,
    encoding: 'utf8',
  });

test('count-objects finds LDAC_OBJECTS past an image and a table that holds header text', (t) => {
  const sexcat = Buffer.concat([
    hdu({ SIMPLE: true, BITPIX: -32, NAXIS: 2, NAXIS1: 30, NAXIS2: 30 }, bytes(3600, 1)),
    table('LDAC_IMHEAD', 1, table('LDAC_OBJECTS', 1, bytes(7, 1))),
    table('LDAC_OBJECTS', 173, bytes(173 * 321, 3)),
    table('EPOCH_0', 1, bytes(9, 1)),
  ]);
  const place = workspace(t, { 'whole.fits': sexcat, 'cut.fits': sexcat.subarray(0, 20000), 'text.fits': 'text' });
  assert.equal(helper(place, 'count-objects', 'whole.fits').stdout, 'objects: 321\n');
  for (const file of ['cut.fits', 'text.fits', 'absent.fits']) {
    const { status, stderr } = helper(place, 'count-objects', file);
    assert.equal(status, 1);
    assert.match(stderr, new RegExp(`^ERROR: .*${file}`));
  }
});

test('count-objects weighs each object by the exposures on whose CCDs it lies', (t) => {
  const epoch = (number, ccds) => {
    const rows = ccds.map((ccd) =>
      Buffer.concat([Buffer.alloc(11, 255), Buffer.from(Int32Array.of(ccd).buffer).reverse()]),
    );
    const size = { NAXIS: 2, NAXIS1: 15, NAXIS2: ccds.length, PCOUNT: 0, GCOUNT: 1, TFIELDS: 3 };
    const columns = { TTYPE1: 'NUMBER', TFORM1: 'J', TTYPE2: 'EXP_NAME', TFORM2: '7A', TTYPE3: 'CCD_N', TFORM3: 'J' };
    return hdu(
      { XTENSION: 'BINTABLE', BITPIX: 8, ...size, ...columns, EXTNAME: `EPOCH_${number}` },
      Buffer.concat(rows),
    );
  };
  const tables = [table('LDAC_OBJECTS', 1, bytes(3, 1)), epoch(0, [0, -1, -1]), epoch(1, [39, -1, 7])];
  const file = 'run/sextractor_runner/output/sexcat.fits';
  const place = workspace(t, { [file]: Buffer.concat([primary, ...tables]) });
  assert.equal(helper(place, 'count-objects', file).stdout, 'objects: 3\n');
  assert.deepEqual(place.lines('run/object_weights.txt'), ['2184', '184', '1184']);
});

test('merge-catalogues joins binary tables byte for byte, and refuses unlike or cut ones', (t) => {
  const catalogue = (columns, data) => Buffer.concat([primary, table('RESULTS', columns, data)]);
  const [first, second] = [bytes(50 * 70, 3), bytes(50 * 9, 7)];
  const place = workspace(t, {
    'a.fits': catalogue(50, first),
    'b "\\ é.fits': catalogue(50, second),
    'narrow.fits': catalogue(25, second),
    'cut.fits': catalogue(50, first).subarray(0, -2880),
  });
  const merge = (...files) => {
    place.write('upstream', files.map((catalogue) => `${JSON.stringify({ products: { catalogue } })}\n`).join(''));
    return helper(place, 'merge-catalogues', 'upstream', 'all.fits');
  };
  assert.equal(merge('a.fits', 'b "\\ é.fits').status, 0);
  assert.deepEqual(fs.readFileSync(place.path('all.fits')), catalogue(50, Buffer.concat([first, second])));
  assert.match(merge('a.fits', 'narrow.fits').stderr, /narrow\.fits has other columns than a\.fits/);
  assert.match(merge('a.fits', 'cut.fits').stderr, /fewer rows than its header says/);
  assert.match(merge().stderr, /no tile has a catalogue/);
});
