// Samples by chromosomes: each sample's two lanes are mapped, called on 25 chromosomes, and joined by chromosome.
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { finish, folder, measure, row, SPFLOW } from './measure.js';
import { write } from './survey.js';

const SAMPLES = 10_000;
const CHROMS = Array.from({ length: 25 }, (_, index) => `chr${index + 1}`);
const LANES = ['L001', 'L002'];

const samplesOf = (count) => Array.from({ length: count }, (_, index) => `S${String(index).padStart(6, '0')}`);
const show = ({ cpuSeconds, seconds, megabytes }) =>
  `${cpuSeconds.toFixed(2)} s of CPU, ${seconds.toFixed(2)} s, ${Math.round(megabytes)} MB`;

function forSpflow(count) {
  const dir = folder(`cross-${count}`);
  const rows = samplesOf(count).flatMap((sample) => LANES.map((lane) => `${sample},${lane}\n`));
  write(join(dir, 'sheet.csv'), `sample,lane\n${rows.join('')}`);
  const task = (name, for_each, depends_on, more) => ({
    name,
    for_each,
    depends_on,
    script: [`touch ${name}.out`],
    products: { out: { path: `${name}.out`, ...more } },
  });
  const units = [
    { name: 'sample', file: 'sheet.csv', id_column: 'sample', distinct: true },
    { name: 'lane', file: 'sheet.csv', id_column: ['sample', 'lane'], refs: { sample: 'sample' } },
    { name: 'chrom', values: CHROMS },
  ];
  const tasks = [
    task('map', 'lane', []),
    task('call', ['sample', 'chrom'], ['map']),
    task('joint', 'chrom', ['call'], { final: true }),
  ];
  write(join(dir, 'sflow.yaml'), JSON.stringify({ campaign: { units }, workflow: { name: 'cross', tasks } }));
  return dir;
}

function forNinja(count) {
  const dir = folder(`cross-ninja-${count}`);
  const file = join(dir, 'build.ninja');
  const samples = samplesOf(count);
  const bams = (sample) => LANES.map((lane) => `lane/${sample}+${lane}/map.out`);
  const vcf = (sample, chrom) => `sample+chrom/${sample}+${chrom}/call.out`;
  const build = (output, inputs) => `build ${output}: touch ${inputs.join(' ')}\n`;
  write(file, 'rule touch\n  command = touch $out\n');
  appendFileSync(
    file,
    samples
      .flatMap(bams)
      .map((bam) => build(bam, []))
      .join(''),
  );
  for (const chrom of CHROMS) {
    appendFileSync(file, samples.map((sample) => build(vcf(sample, chrom), bams(sample))).join(''));
    appendFileSync(
      file,
      build(
        `chrom/${chrom}/joint.out`,
        samples.map((sample) => vcf(sample, chrom)),
      ),
    );
  }
  return dir;
}

/** The ratios are of CPU time. */
export function cross() {
  const ninja = measure(forNinja(SAMPLES), ['ninja', '-n'], { repeats: 2 });
  const [dir, largeDir] = [forSpflow(SAMPLES), forSpflow(SAMPLES * 10)];
  const ours = measure(dir, [...SPFLOW, 'run', '--dry-run']);
  row('`--dry-run`, 10,000 samples by 25', show(ours), `ninja ${show(ninja)}`, ours.cpuSeconds / ninja.cpuSeconds);
  const large = measure(largeDir, [...SPFLOW, 'run', '--dry-run'], { repeats: 2 });
  row('`--dry-run`, 100,000 by 25', show(large), '10,000 samples', large.cpuSeconds / ours.cpuSeconds);
  finish(dir, 'sflow.yaml');
  row('`run`, finished, 10,000 by 25', show(measure(dir, [...SPFLOW, 'run'])));
}
