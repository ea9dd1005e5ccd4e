// The login node and each compute node remember what they saw of the shared folder.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { requires } from '../../support/services.ts';
import { inBothModes, ownLab, together } from './support.ts';

const ONE = { files: { 'items.txt': 'a\n' } };
const retries = { count: 1, interval: 0 };
const on = (index) => ({ nodes: { indices: [index] } });
const wide = { nodes: { count: 2 } };

test('no decision rests on a cached answer', { ...requires('slurm'), concurrency: 6 }, async (t) => {
  // Long enough that nothing here passes by waiting it out.
  const lab = await ownLab(t, '', { LAB_CACHE: '600' });
  await together(t, {
    ...inBothModes('a retry starts clean, and what has been read is reclaimed', async (t, mode) => {
      const make = {
        script: ['mkdir -p deep/er', 'echo row >> deep/er/rows', '[[ ${{ task.attempt }} = 2 ]]'],
        retries,
        products: { rows: { path: 'deep/er/rows', temporary: true } },
      };
      const copy = {
        depends_on: ['make'],
        script: 'cp deep/er/rows out',
        products: { out: { path: 'out', final: true } },
      };
      const place = await lab.items(t, { mode }, { make, copy }, ONE);
      await place.completes();
      assert.deepEqual([place.filesIn('run'), place.read('run/a/out')], [['a/out'], 'row\n']);
    }),

    ...inBothModes('a half-made final product is taken away, and the old one put back', async (t, mode) => {
      const task = (script) => ({ make: { script, products: { out: { path: 'out', final: true } } } });
      const place = await lab.items(t, { mode }, task('echo half > out; false'), ONE);
      await place.finishes(place.start('run'), 1);
      assert.deepEqual(place.filesIn('run'), ['a/out.spflow-failed']);
      place.define(task('echo whole > out'));
      await place.completes();
      place.define(task('echo half > out; false'));
      await place.finishes(place.start('run'), 1);
      assert.deepEqual([place.read('run/a/out'), place.read('run/a/out.spflow-failed')], ['whole\n', 'half\n']);
    }),

    async 'what another host does to a product or an input is seen at once'(t) {
      const make = { inputs: ['in'], script: 'cp $HERE/in out', products: { out: { path: 'out', final: true } } };
      const place = await lab.items(t, {}, { make }, { files: { ...ONE.files, in: 'one\n' } });
      await place.completes();
      place.write('in', 'one and two\n');
      await place.completes();
      assert.equal(place.read('run/a/out'), 'one and two\n');
      place.remove('run/a/out');
      await place.completes();
      fs.appendFileSync(place.path('run/a/out'), 'by hand\n');
      await place.exits(4, 'run');
      assert.deepEqual(place.lines('run/a/out'), ['one and two', 'by hand']);
    },

    async 'a node sees a product that it had looked for in vain'(t) {
      const look = { resources: on(0), script: '[[ ! -e made ]]' };
      const make = {
        depends_on: ['look'],
        resources: on(1),
        script: 'echo one > made/file',
        products: { made: 'made/file' },
      };
      const read = { depends_on: ['make'], resources: on(0), script: 'cat made/file' };
      const place = await lab.items(t, { nodes: 2 }, { look, make, read }, ONE);
      await place.completes();
      assert.notEqual(place.starts('read')[0].host, place.starts('make')[0].host);
    },

    async 'so do the ranks of a step, and its own products are found wherever they were written'(t) {
      const look = { resources: wide, script: '[[ ! -e made ]]' };
      const make = { depends_on: ['look'], resources: on(1), script: 'echo one > made', products: { made: 'made' } };
      const read = {
        depends_on: ['make'],
        resources: wide,
        script: ['cat made', '((SLURM_PROCID)) || { mkdir parts; cp made parts/1; cp made out; }'],
        products: { out: 'out', parts: 'parts' },
        probes: { completeness: { floors: { parts: { glob: 'parts/*', min: 1 } } } },
      };
      const place = await lab.items(t, { nodes: 2 }, { look, make, read }, ONE);
      await place.completes();
    },

    ...Object.fromEntries(
      Object.entries({ allocation: {}, jobs: { mode: 'jobs' }, 'own step': {} }).map(([way, settings]) => [
        `products are synced on their node, and a failure of that counts (${way})`,
        async (t) => {
          const operator = way === 'own step' ? { name: 'step' } : undefined;
          const make = { operator, retries, script: 'mkdir out; echo $HOSTNAME > out/host', products: { out: 'out' } };
          const top = { operators: { step: { type: 'srun', ntasks: 1 } } };
          const place = await lab.items(t, settings, { make }, { ...ONE, top });
          const failure = `echo "sync: error syncing '$2': Input/output error" >&2; exit 1`;
          place.wrap('sync', `echo "$HOSTNAME $2" >> $here/synced; if once; then ${failure}; fi`);
          await place.completes();
          assert.match(place.ends()[0].failure.message, /did not reach the file server: .*Input\/output error/);
          assert.equal(place.lines('synced')[1], `${place.lines('run/a/out/host')} ${place.path('run/a/out/host')}`);
        },
      ]),
    ),
  });
});
