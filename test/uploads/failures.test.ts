import assert from 'node:assert/strict';
import { readdirSync, statSync } from 'node:fs';
import { describe, test } from 'node:test';
import { freePort, serve } from '../sflow/support.ts';
import { until } from '../support/workspace.ts';
import { against, IN_OWN_FOLDER, SECRET, silentServer, upload } from './support.ts';

const stoppedServer = async () => `http://127.0.0.1:${await freePort()}`;
const making = (...uploads) => ({ script: ['echo >> ran', IN_OWN_FOLDER, 'touch out.txt'], uploads });

describe('an upload that goes wrong', { concurrency: 2 }, () => {
  test('a server that never answers is given up, and not waited for again', async (t) => {
    const { url, requests } = await silentServer(t);
    const tasks = { a: making(upload('out.txt'), upload('a.log')) };
    const { output } = await against(t, url, tasks, { env: { AWS_MAX_ATTEMPTS: '1' } }).ok('run');
    assert.deepEqual([output.match(/does not answer/g).length, requests.length], [2, 1]);
  });

  test('a stopped server is a warning by default', async (t) => {
    const tasks = { a: making(upload('out.txt')), b: { depends_on: ['a'], script: ['true'] } };
    const w = against(t, await stoppedServer(), tasks, { workflow: { upload_all: { target: 'store' } } });
    const { output } = await w.ok('run');
    assert.match(output, /Warning: the upload of a to storage "store" failed: .* cannot be reached: .*ECONNREFUSED/);
    assert.match(output, /Warning: upload_all/);
    assert.deepEqual([w.stateOf('a'), w.stateOf('b')], ['COMPLETED', 'COMPLETED']);
  });

  test('--resume sends what a warning left unsent, once, and runs nothing again', async (t) => {
    let isDown = true;
    const { url, requests } = await serve(t, ({ url }) =>
      isDown && !url.includes('taken') ? [403, '<Error><Code>Denied</Code></Error>'] : [200, ''],
    );
    const names = ['taken', 'refused', 'edited'];
    const script = ['echo >> ran', IN_OWN_FOLDER, `echo made | tee ${names.join(' ')}`];
    const w = against(t, url, { a: { script, uploads: names.map((name) => upload(name)) } });
    assert.match((await w.ok('run')).output, /--resume will send it/);
    assert.match((await w.ok('run', '--resume')).output, /2 files of an earlier run still cannot be sent/);
    isDown = false;
    requests.length = 0;
    w.write(w.inRun('a/edited'), 'by hand\n');
    assert.match((await w.ok('run', '--resume')).output, /lab\/edited was never sent, and .* has since changed/);
    await w.ok('run', '--resume');
    const sent = requests.map((request) => [request.url.split('?')[0], request.body]);
    assert.deepEqual([sent, w.read('ran')], [[['/lab/refused', 'made\n']], '\n']);
  });

  test('on_error: fail fails the task, which is not retried', async (t) => {
    const a = { ...making(upload('out.txt', { on_error: 'fail' })), retries: { count: 2, interval: 0 } };
    const w = against(t, await stoppedServer(), { a, b: { depends_on: ['a'], script: ['true'] } });
    assert.match((await w.exits(1, 'run')).output, /its upload to storage "store" failed/);
    assert.deepEqual([w.stateOf('a'), w.stateOf('b'), w.read('ran')], ['FAILED', 'CANCELLED', '\n']);
  });

  test('an outage stops a campaign early and costs it no work', async (t) => {
    let isDown = true;
    const { url, requests } = await serve(t, () =>
      isDown ? [403, '<Error><Code>ExpiredToken</Code></Error>'] : [200, ''],
    );
    const make = {
      for_each: 'item',
      script: ['echo ${{ unit.id }} | tee out.txt >> ../../ran'],
      products: { out: { path: 'out.txt', final: true } },
      uploads: [upload('out.txt')],
    };
    const w = against(t, url, { make }, { campaign: { units: [{ name: 'item', values: ['a', 'b', 'c'] }] } });
    for (const _ of ['at first', 'again']) {
      const { output } = await w.exits(1, 'run', '-j', '1');
      assert.match(output, /make\[a\] has finished.*ExpiredToken.*Run again once the storage/s);
      assert.deepEqual([w.lines('ran'), w.read('item/a/out.txt')], [['a'], 'a\n']);
    }
    isDown = false;
    requests.length = 0;
    await w.ok('run', '-j', '1');
    assert.deepEqual([w.lines('ran'), requests.length], [['a', 'b', 'c'], 3]);
  });

  test('on_error: fail on upload_all fails the run', async (t) => {
    const workflow = { upload_all: { target: 'store', on_error: 'fail' } };
    const w = against(t, await stoppedServer(), { a: making() }, { workflow });
    await w.exits(1, 'run');
    assert.match(w.read(w.inRun('sflow_summary.log')), /Status: +FAILED/);
  });

  for (const what of ['uploads', 'upload_all']) {
    test(`Ctrl-C does not wait for ${what}`, async (t) => {
      const { url, requests } = await silentServer(t);
      const tasks = { a: what === 'uploads' ? making(upload('out.txt')) : making() };
      const run = against(t, url, tasks, { workflow: { upload_all: { target: 'store' } } }).start('run');
      await until(() => requests.length > 0);
      run.child.kill('SIGINT');
      assert.deepEqual([(await run.result).code, requests.length], [130, 1]);
    });
  }

  test('no match, a key that climbs and a key of two instances are errors', async (t) => {
    const { url, requests } = await serve(t);
    const w = against(t, url, {
      a: {
        ...making(upload('*.csv'), upload('gone'), upload('out.txt', { to: '${{ results.b.up }}/x' })),
        depends_on: ['b'],
      },
      b: { script: ['echo up ..'], result: { up: 'up (.*)' } },
      r: { ...making(upload('out.txt', { to: '${{ task.name[:1] }}.txt' })), replicas: { count: 2 } },
    });
    const { output } = await w.ok('run');
    for (const words of [
      /no file matches/,
      /gone does not exist/,
      /may not hold "\.\."/,
      /writes s3:\/\/lab\/r.txt as well/,
    ])
      assert.match(output, words);
    assert.deepEqual(
      requests.map((request) => request.url.split('?')[0]),
      ['/lab/r.txt'],
    );
  });

  test('the parts of an upload that fails are not left in the bucket', async (t) => {
    const begun = '<InitiateMultipartUploadResult><UploadId>u1</UploadId></InitiateMultipartUploadResult>';
    const full = '<Error><Code>QuotaExceeded</Code><Message>full</Message></Error>';
    const { url, requests } = await serve(t, ({ method }) => (method === 'POST' ? [200, begun] : [403, full]));
    const a = { script: [IN_OWN_FOLDER, 'truncate -s 9M big'], uploads: [upload('big')] };
    assert.match((await against(t, url, { a }).ok('run')).output, /QuotaExceeded/);
    assert.match(`${requests.at(-1).method} ${requests.at(-1).url}`, /^DELETE .*uploadId=u1/);
  });

  test('credentials that a server quotes reach no file and no terminal', async (t) => {
    const { url } = await serve(t, () => [403, `<Error><Code>Denied</Code><Message>not ${SECRET}</Message></Error>`]);
    const w = against(t, url, { a: making(upload('out.txt', { on_error: 'fail' })) });
    const { output } = await w.exits(1, 'run');
    assert.match(output, /Denied \(HTTP 403\): not \(hidden\)/);
    const files = readdirSync(w.dir, { recursive: true }).filter((file) => statSync(w.path(file)).isFile());
    assert.ok(![output, ...files.map(w.read)].join().includes(SECRET));
  });
});
