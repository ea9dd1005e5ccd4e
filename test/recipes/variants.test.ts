// recipes/variants with real bwa, samtools and bcftools.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync } from 'node:fs';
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
