import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import {
  apptainer,
  awkward,
  awkwardAsHex,
  launch,
  longScript,
  printAwkward,
  srun,
  start,
  stripCompletion,
} from '../../operators/support.ts';
import { requires } from '../../support/services.ts';
import { until, workspace } from '../../support/workspace.ts';
import { request } from '../support.ts';

const TOKEN = 'spflow-done-5f1c';
const sortedLines = (text) => text.split(/\r?\n/).filter(Boolean).sort();

test('a task in a step of its own', requires('slurm'), async (t) => {
  const allocation = await request(t, { nodes: 2, cpus: 2, extraArgs: ['--gres=gpu:2'] }).acquire();
  const hosts = allocation.hosts.map((host) => host.name);

  async function step(settings, script, more = {}, size = {}) {
    const attempt = launch(script, {
      ...more,
      step: { jobId: allocation.jobId, hosts, completionToken: TOKEN, ...size },
    });
    const { stdout, stderr } = await start(settings, attempt, allocation.env, '/').result;
    const records = sortedLines(stderr).flatMap((line) => stripCompletion(line, TOKEN).completion ?? []);
    const ends = records.map(({ rank, ranks, status }) => `${rank}/${ranks}:${status}`).join(' ');
    return { lines: sortedLines(stdout), ends };
  }
  const one = { hosts: [hosts[0]] };

  for (const [settings, needs] of [
    [srun(), {}],
    [apptainer(), requires('apptainer')],
  ]) {
    await t.test(`${settings.type}: each rank knows its place and the GPUs it was planned`, needs, async () => {
      const script = `echo $SFLOW_TASK_NODE_NAME $SFLOW_TASK_NODE_INDEX $SFLOW_TASK_PROCESS_ID \
        $SFLOW_TASK_LOCAL_PROCESS_ID $SFLOW_TASK_NUM_PROCESSES \${SFLOW_BACKEND_STEP_ID:+step} $CUDA_VISIBLE_DEVICES $PWD`;
      const cwd = workspace(t, {}, { name: "Ada's" }).dir;
      assert.deepEqual(await step(settings, script, { cwd, env: { CUDA_VISIBLE_DEVICES: '1' } }), {
        lines: hosts.map((host, rank) => `${rank}: ${host} ${rank} ${rank} 0 2 step 1 ${cwd}`),
        ends: '0/2:0 1/2:0',
      });
    });

    await t.test(`${settings.type}: values and a long script arrive whole`, needs, async () => {
      const script = `${longScript}\necho "$(${printAwkward})"`;
      const result = await step(settings, script, { env: awkward }, one);
      assert.deepEqual(result, { lines: ['0: 401 ', `0: ${awkwardAsHex}`].sort(), ends: '0/1:0' });
    });

    await t.test(`${settings.type}: the end is recorded however the script ends`, needs, async () => {
      const endings = {
        'exit 7': 7,
        'exec false': 1,
        'printf unended': 0,
        'exec >&- 2>&-': 0,
        'kill -KILL $$': 137,
        'if (': 2,
      };
      for (const [script, status] of Object.entries(endings)) {
        assert.equal((await step(settings, script, {}, one)).ends, `0/1:${status}`, script);
      }
    });
  }

  await t.test('a flood of output on both streams does not tear the records', async () => {
    const script = 'seq 20000 | tr -d "\\n"; seq 20000 >&2; exit $SFLOW_TASK_PROCESS_ID';
    const { ends } = await step(srun({ ntasks_per_node: '2' }), script);
    assert.equal(ends, '0/4:0 1/4:1 2/4:2 3/4:3');
  });

  await t.test('a missing working folder fails instead of running in /tmp', async () => {
    for (const [settings, more] of [
      [srun(), { cwd: '/no/such' }],
      [srun({ chdir: '/no/such' }), {}],
    ]) {
      const { lines, ends } = await step(settings, 'echo ran', more, one);
      assert.match(lines.join(), /cd: \/no\/such: No such file/);
      assert.deepEqual([lines.includes('0: ran'), ends], [false, '0/1:1']);
    }
  });

  await t.test("export: NONE keeps the caller's variables out, and still carries the task's", async () => {
    allocation.env.LEAK = 'yes';
    const script = `echo "\${LEAK-no} $(${printAwkward})"`;
    const result = await step(srun({ export: 'NONE' }), script, { env: awkward }, one);
    assert.deepEqual(result, { lines: [`0: no ${awkwardAsHex}`], ends: '0/1:0' });
  });

  await t.test('output sent to a file leaves the record with spflow', async () => {
    const place = workspace(t);
    const result = await step(srun({}, { extraArgs: [`--output=${place.path('log')}`] }), 'echo a >&2', {}, one);
    assert.deepEqual([result, place.read('log').trim()], [{ lines: [], ends: '0/1:0' }, '0: a']);
  });

  await t.test('the step carries its size', async () => {
    const script = 'echo $SLURM_CPUS_PER_TASK; scontrol show step $SLURM_JOB_ID.$SLURM_STEP_ID';
    const { lines } = await step(srun(), script, {}, { ...one, cpus: 2, memory: 2 ** 28 });
    assert.match(lines.join(), /TRES=cpu=2,.*mem=256M/);
  });

  await t.test('a script that exits 0 when the job is cancelled has not succeeded', async () => {
    const place = workspace(t);
    const ended = step(srun(), 'trap "exit 0" TERM; touch up; sleep 600 & wait', { cwd: place.dir }, one);
    await until(() => place.exists('up'));
    execFileSync('scancel', [allocation.jobId]);
    assert.notEqual((await ended).ends, '0/1:0');
  });
});
