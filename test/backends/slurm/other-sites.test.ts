import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { requires } from '../../support/services.ts';
import { repository, workspace } from '../../support/workspace.ts';
import { campaign, GB, request, setEnvironment, sideBySide } from '../support.ts';

const slurm = requires('slurm');
const THREADED = 'Sockets=1 CoresPerSocket=4 ThreadsPerCore=2';

/** A lab of this test's own, configured as another site would be. Its jobs belong in subtests, which end first. */
function site(t, node, conf = '') {
  const dir = fs.mkdtempSync('/tmp/spflow-site-');
  const env = { ...process.env, LAB_PORT: '', LAB_NODE: node, LAB_CONF: conf };
  const lab = (verb) => execFileSync(join(repository, 'test/lab/slurm-lab'), [verb, dir], { env, stdio: 'pipe' });
  t.after(() => {
    lab('down');
    fs.rmSync(dir, { recursive: true });
  });
  lab('up');
  setEnvironment(t, { SLURM_CONF: join(dir, 'slurm.conf') });
}

test('a site with hyperthreads', slurm, async (t) => {
  site(t, `CPUs=8 ${THREADED} RealMemory=16384`);

  await t.test('runs as many one-CPU steps as it granted CPUs', async (t) => {
    const allocation = await request(t, {}, campaign({ cpus: 5 })).acquire();
    assert.equal(allocation.hosts[0].cpus, 6);
    assert.equal((await sideBySide(allocation, [{}, {}, {}, {}, { cpus: 2 }], workspace(t).dir)).length, 5);
  });

  await t.test('counts cores when the job wants one thread of each', async (t) => {
    const allocation = await request(t, { cpus: 2, extraArgs: ['--hint=nomultithread'] }).acquire();
    assert.equal(allocation.hosts[0].cpus, 2);
    assert.equal((await sideBySide(allocation, [{}, {}], workspace(t).dir)).length, 2);
  });

  await t.test('grants a whole node with all its memory', async (t) => {
    const { hosts } = await request(t, { extraArgs: ['--exclusive'] }, campaign({ memory: GB })).acquire();
    assert.deepEqual([hosts[0].cpus, hosts[0].memory], [8, 16 * GB]);
  });
});

test('a site that counts cores as CPUs, and no memory', slurm, async (t) => {
  site(t, `CPUs=4 ${THREADED}`, 'SelectTypeParameters=CR_Core\nDefMemPerCPU=0');

  await t.test('is asked again without --mem', async (t) => {
    const job = request(t, {}, campaign({ cpus: 3, memory: GB }));
    const allocation = await job.acquire();
    assert.match(job.notices.join(), /does not count memory/);
    assert.deepEqual([allocation.hosts[0].cpus, allocation.hosts[0].memory], [3, Number.POSITIVE_INFINITY]);
    assert.equal((await sideBySide(allocation, Array(3).fill({ memory: GB }), workspace(t).dir)).length, 3);
  });
});
