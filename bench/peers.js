// spflow beside make, ninja and Snakemake, on the graph of survey.js.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { env, finish, folder, isInstalled, measure, repository, row, SPFLOW, show } from './measure.js';
import { jobsOf, makeSurvey, WRITERS, write } from './survey.js';

export { cross } from './cross.js';

const TILES = 7300;

function prepared(tool, tiles, name = `${tool}-${tiles}`) {
  const dir = folder(name);
  WRITERS[tool](dir, makeSurvey(tiles));
  return dir;
}

const jobCount = (tiles) => [...jobsOf(makeSurvey(tiles))].length;
const afresh = (dir) => () =>
  ['run', '.spflow'].map((name) => rmSync(join(dir, name), { recursive: true, force: true }));

export function plan() {
  const ours = measure(prepared('spflow', TILES), [...SPFLOW, 'run', '--dry-run']);
  const make = measure(prepared('make', TILES), ['make', '-n']);
  const ninja = measure(prepared('ninja', TILES), ['ninja', '-n']);
  row(
    '`--dry-run`, 7,300 tiles',
    show(ours),
    `make ${show(make)}; ninja ${show(ninja)}`,
    ours.seconds / Math.min(make.seconds, ninja.seconds),
  );
}

export function snakemake() {
  const ours = measure(prepared('spflow', TILES), [...SPFLOW, 'run', '--dry-run']);
  const theirs = measure(prepared('snakemake', TILES), ['snakemake', '-n', '--quiet', '--cores', '1'], { repeats: 1 });
  row('`--dry-run`, 7,300 tiles', show(ours), `Snakemake ${show(theirs)}`, ours.seconds / theirs.seconds);
}

export function resume() {
  const ninjaDir = prepared('ninja', TILES, 'ninja-done');
  // With a log of its own that it can trust, as after a real build, ninja only has to look at each file.
  for (const { file } of jobsOf(makeSurvey(TILES))) write(join(ninjaDir, file), '');
  const rules = join(ninjaDir, 'build.ninja');
  write(rules, readFileSync(rules, 'utf8').replace('touch $out\n', 'touch $out\n  generator = 1\n'));
  measure(ninjaDir, ['ninja'], { repeats: 1 });
  const ninja = measure(ninjaDir, ['ninja']);
  const dir = prepared('spflow', TILES, 'spflow-done');
  finish(dir, 'sflow.yaml');
  for (const command of ['run', 'status']) {
    const ours = measure(dir, [...SPFLOW, command]);
    row(`\`${command}\`, finished`, show(ours), `ninja ${show(ninja)}`, ours.seconds / ninja.seconds);
  }
  if (!isInstalled('strace')) return;
  spawnSync('strace', ['-f', '-qq', '-e', 'trace=%file', '-o', 'calls', ...SPFLOW, 'run'], { cwd: dir, env });
  const calls = readFileSync(join(dir, 'calls'), 'utf8')
    .split('\n')
    .filter((line) => line.includes(dir)).length;
  row('file calls of that `run`', `${(calls / TILES).toFixed(2)} a tile`, 'ninja: one a job, 32 a tile');
}

export function tenfold() {
  const [small, large] = [TILES, TILES * 10].map((tiles) => {
    const dir = prepared('spflow', tiles, `tenfold-${tiles}`);
    const planned = measure(dir, [...SPFLOW, 'run', '--dry-run'], { repeats: 2 });
    finish(dir, 'sflow.yaml');
    return { '--dry-run': planned, 'run`, finished': measure(dir, [...SPFLOW, 'run'], { repeats: 2 }) };
  });
  for (const what in small) {
    row(
      `\`${what}${what.includes('`') ? '' : '`'}, 73,000 tiles`,
      show(large[what]),
      `7,300 tiles: ${show(small[what])}`,
      large[what].seconds / small[what].seconds,
    );
  }
}

export function dispatch() {
  const tiles = 200;
  const [ourDir, makeDir, jobs] = [prepared('spflow', tiles), prepared('make', tiles), jobCount(tiles)];
  for (const width of ['2', '16']) {
    const ours =
      jobs / measure(ourDir, [...SPFLOW, 'run', '-j', width], { repeats: 1, before: afresh(ourDir) }).seconds;
    const make = jobs / measure(makeDir, ['make', '-j', width], { repeats: 1, before: afresh(makeDir) }).seconds;
    row(`dispatch, \`-j ${width}\``, `${Math.round(ours)} tasks/s`, `make ${Math.round(make)} tasks/s`, ours / make);
  }
}

export function replicas() {
  const task = { name: 'short', replicas: { count: 1000 }, script: ['true'] };
  const [plain, campaign] = [{}, { campaign: {} }].map((top, index) => {
    const dir = folder(`replicas-${index}`);
    write(join(dir, 'sflow.yaml'), JSON.stringify({ ...top, workflow: { name: 'short', tasks: [task] } }));
    return measure(dir, [...SPFLOW, 'run'], { before: afresh(dir) });
  });
  row(
    '1,000 replicas of a plain recipe',
    show(plain),
    `as a campaign ${show(campaign)}`,
    plain.seconds / campaign.seconds,
  );
}

export function whole() {
  const ours = measure(prepared('spflow', TILES, 'whole'), [...SPFLOW, 'run', '-j', '16'], { repeats: 1 });
  row('running all 7,300 tiles', `${Math.round(jobCount(TILES) / ours.seconds)} tasks/s; ${show(ours)}`);
}

export function slurm() {
  const [tasks, width] = [2000, 16];
  const dir = folder('slurm');
  const backends = [
    { name: 'lab', type: 'slurm', nodes: 2, cpus: width / 2, memory: '4G', time: 10, job_name: 'spflow-bench' },
  ];
  const task = { name: 'short', replicas: { count: tasks }, resources: { memory: '100M' }, script: ['true'] };
  write(
    join(dir, 'sflow.yaml'),
    JSON.stringify({ backends, campaign: {}, workflow: { name: 'short', tasks: [task] } }),
  );
  const ours = tasks / measure(dir, [...SPFLOW, 'run'], { repeats: 1 }).seconds;
  const steps = `seq 200 | xargs -P${width} -I{} srun -N1 -n1 --exact -c1 --mem=100M bash -c true`;
  const srun =
    200 /
    measure(dir, ['salloc', '-N2', `--ntasks=${width}`, '--mem=4G', '-J', 'spflow-bench', 'sh', '-c', steps], {
      repeats: 1,
    }).seconds;
  row('short tasks on Slurm', `${Math.round(ours)} tasks/s`, `one srun each: ${Math.round(srun)} tasks/s`, ours / srun);
}

export async function idle() {
  const dir = folder('idle');
  const task = { name: 'nap', replicas: { count: 2000 }, script: ['echo >> started; exec sleep 600'] };
  write(join(dir, 'sflow.yaml'), JSON.stringify({ campaign: {}, workflow: { name: 'idle', tasks: [task] } }));
  write(join(dir, 'started'), '');
  const driver = spawn(SPFLOW[0], [SPFLOW[1], 'run', '-j', '2000'], { cwd: dir, env, stdio: 'ignore' });
  while (readFileSync(join(dir, 'started')).length < 2000) await pause(200);
  const ticks = () =>
    readFileSync(`/proc/${driver.pid}/stat`, 'utf8')
      .split(' ')
      .slice(13, 15)
      .reduce((sum, field) => sum + Number(field), 0);
  await pause(15_000);
  const before = ticks();
  await pause(30_000);
  const peak = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${driver.pid}/status`, 'utf8'))[1] / 1024;
  row('driver while 2,000 tasks sleep', `${((ticks() - before) / 30).toFixed(2)}% of a core, ${Math.round(peak)} MB`);
  const stopped = performance.now();
  driver.kill();
  await once(driver, 'exit');
  row('stopping those tasks', `${((performance.now() - stopped) / 1000).toFixed(0)} s`);
}

export function startup() {
  const dir = folder('startup');
  const time = (...argv) => measure(dir, argv, { repeats: 20 });
  const bare = time(process.execPath, '-e', '0');
  const recipe = join(repository, 'recipes/examples/server_client.yaml');
  for (const [what, ...args] of [
    ['`--help`', '--help'],
    ['`--dry-run`, plain recipe', 'run', recipe, '--dry-run'],
  ]) {
    const ours = time(...SPFLOW, ...args);
    row(what, show(ours), `\`node -e 0\` ${show(bare)}`, ours.seconds / bare.seconds);
  }
}
