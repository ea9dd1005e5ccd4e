import assert from 'node:assert/strict';
import { chmodSync } from 'node:fs';
import { test } from 'node:test';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';
import { onLab } from './sflow-support.ts';

// The lab has no Pyxis, so this srun notes each import and takes the container's flags away. The first import fails.
const SRUN = `#!/bin/bash
if [[ $* == *--container-image=*' true' ]]; then
  [[ $* =~ --nodelist=([^ ]+).*--container-image=([^ ]+) ]]
  echo "\${BASH_REMATCH[1]} \${BASH_REMATCH[2]}" >> imports
  mkdir failed 2>/dev/null && { echo 'error: 401 Unauthorized' >&2; exit 1; }
fi
kept=()
while (($#)); do
  case $1 in --container-image | --container-mounts | --container-env) shift ;; --container-* | --no-container-*) ;; *) kept+=("$1") ;; esac
  shift
done
exec "$(PATH=\${PATH#*:}; type -P srun)" "\${kept[@]}"`;

function withPrograms(w, programs) {
  for (const [name, text] of Object.entries(programs)) {
    w.write(`bin/${name}`, text);
    chmodSync(w.path(`bin/${name}`), 0o755);
  }
  w.env.PATH = `${w.path('bin')}:${w.env.PATH}`;
  return w;
}

test('each image is imported once on each of its nodes, and again where that failed', requires('slurm'), async (t) => {
  const task = (container_image, indices) => ({
    operator: { container_image },
    resources: { nodes: { indices } },
    script: ['wc -l < imports'],
  });
  const tasks = { a: task('big:1', [0, 1]), b: task('big:1', [1]), c: task('small:1', [1]), d: task('/x.sqsh', [0]) };
  const w = withPrograms(onLab(t, tasks, { backend: { nodes: 2, prefetch_images: true } }), { srun: SRUN });
  assert.match((await w.ok('run')).output, /The pull failed on 1 node/);
  const imports = w.lines('imports');
  assert.deepEqual([imports.length, new Set(imports).size, w.said('d')], [4, 3, ['0: 4']]);
  w.assertReleased();
});

test('a step finds its planned GPUs by UUID, under whatever numbers it sees them', requires('slurm'), async (t) => {
  // SEEN stands for what a container passes through.
  const smi = '#!/bin/bash\nfor gpu in ${SEEN:-0 1 2 3}; do echo "GPU-$SLURMD_NODENAME-$gpu"; done';
  const task = (SEEN, depends_on = []) => ({
    depends_on,
    operator: { container_image: 'any:1' },
    env: { SEEN },
    resources: { gpus: { count: 4, indices: [2, 3] } },
    script: ['echo "$CUDA_VISIBLE_DEVICES"'],
  });
  const tasks = { all: task('0 1 2 3'), carved: task('3 2', ['all']), others: task('0 1', ['carved']) };
  const w = withPrograms(onLab(t, tasks, { backend: { nodes: 2 } }), { srun: SRUN, 'nvidia-smi': smi });
  assert.match((await w.exits(1, 'run')).output, /exit code 97/);
  assert.deepEqual(w.said('all').sort(), ['0: 2,3', '1: 2,3']);
  assert.deepEqual(w.said('carved').sort(), ['0: 1,0', '1: 1,0']);
  assert.match(w.said('others').join(), /the GPU GPU-n\d-2 was planned for this task/);
});

test('a campaign honours srun options that hold no expression', requires('slurm'), async (t) => {
  const tasks = { t: { operator: { ntasks: 2 }, script: ['echo $SLURM_PROCID >> "${{ workspace.dir }}/ranks"'] } };
  const w = onLab(t, tasks, { backend: { cpus: 2 }, campaign: {} });
  await w.ok('run');
  assert.deepEqual(w.lines('ranks').sort(), ['0', '1']);
});

test('Ctrl-C during a pull gives the allocation back', requires('slurm'), async (t) => {
  const tasks = { t: { operator: { container_image: 'slow:1' }, script: ['true'] } };
  const srun = '#!/bin/bash\ntouch pulling; exec sleep 600';
  const w = withPrograms(onLab(t, tasks, { backend: { prefetch_images: true } }), { srun });
  const run = w.start('run');
  await until(() => w.exists('pulling'));
  run.child.kill('SIGINT');
  assert.equal((await run.result).code, 130, run.output());
  w.assertReleased();
});
