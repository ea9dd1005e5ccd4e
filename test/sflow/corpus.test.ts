import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { requires } from '../support/services.ts';
import { bundle, workspace } from '../support/workspace.ts';
import { freePort, withRunFolder } from './support.ts';

const corpus = process.env.SPFLOW_SFLOW_CORPUS;
const guide = (name) => join(corpus, `tests/integration/guide/sflow_${name}.yaml`);

function inCorpus(args) {
  return new Promise((resolve) => {
    execFile(process.execPath, [bundle, ...args], { cwd: corpus }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

test("every case has sflow's verdict and plan", { ...requires('corpus'), concurrency: 2 }, async (t) => {
  const { cases } = JSON.parse(readFileSync(join(corpus, 'expected.json'), 'utf8'));
  assert.ok(cases.length > 0);
  const check = async (expected) => {
    const { code, stdout, stderr } = await inCorpus([...expected.args, '--json']);
    // The one verdict that is the older sflow's. From 0.3 on, a dry-run only warns of a missing fs:// path.
    if (expected.id === 'variant/fs-path-absent') {
      assert.equal(code, 0, stderr);
      return assert.match(stderr, /^warning: .*artifact LOCAL_MODEL_PATH does not exist/m);
    }
    assert.equal(code, expected.accepted ? 0 : 2, `${expected.error ?? ''}\n${stderr}`);
    if (!expected.accepted) return assert.doesNotMatch(stderr, /^\s+at .*:\d+:\d+\)?$/m);
    const plan = JSON.parse(stdout);
    assert.equal(plan.workflow, expected.workflow);
    assert.deepEqual(plan.tasks, expected.tasks);
    for (const [name, { nodes, gpus_per_node }] of Object.entries(expected.backends)) {
      assert.deepEqual([plan.backends[name].nodes, plan.backends[name].gpus_per_node], [nodes, gpus_per_node]);
    }
  };
  await Promise.all(cases.map((expected) => t.test(expected.id, () => check(expected))));
});

async function ran(t, file, ...args) {
  const w = withRunFolder(workspace(t));
  await w.ok('run', '-f', file, ...args);
  return w;
}

test('the greetings run', requires('corpus'), async (t) => {
  const hello = await ran(t, join(corpus, 'examples/local_hello_world.yaml'), '--set', 'WHO=you');
  assert.deepEqual(hello.said('hello'), ['Hello you']);
  for (const name of ['minimal', 'explicit_local_backend'])
    assert.deepEqual((await ran(t, guide(name))).said('hello'), ['hello']);
});

test('the graph runs', requires('corpus'), async (t) => {
  const w = await ran(t, join(corpus, 'examples/local_dag.yaml'));
  assert.equal(w.read(w.inRun('model.onnx')), 'exported tiny-transformer\n');
});

test('the inline artifact runs', requires('corpus'), async (t) => {
  const w = await ran(t, guide('artifacts'));
  const path = w.path(w.inRun('artifacts/inline.txt'));
  assert.deepEqual(w.lines(w.inRun('check/result.txt')), [
    `inline_ctx=${path}`,
    `inline_env=${path}`,
    'hello from inline artifact',
    `var_inline_path=${path}`,
  ]);
});

test('the outputs run', requires('corpus'), async (t) => {
  const w = await ran(t, guide('local_outputs_mvp'));
  assert.deepEqual(w.data('t1/outputs.json').outputs, { ttft: [42.4, 42.3, 42.1] });
});

test('the replicas run', requires('corpus'), async (t) => {
  const w = await ran(t, guide('with_variables_and_replicas'));
  assert.deepEqual(w.said('t1_2'), ['hello from replica 2', 'I have 2 GPUs']);
});

test('the echo server and its client run', requires('corpus', 'python'), async (t) => {
  // Its fixed port may be taken on this machine.
  const text = readFileSync(guide('http_echo'), 'utf8').replaceAll('8000', await freePort());
  const w = withRunFolder(workspace(t, { 'sflow.yaml': text }));
  await w.ok('run');
  assert.deepEqual(w.said('echo_client'), ['client: status=200', 'client: body=hello']);
});
