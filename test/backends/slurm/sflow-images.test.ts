import assert from 'node:assert/strict';
import { chmodSync } from 'node:fs';
import { test } from 'node:test';
import { requires } from '../../support/services.ts';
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
  case $1 in --container-image | --container-mounts) shift ;; --container-* | --no-container-*) ;; *) kept+=("$1") ;; esac
  shift
done
PATH=\${PATH#*:} exec srun "\${kept[@]}"`;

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
