// What a campaign costs: forecasts of ShapePipe's recipe, and real runs on a Slurm cluster.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { env, finish, folder, isInstalled, measure, repository, SPFLOW } from './measure.js';
import { write, writeShapePipe } from './survey.js';
import { randomFrom } from './uses.js';

const SEED = process.env.SPFLOW_BENCH_SEED ?? '1';
/** Tiles that have run, whose measurements the forecast rests on. */
const PILOT = 20;
const BASE = join(repository, 'recipes/base.yaml');

function forecastOf(cwd, ...args) {
  const argv = [SPFLOW[1], 'run', '--dry-run', '--forecast', '--json', ...args];
  const { stdout, stderr } = spawnSync(SPFLOW[0], argv, { cwd, env, encoding: 'utf8', maxBuffer: 1 << 28 });
  const forecast = stdout && JSON.parse(stdout).forecast;
  if (forecast?.ending !== 'done') throw new Error(`no forecast in ${cwd}: ${forecast?.ending ?? stdout + stderr}`);
  return forecast;
}

function costRow(what, { allocated_core_hours: held, core_hours: reserved, wall_seconds: seconds }) {
  const cells = [Math.round(held), Math.round(reserved), (held / reserved).toFixed(2), (seconds / 3600).toFixed(1)];
  console.log(`| ${what} | ${cells.join(' | ')} |`);
}

function surveyRows(tiles, sites) {
  const dir = folder(`cost-${tiles}`);
  writeShapePipe(dir, PILOT + tiles);
  finish(dir, '--seed', SEED, '--pilot', String(PILOT), BASE);
  for (const { nodes, hours, isFitted = true } of sites) {
    const settings = [`NODES=${nodes}`, 'NODE_CPUS=192', 'NODE_MEMORY=766000M', `TIME=${hours}:00:00`];
    settings.push(`FIT_REQUESTS=${isFitted}`);
    const args = ['-f', BASE, '-f', 'slurm.yaml', ...settings.flatMap((setting) => ['--set', setting])];
    costRow(`${tiles} tiles, ${nodes} nodes, ${hours} h${isFitted ? '' : ', not fitted'}`, forecastOf(dir, ...args));
  }
}

/** The variants recipe on 100 samples of two lanes, run again. Its times are made up: a quarter of these, on average. */
function variantsRow() {
  const dir = folder('cost-variants');
  const samples = Array.from({ length: 100 }, (_, index) => `s${index}`);
  const lanes = samples.flatMap((sample) => [1, 2].map((lane) => `${sample},L${lane},reads.fq,reads.fq\n`));
  const pairs = samples.slice(0, 50).map((sample, index) => `p${index},${sample},${samples[50 + index]}\n`);
  write(join(dir, 'sheet.csv'), `sample,lane,r1,r2\n${lanes.join('')}`);
  write(join(dir, 'pairs.csv'), `id,tumour,normal\n${pairs.join('')}`);
  for (const input of ['reads.fq', 'data/genome.fa']) write(join(dir, input), '');
  const timeouts = {
    index: '20m',
    map: '8h',
    merge: '1h',
    recalibrate: '1h',
    joint: '2h',
    cohort: '10m',
    somatic: '2h',
  };
  const units = { sample: 'sheet.csv', lane: 'sheet.csv', pair: 'pairs.csv' };
  const site = {
    backends: { cluster: { type: 'slurm', default: true, nodes: 4, cpus: 16, memory: '64G', time: '48:00:00' } },
    campaign: {
      fit_requests: true,
      units: Object.fromEntries(Object.entries(units).map(([kind, file]) => [kind, { file: join(dir, file) }])),
    },
    workflow: {
      conda: null,
      tasks: Object.fromEntries(Object.entries(timeouts).map(([task, timeout]) => [task, { timeout }])),
    },
  };
  write(join(dir, 'site.yaml'), JSON.stringify(site));
  const recipe = join(repository, 'recipes/variants/variants.yaml');
  finish(dir, '--seed', SEED, recipe, 'site.yaml');
  costRow('variants, 4 nodes of 16 CPUs', forecastOf(dir, '-f', recipe, '-f', 'site.yaml', '--force', 'index'));
}

const COST_HEAD = '\n| Forecast | Held | Reserved | Ratio | Hours |\n|---|---|---|---|---|';
const LENGTHS = [3, 12].map((hours) => ({ nodes: 4, hours }));

export function cost() {
  console.log(COST_HEAD);
  surveyRows(300, [...LENGTHS, ...LENGTHS.map((site) => ({ ...site, isFitted: false }))]);
  surveyRows(30, LENGTHS);
  variantsRow();
}

export function largeCost() {
  console.log(COST_HEAD);
  surveyRows(7300, LENGTHS);
}

/** Each task holds 250 MB for about 4 s, and asks for 1000 MB and 4 CPUs. Two nodes hold four such requests. */
const GENEROUS = { units: 160, seconds: 4, megabytes: 250, cpus: 4 };
const holdFor = (seconds) =>
  `(dd if=/dev/zero bs=${GENEROUS.megabytes}M count=1 2>/dev/null || true) | sleep ${seconds}`;

function secondsOfUnits() {
  const { around } = randomFrom(Number(SEED));
  return Array.from({ length: GENEROUS.units }, () => around(GENEROUS.seconds, 0.25).toFixed(2));
}

function generousCampaign(name, fit_requests) {
  const dir = folder(name);
  const { megabytes, cpus } = GENEROUS;
  const node = { cpus: 2 * cpus, memory: `${8 * megabytes}M` };
  const task = {
    name: 'hold',
    for_each: 'item',
    resources: { cpus, memory: `${4 * megabytes}M` },
    env: { TIME: '${{ unit.seconds }}' },
    script: [holdFor('"$TIME"'), 'touch done'],
    products: { done: 'done' },
  };
  const recipe = {
    backends: [{ name: 'lab', type: 'slurm', nodes: 2, ...node, time: 20, job_name: 'spflow-bench' }],
    campaign: { fit_requests, state_dir: 'state', units: [{ name: 'item', file: 'items.csv' }] },
    workflow: { name, tasks: [task] },
  };
  write(join(dir, 'sflow.yaml'), JSON.stringify(recipe));
  const rows = secondsOfUnits().map((seconds, id) => `${id},${seconds}\n`);
  write(join(dir, 'items.csv'), `id,seconds\n${rows.join('')}`);
  return dir;
}

/** All its jobs are queued at once, on the first two nodes. */
function underSnakemake() {
  const dir = folder('generous-snakemake');
  const { megabytes, cpus, units } = GENEROUS;
  write(
    join(dir, 'Snakefile'),
    `SECONDS = [${secondsOfUnits()}]
rule all:
    input: expand("item/{id}/done", id=range(${units}))
rule hold:
    output: "item/{id}/done"
    params: seconds=lambda wildcards: SECONDS[int(wildcards.id)]
    threads: ${cpus}
    resources: mem_mb=${4 * megabytes}
    shell: "${holdFor('{params.seconds}')}; touch {output}"
`,
  );
  const nodes = new Set(spawnSync('sinfo', ['-hN', '-o', '%N'], { encoding: 'utf8' }).stdout.trim().split('\n'));
  const others = nodes.size > 2 ? `--exclude=${[...nodes].slice(2)}` : '';
  const sbatch = `sbatch -J spflow-bench -t 20 ${others} -c {threads} --mem={resources.mem_mb}M`;
  return measure(dir, ['snakemake', '--cluster', sbatch, '--jobs', String(units)], { repeats: 1 });
}

export function fitted() {
  const run = (dir, ...args) => measure(dir, [...SPFLOW, 'run', ...args], { repeats: 1 }).seconds;
  const line = (what, ours, other) =>
    console.log(`| ${what} | ${ours.toFixed(0)} s | ${other.toFixed(0)} s | ${(ours / other).toFixed(2)} |`);
  console.log('\n| On Slurm | Fitted | Beside it | Ratio |\n|---|---|---|---|');
  const dir = generousCampaign('fitted', true);
  const seconds = run(dir);
  const failures = readFileSync(join(dir, 'state/journal.jsonl'), 'utf8').match(/"failure":/g)?.length ?? 0;
  line(`as asked; ${failures} fitted attempts failed`, seconds, run(generousCampaign('asked', false)));
  const begun = generousCampaign('begun', true);
  run(begun, '--only', 'item=?');
  const { wall_seconds: expected } = forecastOf(begun);
  line('its forecast after 10 units', run(begun), expected);
  if (isInstalled('snakemake')) line('Snakemake', seconds, underSnakemake().seconds);
}
