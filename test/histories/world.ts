// One user's folders, and the two principles as checks on them.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { until, workspace } from '../support/workspace.ts';
import { environmentOf, sourcesOf, targetsOf, taskOfPath } from './project.ts';

const KEPT = '.spflow-kept-';

export class World {
  /** What happened, in words. */
  story = [];
  /** Files that the first campaign did not make, by their content, with the path that each was written to. */
  foreign = new Map();
  /** Something has been done that spflow may have to ask about. */
  mayRefuse = false;
  backups = [];
  /** Workspaces that were copied, with their files at the time. */
  originals = [];
  cleanups = [];
  freshRuns = new Map();
  written = {};

  constructor(project, dice) {
    Object.assign(this, { project, dice });
    this.gate = this.newFolder();
    execFileSync('mkfifo', [this.gate.path('fifo')]);
    this.place = this.newFolder();
    this.save();
  }

  newFolder(files) {
    return workspace({ after: (cleanup) => this.cleanups.push(cleanup) }, files);
  }

  async remove() {
    await Promise.all(this.cleanups.map((cleanup) => cleanup()));
  }

  /** Writes the sources that have changed. */
  save() {
    const sources = sourcesOf(this.project);
    for (const [path, text] of Object.entries(sources)) if (this.written[path] !== text) this.place.write(path, text);
    this.written = sources;
  }

  /** All that a run starts from. */
  get moment() {
    const targets = targetsOf(this.project).map(({ name }) => name);
    return { sources: this.written, env: environmentOf(this.project), targets };
  }

  /** The paths of products that are there now. */
  products() {
    return entriesOf(this.place.dir).filter((path) => taskOfPath(this.project, path));
  }

  start(args, { campaign = 'first', stopAt = 0, place = this.place, env = this.moment.env } = {}) {
    // A folder for each run, since the tasks of one that was killed may still come to the gate.
    this.calls = fs.mkdtempSync(this.gate.path('calls-'));
    Object.assign(place.env, env, { GATE: this.gate.dir, CALLS: this.calls, STOP_AT: stopAt });
    const run = place.start('run', '-f', `${campaign}.yaml`, ...args);
    const hang = setTimeout(() => run.child.kill('SIGKILL'), 90_000);
    run.result.then(() => clearTimeout(hang));
    return run;
  }

  get hasStartedTasks() {
    return fs.existsSync(`${this.calls}/1`);
  }

  /** Runs, and calls `act` while a task waits at the gate. Says whether the run got that far. */
  async runUntilGate(stopAt, jobs, act) {
    const fifo = fs.openSync(this.gate.path('fifo'), 'r+');
    try {
      const { child, result } = this.start(['-j', jobs], { stopAt });
      let hasEnded = false;
      result.then(() => {
        hasEnded = true;
      });
      await until(() => hasEnded || fs.existsSync(`${this.calls}/${stopAt}`));
      const wasReached = !hasEnded;
      if (wasReached) await act(child, result);
      fs.writeSync(fifo, '\n');
      return { wasReached, ...(await result) };
    } finally {
      fs.closeSync(fifo);
    }
  }

  /** A plain run, and one with --yes if that refuses, which has to succeed. */
  async runToTheEnd(campaign = 'first') {
    const jobs = ['-j', this.dice.pick(['1', '3'])];
    const result = await this.start(jobs, { campaign }).result;
    this.story.push(`run the ${campaign} campaign with ${jobs.join(' ')}: exit ${result.code}`);
    await this.judge(result, [this.moment], campaign);
    if (result.code === 0) return;
    assert.ok(this.mayRefuse && result.code === 4, `it had no reason to stop:\n${result.output}`);
    const again = await this.start([...jobs, '--yes'], { campaign }).result;
    this.story.push(`run it with --yes: exit ${again.code}`);
    assert.equal(again.code, 0, `--yes did not get it to the end:\n${again.output}`);
    await this.judge(again, [this.moment], campaign);
  }

  /** `moments`: the sources as they were at some time of the run. Its products must be those of one of them. */
  async judge({ code, output }, moments, campaign = 'first') {
    this.assertNothingLost();
    assert.doesNotMatch(output, /^ +at .*:\d+/m, `it crashed:\n${output}`);
    if (code !== 0) {
      const reason = { 1: /failed/, 4: /--yes|changed during the run/, 6: /edited while/ }[code];
      return assert.ok(reason?.test(output), `exit ${code} does not say why:\n${output}`);
    }
    const differences = [];
    for (const moment of moments) {
      differences.push(differenceOf(await this.freshProducts(moment, campaign), this.place.dir));
      if (!differences.at(-1)) return;
    }
    assert.fail(`exit 0, but unlike a run in an empty folder:\n${differences.join('\nor\n')}\nIt printed:\n${output}`);
  }

  assertNothingLost() {
    for (const [path, text] of Object.entries(this.written)) assert.equal(this.place.read(path), text, path);
    const [lost] = this.lostFiles();
    assert.ok(!lost, `${lost?.[1]}, which this campaign did not make, is gone`);
    for (const [dir, files] of this.originals) assert.deepEqual(filesOf(dir), files, `its copy has changed ${dir}`);
  }

  lostFiles() {
    const files = this.foreign.size > 0 ? Object.entries(filesOf(this.place.dir)) : [];
    const survives = (text, written) =>
      files.some(([path, found]) => found === text && (path === written || path.includes(KEPT)));
    return [...this.foreign].filter(([text, written]) => !survives(text, written));
  }

  /** What the user has destroyed is no longer spflow's to keep. */
  forgetLostFiles() {
    for (const [text] of this.lostFiles()) this.foreign.delete(text);
  }

  /** Takes the run that has just ended, in a folder that held only the sources, as the fresh one. */
  rememberAsFresh(place, moment, campaign = 'first') {
    const isTarget = (path) => {
      const task = taskOfPath(this.project, path);
      // A product beside a final one may stay deleted, as a temporary one may.
      const isOwed = !path.endsWith('-beside.out') || (task?.beside === 'plain' && task.life !== 'final');
      return isOwed && moment.targets.includes(task?.name);
    };
    const entries = entriesOf(place.dir);
    const products = entries.filter(isTarget);
    assert.ok(products.length > 0 || this.project.hasValues, 'a fresh run made nothing to compare with');
    // Where it skipped a target or left an optional product unmade, there must be nothing.
    for (const { name, kind, isSplit } of this.project.tasks.filter(({ name }) => moment.targets.includes(name))) {
      const dirs = kind ? entries.filter((path) => path.split('/').at(-2) === kind).map((dir) => `${dir}/`) : [''];
      const paths = isSplit ? [] : dirs.map((dir) => `${dir}${name}.out`);
      products.push(...paths.filter((path) => this.project.hasValues && !products.includes(path)));
    }
    const contents = products.map((path) => [path, contentOf(place.path(path))]);
    assert.doesNotMatch(contents.join(), /two versions/);
    this.freshRuns.set(JSON.stringify([moment, campaign]), contents);
    return contents;
  }

  async freshProducts(moment, campaign) {
    const known = this.freshRuns.get(JSON.stringify([moment, campaign]));
    if (known) return known;
    const place = this.newFolder(moment.sources);
    const { code, output } = await this.start(['-j', '1'], { campaign, place, env: moment.env }).result;
    assert.equal(code, 0, `a run in the empty folder ${place.dir} failed:\n${output}`);
    return this.rememberAsFresh(place, moment, campaign);
  }
}

/** Looks again if something goes meanwhile, since tasks may be at work, even after their driver was killed. */
function steadily(look) {
  for (let tries = 1; ; tries++) {
    try {
      return look();
    } catch (error) {
      if (!['ENOENT', 'ENOTDIR', 'EISDIR'].includes(error.code) || tries === 100) throw error;
    }
  }
}

/** Every path under `dir`, but for the states. */
function entriesOf(dir) {
  return steadily(() => fs.readdirSync(dir, { recursive: true }))
    .filter((path) => !/^\.spflow(\/|$)/.test(path))
    .sort();
}

export function filesOf(dir) {
  return steadily(() => {
    const files = entriesOf(dir).filter((path) => fs.statSync(join(dir, path)).isFile());
    return Object.fromEntries(files.map((path) => [path, fs.readFileSync(join(dir, path), 'utf8')]));
  });
}

/** Its lines as a sorted set, without the numbers that differ at each run. */
function contentOf(path) {
  const stats = fs.statSync(path, { throwIfNoEntry: false });
  if (!stats) return [];
  const files = stats.isDirectory() ? filesOf(path) : { '': fs.readFileSync(path, 'utf8') };
  const lines = Object.entries(files).flatMap(([name, text]) =>
    text.split('\n').map((line) => `${name}: ${line.replace(/^(noise|saw) (\S+) \d+$/, '$1 $2')}`),
  );
  return [...new Set(lines)].sort();
}

function differenceOf(fresh, dir) {
  const lines = fresh.flatMap(([path, expected]) => {
    const found = contentOf(join(dir, path));
    return [
      ...expected.filter((line) => !found.includes(line)).map((line) => `  ${path} lacks ${line}`),
      ...found.filter((line) => !expected.includes(line)).map((line) => `  ${path} has   ${line}`),
    ];
  });
  return lines.slice(0, 6).join('\n');
}
