import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { items } from '../../support/campaign.ts';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';

const VALUE = 'Zq81-hush-77xK';

test('a secret reaches a shepherd’s jobs without being in any script', requires('slurm'), async (t) => {
  const name = `secrets-${randomUUID()}`;
  t.after(() => spawnSync('scancel', [`--name=${name}`]));
  const backends = [{ name: 'cluster', type: 'slurm', mode: 'jobs', job_name: name, time: '10', memory: '1G' }];
  const script = [
    'scontrol write batch_script $SLURM_JOB_ID job.sh',
    'echo "$PHRASE" ${{ PHRASE }} ${{ PHRASE | upper }} | rev > out',
  ];
  const work = { script, resources: { memory: '100M' }, products: { out: 'out' } };
  const top = { backends, variables: { PHRASE: { value: '', secret: true } } };
  const place = items(t, { work }, { top, files: { 'items.txt': 'a\n' } });
  await place.ok('batch', '--submit', '-J', name, '-e', '--mem=500M', '--set', `PHRASE=${VALUE}`);
  await until(() => place.lines('products/.spflow/journal.jsonl').some((line) => line.includes('"t":"finish"')));
  assert.equal([...place.read('run/a/out').trim()].reverse().join(''), `${VALUE} ${VALUE} ${VALUE.toUpperCase()}`);
  assert.match(place.read('run/a/job.sh'), /SPFLOW_SECRET_PHRASE/);
  assert.equal(spawnSync('grep', ['-ri', VALUE, place.dir], { encoding: 'utf8' }).stdout, '');
});
