import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parse } from 'yaml';
import { traced } from '../support/campaign.ts';
import { requires } from '../support/services.ts';

test(
  'crossed units, named inputs and skipped instances are shown, rerun, audited, traced and cleaned',
  requires('strace'),
  async (t) => {
    const units = [
      { name: 'sample', file: 'sheet.csv', id_column: 'sample' },
      { name: 'chrom', values: ['chr1', 'chrY'] },
    ];
    const call = {
      for_each: ['sample', 'chrom'],
      when: "${{ unit.chrom.id != 'chrY' or unit.sample.sex == 'm' }}",
      inputs: { ref: 'ref.fa', reads: ['reads/${{ unit.sample.id }}_*.fq'] },
      resources: { memory: '${{ unit.sample.mb }}M' },
      script: [
        'sh ${{ workspace.dir }}/call.sh ${{ workspace.dir }}/masks ${{ unit.chrom.id }} ${{ inputs.reads | args }} > out/vcf',
      ],
      products: { vcf: { path: 'out/vcf', temporary: true } },
    };
    const joint = {
      for_each: 'chrom',
      depends_on: ['call'],
      script: ['cat ${{ products.call.vcf | args }} > joint'],
      products: { vcf: { path: 'joint', final: true } },
    };
    const place = traced(t, {
      'sflow.yaml': { campaign: { units }, workflow: { name: 'calls', tasks: { call, joint } } },
      'sheet.csv': 'sample,sex,mb\nA,f,100\nB,m,200\n',
      'call.sh': 'cat "$1/$2.bed" "$3"',
      ...Object.fromEntries(
        ['ref.fa', 'masks/chr1.bed', 'masks/chrY.bed', 'reads/A_1.fq', 'reads/B_1.fq'].map((path) => [
          path,
          `${path}\n`,
        ]),
      ),
    });
    await place.ran();
    const shown = await place.json('show', 'call[B+chr1]');
    assert.equal(shown.resources.memory, 200 << 20);
    assert.match(shown.script, /reads\/B_1\.fq/);
    assert.match((await place.ok('show', 'call[A+chrY]')).stdout, /A run skips it/);
    assert.match((await place.exits(2, 'shell', 'call[A+chrY]', '--rerun')).stderr, /A run skips/);

    const { inputs: line } = await place.json('audit', 'call[A+chr1]');
    assert.deepEqual(parse(line).inputs, { ...call.inputs, other: ['masks/${{ unit.chrom.id }}.bed'] });
    const rerun = await place.ok('shell', 'joint[chrY]', '--restore', '--rerun', '-c', 'cat joint');
    assert.equal(rerun.stdout, 'masks/chrY.bed\nreads/B_1.fq\n');

    const [{ chain, inputs }] = (await place.json('why', 'chrom/chrY/joint')).files;
    assert.deepEqual(
      chain.map(({ instance }) => instance),
      ['joint[chrY]', 'call[B+chrY]'],
    );
    assert.deepEqual(
      inputs.map(({ path }) => path.slice(place.dir.length + 1)),
      ['call.sh', 'reads/B_1.fq', 'ref.fa', 'sheet.csv'],
    );
    assert.equal((await place.json('report', '--crate', 'crate')).instances, 5);

    place.write('sheet.csv', 'sample,sex,mb\nA,f,100\n');
    const { removed } = await place.json('clean', '--yes');
    assert.deepEqual(
      removed.map(({ instance }) => instance),
      ['call[B+chrY]'],
    );
    await place.ran();
    assert.equal(place.read('chrom/chr1/joint'), 'masks/chr1.bed\nreads/A_1.fq\n');
  },
);
