import assert from 'node:assert/strict';
import { test } from 'node:test';
import { workspace } from '../support/workspace.ts';
import { fakeProgram } from './support.ts';

const RECIPE = {
  variables: { NOTE: '<script>"a" & \\N\n`b`</script>', HF_TOKEN: 'hf_abc', HEADER: 'X ${{ HF_TOKEN }}' },
  workflow: {
    name: 'bench',
    tasks: {
      end: { script: ['x'], probes: { readiness: { tcp_port: { port: 80 } } } },
      client: { script: ['x'], depends_on: ['end'], replicas: { count: 10_000 } },
      start: { script: ['x'], depends_on: ['client'] },
    },
  },
};
const drawn = async (t, ...flags) =>
  (await workspace(t, { 'sflow.yaml': RECIPE }).ok('visualize', '-o', '-', ...flags)).stdout;

test('replicas share a box, and each arrow says what is waited for', async (t) => {
  const mermaid = await drawn(t, '--format', 'mermaid');
  assert.match(mermaid, /t1\["client<br\/>10,000 parallel replicas<br\/>client_0, /);
  assert.deepEqual(mermaid.match(/\S+ -->.*/g), [
    't0 -->|Ready| t1',
    't1 -->|Completed| t2',
    'start --> t0',
    't2 --> stop',
  ]);
});

test('text stays text in every format, and a secret is not drawn', async (t) => {
  const expected = {
    svg: 'NOTE = &#60;script&#62;"a" &#38; \\N `b`&#60;/script&#62;</text>',
    mermaid: 'NOTE = #60;script#62;#34;a#34; #38; #92;N #96;b#96;#60;/script#62;<br/>',
    dot: 'NOTE = <script>\\"a\\" &amp; \\\\N `b`</script>\\n',
  };
  for (const [format, text] of Object.entries(expected)) {
    const picture = await drawn(t, '--format', format, '--show-variables');
    assert.ok(
      picture.includes(text) && picture.includes('HF_TOKEN = (hidden)') && !picture.includes('hf_abc'),
      picture,
    );
  }
});

test('the default is an SVG in a new folder, and the ending of -o picks another format', async (t) => {
  const w = workspace(t, { 'sflow.yaml': RECIPE });
  const path = (await w.ok('visualize')).stdout.trim().slice(w.dir.length);
  assert.match(path, /^\/sflow_output\/bench-[\w-]+\/bench\.svg$/);
  assert.match(w.read(path), /^<svg .*>client<\/text>.*<\/svg>\n$/s);
  await w.ok('visualize', '-o', 'new/graph.dot');
  assert.match(w.read('new/graph.dot'), /^digraph "bench"/);
});

test('a campaign is drawn by task, with its kinds and without reading its lists', async (t) => {
  const { stdout } = await workspace(t).ok('visualize', 'base.yaml', '--format', 'mermaid', '-o', '-');
  assert.match(stdout, /"exp_psf<br\/>for each exposure"/);
  const [, lister] = /(\w+)\["tile_find_exposures<br\/>for each tile"/.exec(stdout);
  assert.ok(stdout.includes(`${lister} -.->|lists|`));
});

test('a PNG is left to Graphviz, and its absence is explained', async (t) => {
  const w = workspace(t, { 'sflow.yaml': RECIPE }, { env: { PATH: '/nowhere' } });
  assert.match((await w.exits(2, 'visualize', '-o', 'a.png')).stderr, /needs Graphviz.*--format svg/);
  assert.equal(w.exists('a.png'), false);
  fakeProgram(w, 'dot', 'read -r first; echo "$1 $first"; while read -r _; do :; done');
  await w.ok('visualize', '-o', 'a.png');
  assert.equal(w.read('a.png'), '-Tpng digraph "bench" {\n');
});

test('a graph that would take minutes to lay out is refused', async (t) => {
  const tasks = Array.from({ length: 400 }, (_, index) => {
    return { name: `t${index}`, script: ['x'], depends_on: index > 1 ? ['t0', `t${index - 1}`] : [] };
  });
  const w = workspace(t, { 'sflow.yaml': { workflow: { name: 'long', tasks } } });
  assert.match((await w.exits(2, 'visualize')).stderr, /over the limit for SVG.*--format dot/);
  await w.ok('visualize', '--format', 'dot');
});
