// recipes/variants with real bwa, samtools and bcftools, and the parameter study of docs/snakemake.md.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { requires } from '../support/services.ts';
import { repository, workspace } from '../support/workspace.ts';

// Debian's programs stand in for the recipe's environment, which comes from Bioconda.
const RUN = ['run', '-f', 'variants.yaml', '--set', 'ENVIRONMENT='];

/** `ran` gives the instances that a run starts. */
function journaled(place, name) {
  let seen = 0;
  return async (...args) => {
    place.output = (await place.ok(...args)).output;
    const starts = place
      .lines(`.spflow/${name}/journal.jsonl`)
      .map((line) => JSON.parse(line))
      .filter(({ t }) => t === 'start');
    const names = starts.slice(seen).map(({ task, unit }) => (unit ? `${task}[${unit}]` : task));
    seen = starts.length;
    return names.sort();
  };
}

function cohort(t) {
  const place = workspace(t, {}, { name: 'my cohort' });
  cpSync(join(repository, 'recipes/variants'), place.dir, { recursive: true });
  const shell = (...argv) => execFileSync(argv[0], argv.slice(1), { cwd: place.dir, encoding: 'utf8' });
  const calls = (vcf, format) => shell('bcftools', 'query', '-f', format, vcf).split('\n').filter(Boolean).sort();
  const simulate = () => shell('python3', 'simulate.py');
  const assertFound = () => {
    const planted = place.lines('data/planted.tsv').sort();
    const called = calls('cohort.vcf', '[%SAMPLE\t%CHROM\t%POS\t%GT\n]');
    assert.deepEqual(
      called.filter((line) => !line.endsWith('0/0')),
      planted,
    );
    const placesOf = (sample) =>
      planted.filter((line) => line.startsWith(sample)).map((line) => line.split('\t').slice(1, 3).join(' '));
    const somatic = placesOf('biopsy').filter((at) => !placesOf('blood').includes(at));
    assert.deepEqual([somatic.length, calls('pair/patient1/somatic.vcf', '%CHROM %POS\n')], [2, somatic]);
  };
  simulate();
  return Object.assign(place, { simulate, assertFound, ran: journaled(place, 'variants') });
}

test(
  'finds the planted variants, and a new row runs only its lane, its sample and the gathers',
  requires('python', 'aligners'),
  async (t) => {
    const place = cohort(t);
    assert.equal((await place.ran(...RUN)).length, 19);
    place.assertFound();

    const [header, ...rows] = place.lines('sheet.csv');
    place.write('sheet.csv', [header, ...rows.reverse(), ''].join('\n'));
    assert.deepEqual(await place.ran(...RUN), []);

    place.write('sheet.csv', [header, 'donor,L002,data/late.fq,', ...rows, ''].join('\n'));
    place.simulate();
    const perChromosome = ['chr1', 'chr2'].flatMap((chrom) => [`joint[${chrom}]`, `recalibrate[donor+${chrom}]`]);
    assert.deepEqual(await place.ran(...RUN), ['map[donor+L002]', 'merge[donor]', ...perChromosome, 'cohort'].sort());
    place.assertFound();
  },
);

test('would build its environment first, unless it is told to use the PATH', async (t) => {
  const place = workspace(t);
  cpSync(join(repository, 'recipes/variants'), place.dir, { recursive: true });
  const toBuild = async (...args) => (await place.json(...args, '--dry-run')).conda_to_build;
  assert.deepEqual(await toBuild('run', '-f', 'variants.yaml'), [place.path('environment.yml')]);
  assert.deepEqual(await toBuild(...RUN), []);
});

for (const mode of ['allocation', 'jobs']) {
  test(`finds them on Slurm, in mode ${mode}`, requires('python', 'aligners', 'slurm'), async (t) => {
    const place = cohort(t);
    const size = mode === 'jobs' ? {} : { cpus: 2, memory: '2G' };
    place.write('slurm.yaml', { backends: { cluster: { type: 'slurm', mode, time: 10, ...size } } });
    await place.ok(...RUN, '-f', 'slurm.yaml');
    place.assertFound();
  });
}

test('the study redoes only a new rate, and its last step only for a new winner', async (t) => {
  const [, study] = /`study.yaml`:\n\n```yaml\n(.*?)```/s.exec(
    readFileSync(join(repository, 'docs/snakemake.md'), 'utf8'),
  );
  assert.ok(study.trimEnd().split('\n').length <= 30);
  const loss =
    'BEGIN { if (rate == 1) print "loss: 0\\nloss: " (seed == 3 ? "nan" : 0); else print "loss:", (rate - 0.02) ^ 2 + 1 / size + seed }';
  const place = workspace(t, {
    'study.yaml': study,
    'bin/train': `#!/bin/sh\nawk -v rate=$1 -v size=$2 -v seed=$3 '${loss}'\n`,
    'bin/evaluate': '#!/bin/sh\necho $1 > best\n',
  });
  for (const program of ['train', 'evaluate']) chmodSync(place.path('bin', program), 0o755);
  place.env.PATH = `${place.path('bin')}:${place.env.PATH}`;
  const ran = journaled(place, 'study');
  const countsWith = async (...rates) => {
    place.write('study.yaml', study.replace('[0.1, ', `[${[...rates, 0.1].join(', ')}, `));
    const tasks = (await ran('run', '-f', 'study.yaml')).map((name) => name.split('[')[0]);
    return ['train', 'mean', 'pick', 'last'].map((task) => tasks.filter((name) => name === task).length);
  };
  assert.deepEqual([await countsWith(), place.read('best')], [[60, 12, 1, 1], '0.01+128\n']);
  assert.deepEqual([await countsWith(1), place.read('best')], [[20, 4, 1, 0], '0.01+128\n']);
  assert.match(place.output, /4 instances of train gave nan for the result loss/);
  assert.deepEqual([await countsWith(1, 0.02), place.read('best')], [[20, 4, 1, 1], '0.02+128\n']);
});
