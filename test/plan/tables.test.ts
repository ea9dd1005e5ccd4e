import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';

const SHEET = 'sample,lane,sex,r1\nA,L1,m,a1\nA,L2,m,a2\nB,L1,f,b1\n';
const SAMPLE = { name: 'sample', file: 'sheet.csv', id_column: 'sample', distinct: true };
const LANE = { name: 'lane', file: 'sheet.csv', id_column: ['sample', 'lane'], refs: { sample: 'sample' } };
const CHROM = { name: 'chrom', values: ['c1', 'c2'] };
const PAIR = { name: 'pair', file: 'pairs.csv', refs: { tumour: 'sample', normal: 'sample' } };
const CROSS = ['sample', 'chrom'];

const campaign = (t, units, tasks, files = {}, more = {}) =>
  items(t, tasks, { campaign: { units, ...more }, files: { 'sheet.csv': SHEET, ...files } });
const filesOf = (kind, file) =>
  `\${{ units.${kind} | map(attribute='dir') | map('quote') | join('/${file} ') }}/${file}`;
const calls = (...samples) => samples.flatMap((id) => [`call[${id}+c1]`, `call[${id}+c2]`]);
const JOINT = ['joint[c1]', 'joint[c2]'];

const VARIANTS = {
  map: {
    for_each: 'lane',
    script: 'echo ${{ unit.r1 | quote }} > bam',
    products: { bam: { path: 'bam', temporary: true, size: '1M' } },
  },
  call: {
    for_each: CROSS,
    depends_on: ['map'],
    script: `echo \${{ unit.sample.id }} \${{ unit.sample.sex | quote }} \${{ unit.chrom.id }} $(cat ${filesOf('lane', 'bam')}) > vcf`,
    products: { vcf: 'vcf' },
  },
  joint: {
    for_each: 'chrom',
    depends_on: ['call'],
    script: 'cat ${{ products.call.vcf | args }} > vcf',
    products: { vcf: { path: 'vcf', final: true } },
  },
};

test('lanes by sample by chromosome: a new row runs only what it reaches, and reordering runs nothing', async (t) => {
  const place = campaign(t, [SAMPLE, LANE, CHROM], VARIANTS);
  assertRan(await place.ran(), 'map[A+L1]', 'map[A+L2]', 'map[B+L1]', calls('A', 'B'), JOINT);
  assert.deepEqual(place.lines('chrom/c2/vcf'), ['A m c2 a1 a2', 'B f c2 b1']);
  assert.deepEqual(place.filesIn('lane'), []);
  assert.ok(place.exists('sample+chrom/A+c1/vcf'));

  place.write('sheet.csv', 'r1,sex,lane,sample\nb1,f,L1,B\na2,m,L2,A\na1,m,L1,A\n');
  assertRan(await place.ran());
  place.write('sheet.csv', `${SHEET}B,L2,f,b2\n`);
  assert.match((await place.ok('why', 'call[B+c1]')).stdout, /its lane list gained B\+L2/);
  assertRan(await place.ran(), 'map[B+L1]', 'map[B+L2]', calls('B'), JOINT);
  place.write('sheet.csv', `${SHEET.replaceAll(',m,', ',x,')}B,L2,f,b2\n`);
  assert.match((await place.ok('why', 'call[A+c1]')).stdout, /unit\.sample\.sex changed/);
  assertRan(await place.ran(), 'map[A+L1]', 'map[A+L2]', calls('A'), JOINT);
  place.write('sheet.csv', 'sample,lane,sex,r1\nB,L1,f,b1\nB,L2,f,b2\n');
  assertRan(await place.ran(), JOINT);
  assert.deepEqual(place.lines('chrom/c1/vcf'), ['B f c1 b1 b2']);
  assert.match((await place.ok('status')).stdout, /call +2 /);
});

test('selectors reach the units of a cross by id and by member', async (t) => {
  const place = campaign(t, [SAMPLE, LANE, CHROM], VARIANTS);
  assertRan(await place.ran('--only', 'call[B+c1]'), 'map[B+L1]', 'call[B+c1]');
  assertRan(await place.ran('--only', 'sample=B'), 'call[B+c2]');
  assertRan(await place.ran('--only', 'chrom=c1'), 'map[A+L1]', 'map[A+L2]', 'call[A+c1]', 'joint[c1]');
  assertRan(await place.ran('--only', 'call[A+*]'), 'call[A+c2]');
  assertRan(
    await place.ran('--force', 'call[*+c2]'),
    'map[A+L1]',
    'map[A+L2]',
    'map[B+L1]',
    'call[A+c2]',
    'call[B+c2]',
    'joint[c2]',
  );
});

for (const order of [CROSS, CROSS.toReversed()]) {
  test(`a disk budget of one sample is enough for [${order}], and nothing is made twice`, async (t) => {
    const sheet = `sample,lane,sex,r1\n${['A', 'B', 'C'].map((id) => `${id},L1,m,x\n${id},L2,m,y\n`).join('')}`;
    const chrom = { name: 'chrom', values: ['c1', 'c2', 'c3', 'c4'] };
    const tasks = {
      ...VARIANTS,
      map: { ...VARIANTS.map, script: 'head -c 1048576 /dev/zero | tr "\\0" "\\n" > bam' },
      call: { ...VARIANTS.call, for_each: order },
    };
    const place = campaign(t, [SAMPLE, LANE, chrom], tasks, { 'sheet.csv': sheet }, { disk_budget: '2100K' });
    assert.equal((await place.ran('-j', '4')).length, 6 + 12 + 4);
  });
}

test('a pair reads the units that its cells name, and is redone when they are swapped', async (t) => {
  const tasks = {
    prepare: { for_each: 'sample', script: 'echo ${{ unit.id }} > bam', products: { bam: 'bam' } },
    compare: {
      for_each: 'pair',
      depends_on: ['prepare'],
      script: 'cat ${{ unit.tumour.products.prepare.bam | args }} ${{ unit.normal.dir }}/bam > out',
    },
  };
  const files = { 'sheet.csv': `${SHEET}WT rep1,L1,f,w1\n`, 'pairs.csv': 'id,tumour,normal\np,A,WT rep1\n' };
  const place = campaign(t, [SAMPLE, PAIR], tasks, files);
  assertRan(await place.ran(), 'prepare[A]', 'prepare[B]', 'prepare[WT_rep1]', 'compare[p]');
  place.write('pairs.csv', 'id,tumour,normal\np,WT_rep1,A\n');
  assertRan(await place.ran(), 'compare[p]');
  assert.deepEqual(place.lines('pair/p/out'), ['WT_rep1', 'A']);
});

test('under --watch, a row that is added in mid-run is called and joined', async (t) => {
  const append = '[[ ${{ unit.id }} != B+L1 ]] || echo C,L1,f,c1 >> "$HERE/$(echo sheet).csv"';
  const map = { ...VARIANTS.map, script: [append, VARIANTS.map.script] };
  const place = campaign(t, [SAMPLE, LANE, CHROM], { ...VARIANTS, map });
  await place.ran('--watch');
  assert.deepEqual(place.lines('chrom/c2/vcf'), ['A m c2 a1 a2', 'B f c2 b1', 'C f c2 c1']);
  assertRan(await place.ran());
});

test('the upstream file names the members of a cross', async (t) => {
  const all = { for_each: '', depends_on: ['call'], script: 'cp "$SPFLOW_UPSTREAM_FILE" upstream' };
  const place = campaign(t, [SAMPLE, CHROM], { call: { for_each: CROSS }, all });
  await place.ran();
  assert.deepEqual(JSON.parse(place.lines('upstream')[1]).members, { sample: 'A', chrom: 'c2' });
});

test('a group runs on each combination, and a failure blocks only what is related', async (t) => {
  const member = (script, more) => ({ for_each: CROSS, group: 'both', script, ...more });
  const place = campaign(t, [SAMPLE, LANE, CHROM], {
    map: VARIANTS.map,
    first: member('[[ ${{ unit.id }} != B+c2 || $(ls $HERE) == *mended* ]]; touch ${{ group.dir }}/x', {
      depends_on: ['map'],
    }),
    second: member('test -e ${{ group.dir }}/x', { depends_on: ['first'] }),
    joint: { for_each: 'chrom', depends_on: ['second'] },
  });
  assert.deepEqual(
    (await place.ranExiting(1)).filter((name) => name.startsWith('joint')),
    ['joint[c1]'],
  );
  assert.deepEqual(place.filesIn('lane'), ['B+L1/bam']);
  place.write('mended', '');
  assertRan(await place.ran(), 'first[B+c2]', 'second[B+c2]', 'joint[c2]');
  assert.deepEqual(place.filesIn('lane'), []);
});

test('what names an ignored unit is left out with it', async (t) => {
  const place = campaign(t, [{ ...SAMPLE, ignore: ['A'] }, LANE, CHROM], VARIANTS);
  assertRan(await place.ran(), 'map[B+L1]', calls('B'), JOINT);
});

test('a task may write the sheet and the chromosomes', async (t) => {
  const units = [
    { ...SAMPLE, file: 'made.csv', listed_by: 'list' },
    { ...LANE, file: 'made.csv', listed_by: 'list' },
    { name: 'chrom', file: 'chroms', listed_by: 'split' },
  ];
  const list = { for_each: '', inputs: ['sheet.csv'], script: 'cp sheet.csv made.csv' };
  const place = campaign(t, units, { list, split: { for_each: '', script: 'echo c1 > chroms' }, ...VARIANTS });
  assert.match((await place.ok('run', '--dry-run')).stdout, /call +sample\+chrom +\? +\?/);
  assertRan(
    await place.ran(),
    'list',
    'split',
    'map[A+L1]',
    'map[A+L2]',
    'map[B+L1]',
    'call[A+c1]',
    'call[B+c1]',
    'joint[c1]',
  );
  assert.deepEqual(place.lines('chrom/c1/vcf'), ['A m c1 a1 a2', 'B f c1 b1']);
  assertRan(await place.ran());
});

test('a sheet that a task writes again is believed in that same run', async (t) => {
  const units = [SAMPLE, { ...LANE, id_column: 'r1' }].map((kind) => ({
    ...kind,
    file: 'made.csv',
    listed_by: 'list',
  }));
  const place = campaign(
    t,
    units,
    {
      list: { for_each: '', inputs: ['sheet.csv'], script: 'cp sheet.csv made.csv' },
      sex: { for_each: 'sample', script: 'echo ${{ unit.sex | quote }} > sex' },
      copy: {
        for_each: 'lane',
        depends_on: ['sex'],
        inputs: ['${{ unit.lane }}'],
        script: 'cp ${{ unit.sample.dir }}/sex .',
      },
    },
    { L1: '1', L2: '2', L3: '3' },
  );
  await place.ran();
  place.write('sheet.csv', 'sample,lane,sex,r1\nA,L3,m,a1\nB,L2,x,a2\nB,L1,x,b1\n');
  assertRan(await place.ran(), 'list', 'sex[B]', 'copy[a1]', 'copy[a2]', 'copy[b1]');
  assert.deepEqual(place.lines('lane/a2/sex'), ['x']);
  assertRan(await place.ran());
});

test('a declared cross has its own folder, can ignore combinations, and can list units', async (t) => {
  const region = { name: 'region', cross: CROSS, dir: '${{ unit.sample.dir }}/${{ unit.chrom.id }}', ignore: ['B+c2'] };
  const chunk = { name: 'chunk', of: 'region', shared: false, listed_by: 'cut', file: '${{ parent.dir }}/chunks' };
  const place = campaign(t, [SAMPLE, CHROM, region, chunk], {
    cut: { for_each: CROSS, script: 'echo k > chunks' },
    work: { for_each: 'chunk', script: 'echo ${{ unit.sample.id }} ${{ unit.chrom.id }} > out' },
    gather: { for_each: 'chrom', depends_on: ['work'], script: `cat ${filesOf('chunk', 'out')} > out` },
  });
  await place.ran();
  assert.deepEqual(place.lines('sample/B/c1/chunk/k/out'), ['B c1']);
  assert.deepEqual([place.lines('chrom/c1/out'), place.lines('chrom/c2/out')], [['A c1', 'B c1'], ['A c2']]);
  assertRan(await place.ran());
});

test('a cross of two kinds under one parent holds only the combinations that meet there', async (t) => {
  const files = { 'pairs.csv': 'id,tumour,normal\np,A,A\n' };
  const place = campaign(t, [SAMPLE, LANE, PAIR], { both: { for_each: ['pair', 'lane'] } }, files);
  assertRan(await place.ran(), 'both[p+A+L1]', 'both[p+A+L2]');
});

test('a grid gives a unit for each point, with its values as typed', async (t) => {
  const grid = (lr) => [{ name: 'setting', grid: { lr, size: [16, 32] } }];
  const tasks = {
    train: { for_each: 'setting', script: 'echo ${{ unit.lr }} ${{ unit.size * 2 }} ${{ unit.row }} > out' },
  };
  const place = campaign(t, grid(['0.10', '-1e-3']), tasks);
  assertRan(await place.ran(), 'train[0.10+16]', 'train[0.10+32]', 'train[_-1e-3+16]', 'train[_-1e-3+32]');
  assert.deepEqual(
    [place.lines('setting/0.10+32/out'), place.lines('setting/_-1e-3+16/out')],
    [['0.10 64 2'], ['-1e-3 32 3']],
  );
});

test('a glob gives a unit for each match, with its captures as columns', async (t) => {
  const files = { 'raw/m31_g.fits': 'g', 'raw/m31_r.fits': 'r', 'raw/ngc_1_g.fits': 'n', 'raw/notes.txt': '' };
  const glob = 'raw/{id}_{band}.fits';
  const units = [
    { name: 'object', glob, distinct: true },
    { name: 'photo', glob: 'raw/{object}_{band}.fits', refs: { object: 'object' } },
  ];
  const place = campaign(
    t,
    units,
    {
      reduce: { for_each: 'photo', inputs: ['${{ unit.path }}'], script: 'echo ${{ unit.band | quote }} > out' },
      stack: { for_each: 'object', depends_on: ['reduce'], script: `cat ${filesOf('photo', 'out')} > out` },
    },
    files,
  );
  assertRan(await place.ran(), 'reduce[m31+g]', 'reduce[m31+r]', 'reduce[ngc_1+g]', 'stack[m31]', 'stack[ngc_1]');
  assert.deepEqual(place.lines('object/m31/out'), ['g', 'r']);
  place.write('raw/ngc_1_r.fits', '');
  assertRan(await place.ran(), 'reduce[ngc_1+r]', 'stack[ngc_1]');
});

test('a name gets a safe id and stays whole, and only a task that reads unit.row minds the order', async (t) => {
  const names = ['WT rep1', 'Müller', '样本', '$(touch x)'];
  const place = campaign(
    t,
    [{ name: 'item', file: 'names.csv' }],
    {
      name: { script: 'echo ${{ unit.name | quote }} > name' },
      row: { script: 'echo ${{ unit.row }} > row' },
    },
    { 'names.csv': `id\n${names.join('\n')}\n` },
  );
  await place.ran();
  const ids = ['WT_rep1', 'Muller', 'u6837u672c', '_touch_x_'];
  assert.deepEqual(
    ids.map((id) => [...place.lines(`item/${id}/name`), ...place.lines(`item/${id}/row`)]),
    names.map((name, at) => [name, `${at + 1}`]),
  );
  place.write('names.csv', `id\n${[names[1], names[0], ...names.slice(2)].join('\n')}\n`);
  assertRan(await place.ran(), 'row[Muller]', 'row[WT_rep1]');
  assertRan(await place.ran('--force', 'name[WT rep1]'), 'name[WT_rep1]');
});

const on = (for_each, script = 'true', more = {}) => ({ for_each, script, ...more });
const ONE = { one: on('sample') };

for (const [mistake, units, tasks, files, ...messages] of [
  [
    'a link between kinds that meet nowhere',
    [SAMPLE, CHROM],
    { ...ONE, two: on('chrom', 'true', { depends_on: ['one'] }) },
    {},
    /sflow.yaml:\d+:\d+: Task "two" runs for each chrom and "one" for each sample/,
    /for_each: \[chrom, sample\]/,
    /refs: \{ COLUMN: chrom \}/,
  ],
  [
    'a cell that names no unit',
    [SAMPLE, PAIR],
    ONE,
    { 'pairs.csv': 'id,tumour,normal\np,A,B\nq,A,Z\n' },
    /pairs.csv:3:1: the normal of pair q is "Z", and there is no such sample/,
  ],
  [
    'an empty cell of refs',
    [SAMPLE, PAIR],
    ONE,
    { 'pairs.csv': 'id,tumour,normal\np,A,\n' },
    /pairs.csv:2:1: "normal" is empty in this row, and must name a sample/,
  ],
  [
    'a column whose rows disagree',
    [SAMPLE],
    { one: on('sample', 'echo ${{ unit.r1 | quote }}') },
    {},
    /sheet.csv:3:1: the rows of sample A disagree in "r1" \(lines 2 and 3\)/,
    /refs: \{ sample: sample \}/,
  ],
  [
    'such a column, read through a cross',
    [SAMPLE, CHROM],
    { one: on(CROSS, "echo ${{ unit.sample.r1 | default('') | quote }}") },
    {},
    /sheet.csv:3:1: the rows of sample A disagree/,
  ],
  [
    'several rows of one id',
    [{ ...SAMPLE, distinct: false }],
    ONE,
    {},
    /sheet.csv:3:1: sample A is listed twice, with lane "L1" and "L2" \(also on line 2\)/,
    /id_column: \[sample, lane\]/,
    /distinct: true/,
  ],
  [
    'two names with one id',
    [SAMPLE],
    ONE,
    { 'sheet.csv': 'sample\nWT 1\nWT_1\n' },
    /sheet.csv:3:1: sample WT_1 is listed twice, as "WT 1" and as "WT_1"/,
  ],
  [
    'two combinations with one id',
    [
      { name: 'a', values: ['x', 'x+y'] },
      { name: 'b', values: ['z', 'y+z'] },
    ],
    { one: on(['a', 'b']) },
    {},
    /both have the id x\+y\+z/,
  ],
  [
    'a cross in two orders',
    [SAMPLE, CHROM],
    { one: on(CROSS), two: on(['chrom', 'sample']) },
    {},
    /Write "for_each: \[sample, chrom\]"/,
  ],
  [
    'a cross of a kind with one above it',
    [SAMPLE, LANE],
    { one: on(['sample', 'lane']) },
    {},
    /Each lane already lies under its sample. Write "for_each: lane"/,
  ],
  [
    'refs the wrong way round',
    [SAMPLE, { ...PAIR, refs: { sample: 'tumour' } }],
    ONE,
    {},
    /The column comes first: \{ tumour: sample \}/,
  ],
  ['refs in a circle', [{ ...SAMPLE, refs: { lane: 'lane' } }, LANE], ONE, {}, /lie under each other in a cycle/],
  [
    'a unit where its id is meant',
    [SAMPLE, CHROM],
    { one: on(CROSS, "echo ${{ unit.chrom == 'c1' }}") },
    {},
    /unit.chrom is a whole chrom. Write unit.chrom.id/,
  ],
  [
    'a column of a member, read from the cross',
    [SAMPLE, CHROM],
    { one: on(CROSS, 'echo ${{ unit.sex }}') },
    {},
    /unit has no "sex".* sample, chrom/,
  ],
  [
    'a misspelt column of a named unit',
    [SAMPLE, LANE],
    { one: on('lane', 'echo ${{ unit.sample.sexx | quote }}') },
    {},
    /A sample has no "sexx". Did you mean "sex"/,
  ],
  [
    'a glob that matches nothing',
    [{ name: 'sample', glob: 'raw/{id}.fits' }],
    ONE,
    {},
    /the list of sample units is empty: nothing matches .*raw\/\{id\}.fits/,
  ],
  [
    'a glob that matches a product',
    [{ name: 'sample', glob: '{id}.csv' }],
    { one: on('sample', 'true', { products: { out: '../../${{ unit.id }}.clean.csv' } }) },
    {},
    /This glob matches .*sheet.clean.csv, the product "out" of one\[sheet\]/,
  ],
  ['a glob without a capture', [{ name: 'sample', glob: '*.csv' }], ONE, {}, /needs a capture/],
  [
    'a cross that is too large',
    ['a', 'b'].map((name) => ({ name, values: '${{ range(5000) | list }}' })),
    { one: on(['a', 'b']) },
    {},
    /25,000,000 instances, over the limit/,
  ],
]) {
  test(`${mistake} is refused at its place`, async (t) => {
    const place = campaign(t, units, tasks, files);
    assertRan(await place.ranExiting(2));
    for (const message of messages) assert.match(place.output, message);
  });
}
