import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';
import { requires } from '../support/services.ts';
import { plain, serve } from './support.ts';

const show = (...script) => [{ name: 't', script }];

test('paths resolve against the workspace, but scripts run where spflow was started', async (t) => {
  const w = plain(t, show('pwd; echo $MODEL ${{ artifacts.MODEL.uri }}; echo $SFLOW_OUTPUT_DIR'), {
    artifacts: [{ name: 'MODEL', uri: 'fs://models/small' }],
    files: { 'space/models/small': '' },
  });
  await w.ok('run', '--workspace-dir', 'space', '--output-dir', 'sflow_output');
  assert.deepEqual(w.said('t'), [w.dir, `${w.path('space/models/small')} fs://models/small`, w.path('sflow_output')]);
});

test('a missing fs:// path stops a run and only warns in a dry-run; a missing file:// warns', async (t) => {
  const w = plain(t, show('true'), { artifacts: { MODEL: 'fs://absent' } });
  assert.match((await w.ok('run', '--dry-run')).stderr, /^warning: .*MODEL.*absent/);
  await w.exits(2, 'run');
  assert.deepEqual(w.runs(), []);
  assert.match((await w.ok('run', '--skip-artifact-check')).stderr, /MODEL.*absent/);
  assert.match((await w.ok('run', '--artifact', 'MODEL=file://absent')).stderr, /MODEL.*absent/);
  assert.match((await w.exits(2, 'run', '--artifact', 'OTHER=fs:///tmp')).stderr, /OTHER/);
});

test('inline content is rendered into the run folder, or at an absolute path', async (t) => {
  const w = plain(t, show('cat "$CONFIG"; echo; cat "$FIXED"'), {
    variables: { WHERE: '/nowhere' },
    artifacts: {
      CONFIG: { uri: 'file://deep/a.ini', content: 'host=${{ backends.local.nodes[0].name }}\nhome=$HOME\n' },
      FIXED: { uri: 'file://${{ variables.WHERE }}/b.txt', content: 'fixed\n' },
    },
  });
  await w.ok('run', '--dry-run', '--set', `WHERE=${w.dir}`);
  assert.deepEqual(readdirSync(w.dir), ['sflow.yaml']);
  await w.ok('run', '--set', `WHERE=${w.dir}`);
  assert.deepEqual(w.said('t'), ['host=localhost', 'home=$HOME', 'fixed']);
  assert.ok(w.exists(w.inRun('deep/a.ini')) && w.exists('b.txt'));
});

test('what tasks add to an inline artifact stays there', async (t) => {
  const w = plain(
    t,
    [
      {
        name: 'add',
        replicas: { count: 3, policy: 'sequential' },
        script: ['echo $SFLOW_REPLICA_INDEX | tee -a $EMPTY $HEADED'],
      },
      { name: 'read', backend: 'other', depends_on: ['add'], script: ['cat $EMPTY $HEADED | xargs'] },
    ],
    {
      backends: { one: { type: 'local', default: true }, other: { type: 'local' } },
      artifacts: { EMPTY: { uri: 'file://a', content: '' }, HEADED: { uri: 'file://b', content: 'head\n' } },
    },
  );
  await w.ok('run');
  assert.deepEqual(w.said('read'), ['0 1 2 head 0 1 2']);
});

test('an http artifact is asked for by each run, and not by a dry-run', async (t) => {
  const { url, requests } = await serve(t, (request) =>
    request.url === '/moved' ? [302, '', { location: '/data' }] : [200, 'payload\n'],
  );
  const w = plain(t, show('cat $DATA; echo $DATA'), { artifacts: { DATA: `${url}/moved` } });
  await w.ok('run', '--dry-run');
  assert.equal(requests.length, 0);
  await w.ok('run');
  const cached = `.sflow_cache/artifacts/http_${hash('sha256', `${url}/moved`).slice(0, 16)}`;
  assert.deepEqual(w.said('t'), ['payload', w.path(cached)]);
  await w.ok('run');
  assert.equal(requests.length, 4);
});

test('a failed download starts nothing, and caches nothing', async (t) => {
  let status = 404;
  const { url } = await serve(t, () => [status, `body of ${status}`]);
  const w = plain(t, show('cp $DATA seen'), { artifacts: { DATA: `${url}/data` } });
  assert.match((await w.exits(2, 'run')).stderr, /DATA.*404/);
  assert.ok(!w.exists('seen'));
  status = 200;
  await w.ok('run');
  assert.equal(w.read('seen'), 'body of 200');
});

test('another scheme stays as it is, and --artifact drops the content', async (t) => {
  const w = plain(t, show('echo $REMOTE ${{ artifacts.REMOTE.path }}; cat $CONFIG'), {
    artifacts: { REMOTE: 'hf://org/model', CONFIG: { uri: 'file://a', content: 'inline' } },
    files: { mine: 'my own' },
  });
  await w.ok('run', '-a', 'CONFIG=fs://mine');
  assert.deepEqual(w.said('t'), ['hf://org/model hf://org/model', 'my own']);
});

test('an Apptainer task sees the artifacts and its folder at the same paths', requires('apptainer'), async (t) => {
  const w = plain(
    t,
    [{ name: 't', operator: 'box', script: ['cat "$MODEL" "$CONFIG" > "$SFLOW_TASK_OUTPUT_DIR/seen"'] }],
    {
      operators: { box: { type: 'apptainer', image: process.env.APPTAINER_LAB_SANDBOX, extra_args: ['--contain'] } },
      artifacts: { MODEL: 'fs://../models/weights', CONFIG: { uri: 'file://a', content: 'config\n' } },
      files: { '../models/weights': 'weights\n' },
    },
  );
  await w.ok('run');
  assert.deepEqual(w.lines(w.inRun('t/seen')), ['weights', 'config']);
});
