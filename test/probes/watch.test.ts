import assert from 'node:assert/strict';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { cleanLine } from '../../src/common/wording.ts';
import { LineSplitter, MAX_LINE_LENGTH } from '../../src/probes/log-lines.ts';
import { watchProbes } from '../../src/probes/watch.ts';
import { until } from '../support/workspace.ts';
import { logged, logOf } from './support.ts';

const NEVER = 3600;
const timings = { delay: 0, timeout: 0, eachCheckTimeout: 30, interval: 0, successThreshold: 1, failureThreshold: 3 };
const probe = (check, overrides) => ({ check, ...timings, ...overrides });
const logWatch = (pattern, overrides, more) => probe({ type: 'log_watch', pattern, matchCount: 1, ...more }, overrides);
const get = (url, overrides) => probe({ type: 'http_get', url, headers: {} }, overrides);
const node = (address) => ({ name: address, address });

function watch(t, { log, ...options }) {
  const traces = [];
  let settle = null;
  const verdict = new Promise((resolve) => {
    settle = resolve;
  });
  const handle = watchProbes({
    readiness: [],
    failure: [],
    hosts: [node('127.0.0.1')],
    logsOf: () => [log],
    onReady: () => settle('ready'),
    onFailure: settle,
    onTrace: (line) => traces.push(line),
    ...options,
  });
  t.after(handle.stop);
  return { ...handle, verdict, traces, saw: (pattern) => until(() => traces.some((line) => pattern.test(line))) };
}

async function serve(t, handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  const { port } = server.address();
  return { server, port, url: `http://127.0.0.1:${port}` };
}

test('a poke spares a log probe its interval, and only whole lines count', async (t) => {
  const log = logOf(t, 'up');
  appendFileSync(log.path, logged('up').trimEnd());
  const probes = watch(t, { log, readiness: [logWatch(/^up$/, { interval: NEVER }, { matchCount: 2 })] });
  await probes.saw(/1 of 2 matches/);
  appendFileSync(log.path, '\n');
  probes.poke();
  assert.equal(await probes.verdict, 'ready');
});

test('neither the prefix nor an earlier attempt matches', async (t) => {
  const log = { ...logOf(t, 'INFO', 'starting'), from: logged('INFO').length };
  assert.deepEqual(await watch(t, { log, readiness: [logWatch(/INFO/)] }).lastCheck(), { ready: false });
});

test("an anchored pattern sees past srun's rank label", async (t) => {
  assert.equal(await watch(t, { log: logOf(t, ' 0: up'), readiness: [logWatch(/^up/)] }).verdict, 'ready');
});

test('a literal is found once wherever a long line is cut', async (t) => {
  for (const before of [3, 6, 7, 12, 13]) {
    const pieces = [];
    const splitter = new LineSplitter((line) => pieces.push(cleanLine(line)));
    splitter.push(Buffer.from(`${'x'.repeat(MAX_LINE_LENGTH - before)}Server ready${'x'.repeat(50)}\n`));
    const readiness = [logWatch(/Server ready/, {}, { matchCount: 2 })];
    const probes = watch(t, { log: logOf(t, ...pieces), readiness });
    await probes.lastCheck();
    assert.match(probes.traces.at(-1), /1 of 2 matches/);
  }
});

test("a replicated logger's logs count together, and may appear later", async (t) => {
  const logs = [logOf(t, 'joined')];
  const probes = watch(t, {
    logsOf: (logger) => (logger === 'worker' ? logs : []),
    readiness: [logWatch(/joined/, {}, { logger: 'worker', matchCount: 2 })],
  });
  await probes.saw(/1 of 2/);
  logs.push(logOf(t, 'joined'));
  assert.equal(await probes.verdict, 'ready');
});

test('the last check ignores delays and thresholds, and reads an unfinished line', async (t) => {
  const log = logOf(t, 'up');
  appendFileSync(log.path, 'CUDA out of memory');
  const readiness = [logWatch(/up/, { delay: NEVER, successThreshold: 5 })];
  const last = await watch(t, { log, readiness, failure: [logWatch(/out of memory/, { delay: NEVER })] }).lastCheck();
  assert.equal(last.ready, true);
  assert.match(last.failure, /failure probe .* matched "CUDA out of memory"/);
});

test('every readiness probe must fire before the deadline', async (t) => {
  const readiness = [logWatch(/up/), logWatch(/warm/, { timeout: 0.2 })];
  assert.match(await watch(t, { log: logOf(t, 'up'), readiness }).verdict, /not ready after 0.2s: .*warm/);
});

test('thresholds count passes in a row', async (t) => {
  for (const role of ['readiness', 'failure']) {
    const statuses = [200, 200, 503, 204, 304, 200, 500];
    const { url } = await serve(t, (_, response) => response.writeHead(statuses.shift()).end());
    const verdict = await watch(t, { [role]: [get(url, { successThreshold: 3 })] }).verdict;
    assert.match(verdict, role === 'readiness' ? /^ready$/ : /^failure probe http_get .* status 200/);
    assert.deepEqual(statuses, [500]);
  }
});

test('a POST follows redirects, and its headers stay with the first server', async (t) => {
  const seen = [];
  const redirect = (status, location) => async (request, response) => {
    seen.push([request.method, request.headers['content-type'], request.headers.authorization, await text(request)]);
    response.writeHead(status, { location }).end();
  };
  const third = await serve(t, redirect(200, ''));
  const second = await serve(t, redirect(303, third.url));
  const first = await serve(t, redirect(307, second.url));
  const check = { type: 'http_post', url: `${first.url}?key=hidden`, headers: { Authorization: 'key' }, body: 'hé' };
  const probes = watch(t, { readiness: [probe(check)] });
  assert.equal(await probes.verdict, 'ready');
  assert.deepEqual(seen, [
    ['POST', 'text/plain; charset=utf-8', 'key', 'hé'],
    ['POST', 'text/plain; charset=utf-8', undefined, 'hé'],
    ['GET', undefined, undefined, ''],
  ]);
  assert.doesNotMatch(probes.traces.join(), /hidden/);
});

test('a silent server costs one check, and stop hangs up on it', async (t) => {
  const { url, server } = await serve(t, () => {});
  const impatient = watch(t, { readiness: [get(url, { eachCheckTimeout: 0.05, interval: NEVER })] });
  await impatient.saw(/no answer within 0.05s/);
  const patient = watch(t, { readiness: [get(`${url}/patient`, { eachCheckTimeout: NEVER })] });
  let request = null;
  while (request?.url !== '/patient') [request] = await once(server, 'request');
  patient.stop();
  await until(() => request.socket.destroyed);
  assert.deepEqual(patient.traces, []);
});

test('a malformed URL fails at once', async (t) => {
  assert.match(await watch(t, { readiness: [get('127.0.0.1/health')] }).verdict, /127.0.0.1\/health: Invalid URL/);
});

test('a port must be open on the first node, or on each', async (t) => {
  const { port } = await serve(t);
  const hosts = [node('127.0.0.1'), node('127.0.0.2')];
  const on = (onNode) => watch(t, { hosts, readiness: [probe({ type: 'tcp_port', port, onNode })] });
  assert.equal(await on('first').verdict, 'ready');
  const each = on('each');
  await each.saw(/ECONNREFUSED from 127.0.0.2/);
  const second = createServer().listen(port, '127.0.0.2');
  t.after(() => second.close());
  assert.equal(await each.verdict, 'ready');
});
