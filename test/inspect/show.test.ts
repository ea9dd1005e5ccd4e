import assert from 'node:assert/strict';
import { test } from 'node:test';
import { items, JOURNAL, survey } from '../support/campaign.ts';
import { workspace } from '../support/workspace.ts';
import { offered, pipeline } from './support.ts';

test('show gives the script, environment, folder and resources of the instance that failed, and writes nothing', async (t) => {
  const fit = { env: { WHO: "${{ unit.id }}'s" }, resources: { memory: '100M' }, timeout: '5m' };
  const place = pipeline(t, { fit, files: { broken: '' } });
  await place.ranExiting(1);
  const before = place.read(JOURNAL);
  const shown = await place.json(...offered(place.output, 'show'));
  assert.equal(shown.dir, place.path('run/a'));
  assert.equal(shown.script.split('\n')[0], 'echo fit[a] >> "$HERE/trace"');
  assert.deepEqual(shown.env, { HERE: place.dir, WHO: "a's" });
  assert.deepEqual(shown.resources, { cpus: 1, memory: 100 << 20, gpus: 0, nodes: 1, timeout: 300 });
  assert.equal(shown.failed_at.command, 'test ! -e "$HERE/broken"');

  place.define({ ...place.tasks, fit: { ...place.tasks.fit, script: ['true'] } });
  const { stdout, stderr } = await place.ok('show', 'fit');
  assert.match(stderr, /fit matches 2 instances\. This is fit\[a\]/);
  assert.match(stdout, /note +Since its last attempt: script changed/);
  assert.equal(place.read(JOURNAL), before);
});

test('show hides a secret however the script quotes or changes it', async (t) => {
  const variables = {
    PIN: { value: "it's-9", secret: true },
    TINY: { value: 'x7', secret: true },
    API_TOKEN: 'hunter22',
  };
  const script = ['use ${{ PIN | quote }} ${{ PIN | upper }} ${{ TINY }} $API_TOKEN ${{ env.MY_PASSWORD }}'];
  const work = { script, env: { A: '${{ TINY }}', DB_PASSWORD: 'pw', MAX_TOKENS: 128 } };
  const place = items(t, { work }, { top: { variables }, env: { MY_PASSWORD: 'from-the-shell' } });
  for (const flags of [[], ['--json']]) {
    const { output } = await place.ok('show', 'work[a]', '-f', 'sflow.yaml', ...flags);
    assert.doesNotMatch(output, /s-9|x7|hunter22|from-the-shell|\bpw\b/i);
    assert.match(output, /MAX_TOKENS\W+128/);
  }
});

test('show says which results a script waits for, and gives a chunk its real range', async (t) => {
  const place = survey(t);
  assert.match((await place.ok('show', 'fit_1[1]', '-f', 'sflow.yaml')).stdout, /has not been cut yet/);
  await place.ran();
  assert.match((await place.json('show', 'fit_1[1]')).script, /sed -n "3,5s/);

  const tasks = {
    count: { result: { n: 'n=(\\d+)' } },
    use: { depends_on: ['count'], script: ['echo ${{ results.count.n }}'] },
  };
  const { stderr } = await items(t, tasks).exits(2, 'show', 'use[a]', '-f', 'sflow.yaml');
  assert.match(stderr, /use\[a\] reads results of count\[a\], which must succeed/);
});

test("show and shell work on a plain recipe's last run", async (t) => {
  const recipe = {
    variables: { WHO: 'you' },
    workflow: { name: 'plain', tasks: { greet: { script: ['echo $WHO'] } } },
  };
  const place = workspace(t, { 'sflow.yaml': recipe });
  await place.ok('run', '--set', 'WHO=me');
  assert.equal((await place.json('show', 'greet')).env.WHO, 'me');
  assert.equal((await place.ok('shell', 'greet', '--rerun')).stdout, 'me\n');
});
