import assert from 'node:assert/strict';
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { requires } from '../support/services.ts';
import { repository, workspace } from '../support/workspace.ts';
import { editor } from './editor.ts';
import { filesIn, read } from './pages.ts';

const INSTALLED = 'node_modules/spflow/schema';
const setUps = {
  'the one file of `spflow schema`': async (place) => {
    place.write('spflow.schema.json', (await place.ok('schema')).stdout);
    return 'spflow.schema.json';
  },
  'the two files of an installed package': async (place) => {
    cpSync(join(repository, 'schema'), place.path(INSTALLED), { recursive: true });
    return `${INSTALLED}/recipe.schema.json`;
  },
};

const task = (lines) => `workflow:\n  tasks:\n    - name: fit\n      ${lines}`;
const COMPLETIONS = [
  ['‸', 'campaign workflow backends'],
  [task('‸'), 'script for_each depends_on products'],
  ['workflow:\n  tasks:\n    fit:\n      ‸', 'script for_each depends_on products'],
  [task('resources:\n        ‸'), 'cpus memory gpus'],
  [task('products:\n        store:\n          ‸'), 'path temporary final'],
  [task('probes:\n        readiness:\n          - ‸'), 'tcp_port log_watch'],
  [task('replicas:\n        policy: ‸'), 'parallel sequential', 'true'],
  [task('operator:\n        name: box\n        ‸'), 'ntasks binds'],
  ['campaign:\n  units:\n    - name: tile\n      ‸', 'file of listed_by'],
  ['backends:\n  cluster:\n    type: ‸', 'local slurm docker kubernetes'],
  ['backends:\n  cluster:\n    type: slurm\n    ‸', 'partition max_jobs', 'namespace'],
  ['backends:\n  - name: cluster\n    type: kubernetes\n    ‸', 'namespace volumes', 'partition'],
  ['operators:\n  world:\n    type: k8s_mpi\n    mpi:\n      ‸', 'route ssh_port'],
];
// Draft 7 lets a tool ignore a description beside a $ref, and most keys here have both.
const HOVERS = [
  ['cam‸paign: {}', /Makes the workflow a campaign, which keeps a journal/],
  [task('time‸out: 2h'), /time limit of one attempt.*Default: none/],
  ['workflow:\n  tasks:\n    fit: { products: { store: { tem‸porary: true } } }', /Delete it once/],
  [task('probes: { readiness: { inter‸val: 1s } }'), /wait between checks. Default: `5s`/],
  ['backends:\n  cluster: { type: slurm, cp‸us: 64 }', /CPUs to take on each node/],
  ['backends:\n  cluster: { max_‸jobs: 64 }', /most jobs running or pending/],
  ['backends:\n  - { name: east, type: kubernetes, name‸space: ml }', /Where the pods are made/],
  ['operators:\n  world: { type: k8s_mpi, mpi: { ssh_‸port: 22 } }', /port of the workers' sshd/],
];
const MISTAKES = [
  [task('scrip: [x]'), /scrip is not allowed/],
  [task('depends_on: other'), /Incorrect type/],
  ['backends:\n  cluster: { type: slurm, namespace: ml }', /namespace is not allowed/],
  ['backends:\n  cluster: { type: slrum }', /"slurm"/],
  ['backends:\n  cluster: { type: slurm, mode: job }', /"jobs"/],
  ['operators:\n  pod: { type: k8s, imag: box }', /imag is not allowed/],
];

for (const [name, setUp] of Object.entries(setUps)) {
  async function open(t) {
    const place = workspace(t);
    return editor(place.path('recipe.yaml'), await setUp(place));
  }

  test(`an editor completes keys and values from ${name}`, async (t) => {
    const { complete } = await open(t);
    for (const [text, wanted, unwanted] of COMPLETIONS) {
      const offered = await complete(text);
      for (const word of wanted.split(' ')) assert.ok(offered.includes(word), `${word} in ${text}: ${offered}`);
      assert.ok(!offered.includes(unwanted), `${unwanted} in ${text}`);
    }
  });

  test(`an editor explains a key from ${name}`, async (t) => {
    const { hover } = await open(t);
    for (const [text, explanation] of HOVERS) assert.match(await hover(text), explanation);
  });

  test(`an editor marks mistakes, and nothing in a bundled recipe or fragment, from ${name}`, async (t) => {
    const { problems } = await open(t);
    for (const [text, message] of MISTAKES) assert.match((await problems(text)).join('\n'), message);
    for (const file of [...filesIn('recipes', '.yaml'), ...filesIn('fragments', '.yaml')])
      assert.deepEqual(await problems(read(file)), [], file);
    assert.deepEqual(await problems(task('script:\n        - echo "rate: 5"\n      timeout: null')), []);
  });
}

test("an editor marks nothing in sflow's own recipes that spflow takes", requires('corpus'), async (t) => {
  const corpus = process.env.SPFLOW_SFLOW_CORPUS;
  const { problems } = editor(workspace(t).path('recipe.yaml'), join(repository, 'schema/recipe.schema.json'));
  const files = readdirSync(corpus, { recursive: true }).filter((name) => name.endsWith('.yaml'));
  assert.ok(files.length > 20);
  for (const file of files) assert.deepEqual(await problems(readFileSync(join(corpus, file), 'utf8')), [], file);
});
