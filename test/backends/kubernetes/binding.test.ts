import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { onCluster, onLab } from './support.ts';

describe("sflow's settings for MPI and RDMA", onLab(), () => {
  test('cpu_bind gives each rank its share of the cores, unless the script binds them itself', async (t) => {
    // The lab's image has no MPI, and the machine has few cores.
    const standIns = `mkdir /tmp/bin; cd /tmp/bin; echo 'echo "$*"' > mpirun; echo 'echo $CORES' > nproc; chmod +x *; PATH=$PATH:/tmp/bin`;
    const script = [
      standIns,
      'PATH=/spflow/bin:/tmp/bin:$PATH',
      ...[64, 9, 3].map((cores) => `CORES=${cores} mpirun app`),
    ];
    const task = (cpu_bind) => ({
      operator: { mpi: { slots_per_worker: 4, cpu_bind } },
      script: [...script, 'CORES=64 mpirun --bind-to none app'],
    });
    const w = await onCluster(t, { core: task('core'), numa: task('numa') }, { operator: { type: 'k8s_mpi' } });
    await w.ok('run');
    const said = (name) => w.said(name).map((line) => line.replace(/-x \w+ /g, ''));
    assert.deepEqual(said('core'), [
      '--map-by ppr:4:node:PE=8 --bind-to core app',
      '--map-by ppr:4:node:PE=2 --bind-to core app',
      'app',
      '--bind-to none app',
    ]);
    assert.equal(said('numa')[0], '--map-by numa --bind-to numa app');
  });

  test("--kube-rdma replaces the recipe's mode", async (t) => {
    const w = await onCluster(t, { t: { script: ['echo "$NCCL_IB_DISABLE"'] } }, { backend: { rdma: 'auto' } });
    await w.ok('run', '--kube-rdma', 'disable');
    assert.deepEqual(w.said('t'), ['1']);
    assert.match((await w.exits(2, 'run', '--kube-rdma', 'fast')).stderr, /^--kube-rdma.*Expected auto/);
  });
});
