// What must hold wherever a script runs out of spflow's reach: in a container, or over ssh.
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { AWKWARD, plain, readyOn } from '../sflow/support.ts';
import { until, workspace } from './workspace.ts';

/** This machine's processes, those in the labs' containers among them. */
export function processes() {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      return /^\d+$/.test(pid) ? { pid: Number(pid), line: readFileSync(`/proc/${pid}/cmdline`, 'utf8') } : [];
    } catch {
      return [];
    }
  });
}

/** A script with three sleepers that can be told from all others: a child, a daemon, and one that ignores TERM if `stubborn`. */
export function sleepers({ stubborn = false } = {}) {
  const seconds = `600.${randomInt(1e9)}`;
  const alive = () => processes().filter(({ line }) => line === `sleep\0${seconds}\0`);
  const script = [
    "trap 'echo heard TERM; exit 0' TERM",
    `sleep ${seconds} &`,
    `(setsid sleep ${seconds} &)`,
    `(${stubborn ? "trap '' TERM; " : ''}exec sleep ${seconds}) &`,
    'echo asleep; wait',
  ];
  return { script, alive, started: () => until(() => alive().length >= 3) };
}

/** `top` and `workflow` add to each recipe. `remains()` lists what is left there, apart from processes. */
export function testRunningElsewhere(options, { top = {}, workflow = {}, remains = () => [] }) {
  const recipe = (t, tasks, more) => plain(t, tasks, { ...top, workflow, ...more });

  test('values and the script arrive as text, and are on no command line', options, async (t) => {
    const env = Object.fromEntries([...AWKWARD, 'secret-value'].map((value, index) => [`V${index}`, value]));
    const script = [
      `printf '%s\\0' ${Object.keys(env)
        .map((name) => `"\${${name}?}"`)
        .join(' ')} > "$SFLOW_TASK_OUTPUT_DIR/values"`,
      `: secret-script '${"é🔭'\\''".repeat(20_000)}'`,
      'echo "line $LINENO ${!SPFLOW_S*}" >/dev/stderr; read -r _ || echo no input',
      'until [ -e "$SFLOW_WORKSPACE_DIR/go" ]; do sleep 0.05; done; printf unfinished',
    ];
    const w = recipe(t, { a: { env, script } }, { options: { name: `it's a, "b": $(c)` } });
    const run = w.start('run');
    await until(() => w.said('a').includes('no input') || run.child.exitCode !== null);
    assert.deepEqual(
      processes().filter(({ line }) => /secret-(value|script)/.test(line)),
      [],
    );
    w.write('go', '');
    assert.equal((await run.result).code, 0, run.output());
    assert.deepEqual(w.read(w.inRun('a/values')).split('\0').slice(0, -1), Object.values(env));
    assert.deepEqual(w.said('a'), ['line 3', 'no input', 'unfinished']);
  });

  test("a script's exit code is its own, even one that the client also uses", options, async (t) => {
    const w = recipe(t, {
      a: { script: ['exit 125'] },
      b: { script: ['exit 255'] },
      c: { fail_fast: true, setup: ['N=3'], script: ['(exit $N)', 'true'] },
    });
    await w.exits(1, 'run', '--keep-going');
    const journal = w.read(w.inRun('.spflow/journal.jsonl'));
    for (const code of [125, 255, 3]) assert.match(journal, new RegExp(`"exitCode":${code}\\b`));
    assert.deepEqual(journal.match(/"cause":"\w+"/g), Array(3).fill('"cause":"exit"'));
  });

  test('a service hears TERM at the end, and nothing that a task started is left', options, async (t) => {
    const [service, strays] = [sleepers(), sleepers()];
    const w = recipe(t, {
      service: { script: service.script, probes: { readiness: readyOn('asleep') } },
      client: { depends_on: ['service'], script: strays.script.slice(1, -1) },
    });
    await w.ok('run');
    assert.deepEqual(w.said('service'), ['asleep', 'heard TERM']);
    assert.deepEqual([...service.alive(), ...strays.alive(), ...remains()], []);
  });

  test('Ctrl-C leaves nothing, not even a process that ignores TERM', options, async (t) => {
    const { script, alive, started } = sleepers({ stubborn: true });
    const w = recipe(t, { a: { script } });
    const run = w.start('run');
    await started();
    process.kill(-run.child.pid, 'SIGINT');
    assert.equal((await run.result).code, 130, run.output());
    await until(() => alive().length === 0);
    assert.deepEqual(remains(), []);
  });

  test('a task has as long to save as its grace says', options, async (t) => {
    const script = ["trap 'sleep 9; echo saved; exit' TERM", 'sleep 600 & echo asleep; wait'];
    const w = recipe(t, { a: { script, grace: '1m' } });
    const run = w.start('run');
    await until(() => w.said('a').includes('asleep') || run.child.exitCode !== null);
    process.kill(-run.child.pid, 'SIGINT');
    assert.equal((await run.result).code, 130, run.output());
    assert.deepEqual(w.said('a'), ['asleep', 'saved']);
  });

  test('cancel after SIGKILL leaves nothing', options, async (t) => {
    const { script, alive, started } = sleepers();
    const w = recipe(t, { a: { script } });
    const run = w.start('run');
    await started();
    run.child.kill('SIGKILL');
    await run.result;
    await w.ok('cancel');
    assert.deepEqual([...alive(), ...remains()], []);
  });

  test("a campaign's writer in a session of its own is waited for, after a script of megabytes", options, async (t) => {
    const script = [`: ${'x'.repeat(3e6)}`, "(setsid env -i sh -c 'sleep 3; echo whole' > out 2>&1 &)"];
    const tasks = { a: { script, products: { out: 'out' } } };
    const w = workspace(t, { 'sflow.yaml': { ...top, campaign: {}, workflow: { name: 'c', ...workflow, tasks } } });
    await w.ok('run');
    assert.deepEqual(w.lines('out'), ['whole']);
  });

  test('a campaign makes, reads and reclaims its products there', options, async (t) => {
    const tasks = {
      make: {
        for_each: 'tile',
        script: ['echo ${{ unit.id }} > raw'],
        products: { raw: { path: 'raw', temporary: true } },
      },
      fit: { for_each: 'tile', depends_on: ['make'], script: ['cat raw raw > fit'], products: { fit: 'fit' } },
      all: {
        depends_on: ['fit'],
        script: ['wc -l < "$SPFLOW_UPSTREAM_FILE" > all', 'cat tile/*/fit >> all'],
        products: { all: { path: 'all', final: true } },
      },
    };
    const campaign = { units: { tile: { values: ['a', 'b'] } } };
    const w = workspace(t, { 'sflow.yaml': { ...top, campaign, workflow: { name: 'c', ...workflow, tasks } } });
    await w.ok('run');
    assert.deepEqual(w.lines('all'), ['2', 'a', 'a', 'b', 'b']);
    assert.equal(w.exists('tile/a/raw'), false);
    assert.equal((await w.json('run', '--dry-run')).to_run, 0);
  });
}
