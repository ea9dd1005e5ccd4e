import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import * as fs from 'node:fs';
import { describe, test } from 'node:test';
import { quote } from '../../src/common/shell.ts';
import { decodeLine, encodeLine } from '../../src/journal/lines.ts';
import { queuedJobs, requires } from '../support/services.ts';
import { until } from '../support/workspace.ts';
import { gated, project } from './support.ts';

describe('launches', { concurrency: 3 }, () => {
  for (const kind of ['slurm', 'workstation']) {
    test(
      `the demo is synced, planned, launched, read and pulled on a ${kind} target`,
      requires('ssh', 'slurm'),
      async (t) => {
        const place = project(t, { kind, ...(kind === 'slurm' && { policy: { max_time: '20' } }) });
        place.write('survey/survey.txt', '210.290 3 2605805p\n');
        place.write('tiles.txt', '210.290\n');
        const name = `${place.name} it's "$(x)"`;
        const run = [
          '--name',
          name,
          '-f',
          'base.yaml',
          '-f',
          'demo.yaml',
          '-s',
          'TILES=tiles.txt',
          '-s',
          'INPUT_TILES=survey',
          '-s',
          'CHUNKS=1',
        ];
        if (kind === 'slurm') {
          place.config.write('targets/lab.yaml', {
            ...place.target,
            fragments: ['slurm.yaml'],
            shepherd_args: [`--job-name=${place.name}`],
          });
          // The lab's nodes are smaller than the survey's largest task.
          place.write('lab.yaml', {
            workflow: { name: place.name, tasks: [{ name: 'tile_vignets', resources: { cpus: 6, memory: '8G' } }] },
          });
          run.push('-f', 'lab.yaml', '-s', 'TIME=20');
        }
        assert.ok((await place.ask('sync')).sent.includes('tiles.txt'));
        const { hash, target } = await place.ask('run', ...run, '--dry-run');
        assert.equal(target.dir, place.far.dir);
        await place.ok('grant', 'approve', hash, '--quote', 'Yes');
        const launched = await place.ask('run', ...run, '--expect', hash);
        assert.ok(kind === 'slurm' ? launched.job : launched.pid);
        await place.ok('watch', '--interval', '2');

        const status = await place.ask('status', '--name', name);
        assert.deepEqual([status.state, status.launches[0].name, status.launches[0].state], ['done', name, 'done']);
        assert.match((await place.there(0, 'logs', 'tile=210.290')).stdout, /210.290/);
        assert.equal((await place.ask('report')).counts.tile_make_cat.done, 1);
        await place.there(0, 'pull', 'products');
        const catalogue = 'products/tiles/21/210.290/final_cat-210.290.fits';
        assert.equal(place.read(catalogue), place.far.read(catalogue));
        assert.ok(!place.exists('products/.spflow') && !place.far.exists('x'));

        place.remove('products');
        place.remove('sflow.yaml');
        assert.deepEqual((await place.ask('sync', '--delete')).deleted, ['sflow.yaml']);
        assert.ok(place.far.exists(catalogue) && place.far.exists('products/.spflow/journal.jsonl'));
      },
    );
  }

  test(
    'ssh cut at each stage of a launch leaves one run or none, and status says which',
    requires('ssh'),
    async (t) => {
      const place = project(t);
      const ssh = quote(execFileSync('which', ['ssh'], { encoding: 'utf8' }).trim());
      const claims = `${quote(place.far.path('.spflow/.remote/launches'))}/*.claim`;
      const down = quote(place.config.path('down'));
      // The network stays down after the cut, so the launch cannot ask what became of it.
      place.program(
        'bin/ssh',
        `[ ! -e ${down} ] || exit 255
      [[ $* != *rsync* ]] || { [ "$CUT" != copy ] || exit 255; exec ${ssh} "$@"; }
      script=$(cat)
      [[ $script == *'"op":"'\${CUT%:*}'"'* ]] || exec ${ssh} "$@" <<<"$script"
      touch ${down}
      case \${CUT#*:} in
        before) printf '%s\\n' "$script" > ${quote(place.config.path('late'))} ;;
        half) ${ssh} "$@" <<<"\${script:0:\${#script}-20}" ;;
        during) had=$(ls ${claims}); ${ssh} "$@" <<<"$script" >/dev/null &
          while [ "$(ls ${claims})" = "$had" ]; do sleep 0.01; done; kill -9 $! ;;
        after) ${ssh} "$@" <<<"$script" >/dev/null ;;
      esac
      exit 255`,
      );
      place.env.PATH = `${place.config.path('bin')}:${place.env.PATH}`;
      await place.grant();
      await place.there(0, 'sync', '--only-spflow');
      const cut = async (stage, ...args) => {
        place.env.CUT = stage;
        await place.there(5, 'run', ...args);
        if (stage !== 'copy') assert.match((await place.there(5, 'status')).stderr, /UNOBSERVABLE/);
        fs.rmSync(place.config.path('down'), { force: true });
        place.env.CUT = 'none';
      };
      const spent = async () => (await place.json('grant', 'list')).records[0].launches;

      for (const stage of ['copy', 'receive:after', 'plan:after', 'launch:half', 'launch:before']) {
        await cut(stage);
        if (stage.startsWith('launch')) assert.equal(await spent(), 1);
        assert.equal((await place.ask('status')).state, 'not_started', stage);
      }
      assert.equal(await spent(), 0);
      const late = execFileSync('bash', [place.config.path('late')], { encoding: 'utf8' });
      assert.match(late, /given up before it arrived/);
      assert.ok(!place.far.exists('starts.txt'));

      for (const [index, stage] of ['launch:during', 'launch:after'].entries()) {
        await cut(stage);
        await place.started(index + 1);
        const { state, launches } = await place.ask('status');
        assert.deepEqual([state, launches.map((launch) => launch.state)], ['running', ['live']]);
        await place.there(6, 'run');
        await place.there(0, 'cancel');
        assert.equal(place.far.lines('starts.txt').length, index + 1);
      }
      assert.equal(await spent(), 2);

      await cut('launch:after');
      await place.started(3);
      await place.far.ok('cancel', '--wait', '20');
      assert.match((await place.there(6, 'run')).stderr, /earlier launch .* did start/);
      assert.equal(await spent(), 3);
    },
  );

  test(
    "cancel leaves another's job alone, and a sync spares a shepherd's recipe",
    requires('ssh', 'slurm'),
    async (t) => {
      const place = project(t, { kind: 'slurm', shepherd_args: ['--hold'] });
      await place.grant('launch');
      const { job } = await place.ask('run');
      t.after(() => execFileSync('scancel', [job]));
      await place.there(4, 'cancel');
      place.write('sflow.yaml', gated(place.name, { timeout: '1m' }));
      assert.match((await place.there(6, 'sync')).stderr, /next shepherd/);
      execFileSync('scontrol', ['update', `job=${job}`, 'comment=theirs']);
      await place.grant('cancel');
      assert.match((await place.there(5, 'cancel')).stdout, /left alone/);
      assert.equal(queuedJobs(`${place.name}-shepherd`)[0].state, 'PENDING');
    },
  );

  test('cancel spares a run that was started by hand on the same state', requires('ssh'), async (t) => {
    const place = project(t);
    await place.grant();
    await place.there(0, 'run', '--name', 'mine');
    await place.started();
    await place.there(0, 'cancel', '--name', 'mine');
    assert.equal((await place.json('grant', 'list')).records[0].live, 0);
    await place.far.ok('run', '--detach');
    await place.started(2);
    await place.there(6, 'cancel', '--name', 'mine');
    const { state, launches } = await place.ask('status');
    assert.deepEqual([state, launches[0].state], ['running', 'ended']);
  });

  test('cancel spares a driver that was started by hand on another login node', requires('ssh', 'slurm'), async (t) => {
    const place = project(t, { kind: 'slurm' });
    await place.grant();
    const { state_dir: state } = await place.ask('run');
    await place.finish();
    const holder = { host: 'login2', boot: 'b', namespace: 'n', pid: 4321, started: '1', since: Date.now() };
    fs.writeFileSync(`${state}/lease.99`, encodeLine(holder));
    assert.match((await place.there(6, 'cancel', '--wait', '1')).stderr, /another run, pid 4321 on login2/);
    assert.ok(!fs.existsSync(`${state}/lease.99.stop`));
    fs.rmSync(`${state}/lease.99`);
  });

  test('the records of a newer spflow are refused, at either end', requires('ssh'), async (t) => {
    const place = project(t);
    await place.grant();
    const { nonce } = await place.ask('run');
    await place.finish();
    const newer = /in format 2, from a newer spflow/;
    for (const name of [`launches/${nonce}.claim`, 'sent.json', 'source.json']) {
      const path = `.spflow/.remote/${name}`;
      const text = place.far.read(path);
      place.far.write(path, text.replace('"format":1', '"format":2'));
      assert.match((await place.there(5, 'run')).stderr, newer);
      place.far.write(path, text);
    }
    fs.appendFileSync(place.path('.spflow/.ledger/audit.jsonl'), encodeLine({ format: 2, t: 'veto' }));
    assert.match((await place.there(5, 'run')).stderr, newer);
    assert.equal(place.far.lines('starts.txt').length, 1);
  });

  test('--force reaches a Slurm target', requires('ssh', 'slurm'), async (t) => {
    const place = project(t, { kind: 'slurm' });
    await place.grant();
    for (const flags of [[], ['--force', 'work']]) {
      await place.there(0, 'run', ...flags);
      await place.finish();
    }
    assert.equal(place.far.lines('starts.txt').length, 2);
    assert.equal(fs.readdirSync(place.far.path('.spflow', place.name, 'once')).length, 1);
  });

  test('a plain recipe runs under a shepherd', requires('ssh', 'slurm'), async (t) => {
    const place = project(t, { kind: 'slurm' });
    place.write('sflow.yaml', {
      version: '0.1',
      workflow: { name: place.name, tasks: [{ name: 'say', script: ['echo "in job $SLURM_JOB_ID"'] }] },
    });
    await place.grant();
    await place.there(0, 'run');
    await place.finish();
    assert.match((await place.there(0, 'logs', 'say')).stdout, /in job \d+/);
  });

  test(
    'cancel spares a recycled pid, and watch relaunches only after a restart and under a grant',
    requires('ssh'),
    async (t) => {
      const place = project(t);
      await place.grant();
      const launch = async (count) => {
        const { pid, nonce, state_dir: state } = await place.ask('run');
        await place.started(count);
        return { pid, state, claim: `.spflow/.remote/launches/${nonce}.claim` };
      };
      const first = await launch(1);
      await place.exits(7, 'watch', '--for', '0.1s');
      process.kill(first.pid, 'SIGKILL');
      const bystander = spawn('sleep', ['100']);
      t.after(() => bystander.kill());
      const lease = `${first.state}/lease.1`;
      const { crc: _, ...holder } = decodeLine(fs.readFileSync(lease).subarray(0, -1));
      fs.writeFileSync(lease, encodeLine({ ...holder, pid: bystander.pid }));
      assert.equal((await place.ask('cancel')).driver, null);
      assert.equal(bystander.signalCode, null);

      const { pid, claim } = await launch(2);
      process.kill(pid, 'SIGKILL');
      const act = async (code) => (await place.exits(code, 'watch', '--act', '--once')).stdout;
      await until(async () => (await place.spflow('watch', '--once')).code === 1);
      const facts = JSON.parse(place.far.read(claim));
      const { id } = await place.grant('relaunch');
      assert.match(await act(1), /its driver died/);
      place.far.write(claim, JSON.stringify({ ...facts, launcher: { ...facts.launcher, boot: 'an earlier boot' } }));
      await place.ok('grant', 'revoke', id);
      assert.match(await act(1), /restarted; not relaunched/);
      await place.grant('relaunch');
      assert.match(await act(0), /relaunched under/);
      await place.finish();
      assert.equal(place.far.lines('starts.txt').length, 3);
    },
  );

  test('busy GPUs are never picked, and avail counts what is free', requires('ssh', 'slurm'), async (t) => {
    const place = project(t);
    place.program(
      'far-bin/nvidia-smi',
      `case $1 in --query-gpu*) printf '0, A, 9000, 0\\n1, B, 5, 0\\n2, C, 5, 0\\n' ;; *) echo B ;; esac`,
    );
    const wanting = (count) => ({
      ...gated(place.name, { resources: { gpus: { count } } }),
      backends: { box: { type: 'local', default: true, gpus_per_node: count } },
    });
    await place.grant();
    place.write('sflow.yaml', wanting(2));
    await place.there(8, 'run');
    place.write('sflow.yaml', wanting(1));
    await place.there(0, 'run');
    await place.finish();
    assert.deepEqual(place.far.lines('starts.txt'), ['gpus=2']);
    assert.equal((await place.json('grant', 'list')).records[0].launches, 1);

    place.config.write('targets/queue.yaml', { ...place.target, kind: 'slurm' });
    place.config.write('targets/stuck.yaml', { ...place.target, hook: 'while echo; do sleep 0.2; done' });
    const [box, queue, stuck] = JSON.parse((await place.exits(5, 'avail', '--json', '--timeout', '6')).stdout).targets;
    assert.deepEqual([box.capacity[0].free_gpus, box.capacity[0].gpus], [1, 3]);
    assert.deepEqual(
      queue.capacity.map(({ partition, cpus, gpus }) => [partition, cpus, gpus]),
      [
        ['main', 32, 16],
        ['short', 16, 8],
      ],
    );
    assert.match(stuck.error, /UNOBSERVABLE.*no answer within/);
  });
});
