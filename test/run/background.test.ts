// An attempt ends when all its processes have.
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { describe, test } from 'node:test';
import { items } from '../support/campaign.ts';
import { processes } from '../support/elsewhere.ts';
import { requires } from '../support/services.ts';
import { until } from '../support/workspace.ts';

const once = (t, task, options) => items(t, { work: { for_each: null, products: { out: 'out' }, ...task } }, options);

/** A process that shares nothing with its script: no parent, session, variable or descriptor. */
function daemon() {
  const seconds = `600.${randomInt(1e9)}`;
  return {
    line: `(setsid env -i sleep ${seconds} <&- >&- 2>&- &)`,
    alive: () => processes().filter(({ line }) => line === `sleep\0${seconds}\0`),
  };
}

describe('processes that outlast their script', { concurrency: true }, () => {
  test('writers are waited for, wherever they have moved', async (t) => {
    const late = "sh -c 'sleep 0.5; echo whole > $0'";
    const scripts = {
      substituted: 'echo whole > >(sleep 0.5; cat > substituted)',
      nohup: `nohup ${late} nohup > /dev/null 2>&1 &`,
      daemon: `(setsid env -i ${late} daemon <&- >&- 2>&- &)`,
      later: `sleep 1; (setsid env -i ${late} later <&- >&- 2>&- &)`,
      relay: 'hop() { if (($1)); then hop $(($1 - 1)) & else echo whole > relay; fi; }; set -m; hop 200 &',
    };
    const tasks = Object.entries(scripts).map(([name, script]) => [name, { script, products: { out: name } }]);
    const place = items(t, Object.fromEntries(tasks), { files: { 'items.txt': 'a\n' } });
    await place.ran();
    for (const name of Object.keys(scripts)) assert.equal(place.read(`run/a/${name}`), 'whole\n', name);
  });

  test('one that has to be killed fails the attempt, which names it and the way on', async (t) => {
    const { line, alive } = daemon();
    const place = once(t, { script: [line, 'touch out'] });
    await place.ranExiting(1);
    assert.match(place.output, /sleep \(pid \d+\) was still running 30 s after .* add "background: kill"/);
    assert.deepEqual(alive(), []);
  });

  test('"background: kill" ends the idle, but not before a product is written', async (t) => {
    const { line, alive } = daemon();
    const script = [line, 'mkdir out', '(sleep 4; echo whole) > out/part &'];
    const place = once(t, { background: 'kill', script });
    await place.ran();
    assert.deepEqual([place.read('out/part'), alive()], ['whole\n', []]);
  });

  test('the timeout ends a writer, and names it', async (t) => {
    const place = once(t, { timeout: '10s', script: 'sleep 600 > out &' });
    await place.ranExiting(1);
    assert.match(place.output, /timed out after 10 ?s, waiting for sleep \(pid \d+\)/);
  });

  test("a retry starts only once the last attempt is dead, and a neighbour's processes are spared", async (t) => {
    const stubborn = `(setsid env -i sh -c 'trap "" TERM; echo $$ > pid; while :; do sleep 0.1; done' <&- >&- 2>&- &)`;
    const place = items(t, {
      fails: {
        for_each: null,
        retries: { count: 1 },
        script: [
          `if [[ ! -e pid ]]; then ${stubborn}; until [[ -s pid ]]; do sleep 0.02; done; exit 1; fi`,
          'grep -s "^State:.[^Z]" "/proc/$(< pid)/status" > alive || :',
        ],
      },
      neighbour: {
        for_each: null,
        script: "(setsid sh -c 'until [ -e alive ]; do sleep 0.1; done; echo whole' > out &)",
        products: { out: 'out' },
      },
    });
    await place.ran('-j', '2');
    assert.deepEqual([place.read('alive'), place.read('out')], ['', 'whole\n']);
  });

  test('a killed runner leaves no daemon beside the retry', async (t) => {
    const { line, alive } = daemon();
    const script = `if [[ ! -e runner ]]; then ${line}; echo $PPID > runner; sleep 600; fi; touch out`;
    const place = once(t, { script });
    const run = place.start('run');
    await until(() => place.lines('runner').length > 0 && alive().length > 0);
    process.kill(Number(place.read('runner')), 'SIGKILL');
    assert.equal((await run.result).code, 0, run.output());
    assert.deepEqual(alive(), []);
  });

  test('in Apptainer, with pids of its own, after a script of megabytes', requires('apptainer'), async (t) => {
    const operators = { box: { type: 'apptainer', image: process.env.APPTAINER_LAB_SIF, extra_args: ['--pid'] } };
    const script = [`: ${'x'.repeat(3e6)}`, "(setsid sh -c 'sleep 1; echo whole' > out &)"];
    const place = once(t, { operator: 'box', script }, { top: { operators } });
    await place.ran();
    assert.equal(place.read('out'), 'whole\n');
  });
});
