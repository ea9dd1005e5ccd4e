// A newcomer's likeliest mistakes. Each is refused with exit 2, in words that say what to do next.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { splitWords } from '../../src/recipe/extra-args.ts';
import { workspace } from '../support/workspace.ts';

const RECIPE = `campaign:
  units:
    - name: book
      file: books.txt
workflow:
  name: words
  tasks:
    - name: count
      for_each: book
      script:
        - echo 1 > n.txt
      products:
        n: { path: n.txt, final: true }
    - name: total
      depends_on: [count]
      script:
        - echo 2
`;

const edited = (was, now) => ({ name: JSON.stringify(now), files: { 'sflow.yaml': RECIPE.replace(was, now) } });
const inTask = (line) => ({ ...edited('for_each: book', `for_each: book\n      ${line}`), name: line });
const atTop = (line) => ({ ...edited('campaign:', `${line}\ncampaign:`), name: line });
const listing = (text) => ({ name: `a list of ${JSON.stringify(text)}`, files: { 'books.txt': text } });
const typed = (line) => ({ name: `spflow ${line}`, args: splitWords(line) });
const afterRun = (line) => ({ ...typed(line), name: `spflow ${line}, after a run`, hasRun: true });

const MISTAKES = [
  [typed('run -f words.yaml'), 'Name a recipe with -f FILE'],
  [edited('echo 1', 'echo {{ unit.id }}'), 'Add the "$"'],
  [typed('run -f sflow.yml'), 'Did you mean "sflow.yaml"?'],
  [typed('run -f .'), 'Name a recipe with -f FILE'],
  [typed('sflow.yaml'), '"spflow --help" shows'],
  [typed('run -n'), '"spflow run --help" shows'],
  [typed('run --cores 4'), 'that is -j'],
  [typed('run count'), 'use --until TASK'],
  [typed('run books.txt'), 'use --until TASK'],
  [inTask('output: n.txt'), 'are its "products"'],
  [edited('echo 1', 'echo ${{ wildcards.book }}'), 'is "unit"'],
  [edited('file: books.txt', 'file: books.txt\n      position: ["${{ unit.x }}", 0]'), 'has no "x"'],
  [
    { ...typed('run sflow.yaml site.yaml'), files: { 'site.yaml': 'workflow: { tasks: { split: { timeout: 1m } } }' } },
    'Choose from: count, total',
  ],
  [typed('grant add'), '"spflow grant add --help" shows'],
  [typed('run -f nibi.yaml'), 'If this is a fragment, name the recipe that it adds to'],
  [typed('run -f base.yaml'), 'Write it with one tile a line'],
  [typed('run --set N=1'), 'Declare it under "variables"'],
  [typed('run -f examples/hello.yaml --set N=1'), 'Choose from: WHO'],
  [typed('run --set N'), '--set takes NAME=VALUE'],
  [typed('run --only cuont'), 'Did you mean "count"?'],
  [typed('run --only book=z'), 'Choose from: a, b'],
  [typed('run --forecast'), 'Give both'],
  [typed('run --name x'), 'Give both, or neither'],
  [typed('run --target cluster'), 'Write one as docs/remote.md shows'],
  [typed('run examples/hello.yaml --resume'), 'Leave out --resume'],
  [typed('status'), 'Start with "spflow run"'],
  [typed('status -f examples/hello.yaml'), 'Run it first'],
  [typed('status --state-dir nowhere'), 'Check --state-dir'],
  [typed('watch'), 'use "spflow status --watch"'],
  [typed('sample helo'), 'Did you mean "hello"?'],
  [afterRun('why a'), 'Choose from: count, total'],
  [afterRun('why tile=a'), 'Choose from: book'],
  [afterRun('logs count[z]'), 'Choose from: a, b'],
  [afterRun("status --query 'a b'"), 'It takes JSONata over what --json prints'],
  [edited('    - name: count', '\t- name: count'), 'Indent with spaces'],
  [edited('      for_each', '     for_each'), 'Indent this line as far as'],
  [edited('for_each', 'foreach'), 'Did you mean "for_each"?'],
  [edited('for_each: book', 'for_each: tile'), 'Choose from: book'],
  [edited(/^campaign:.*?workflow:/s, 'workflow:'), '"campaign: {}", is enough'],
  [edited('[count]', 'count'), 'Begin each item with "- "'],
  [edited('[count]', '[cuont]'), 'Did you mean "count"?'],
  [edited('echo 2', 'echo ${{ unit.id }}'), 'Add "for_each: KIND"'],
  [edited('echo 1', 'echo ${{ variables.X }}'), 'Declare it first'],
  [edited('echo 1', 'echo ${{ unit.name }}'), 'add "| quote"'],
  [edited('path: n.txt', 'path: ${{ unit.id }}.txt'), 'needs quotes'],
  [edited('path: n.txt', 'path: ../n.txt'), 'Give it a path of its own'],
  [edited('final: true', 'final: true, temporary: true'), 'Set "temporary: false"'],
  [edited('n: { path: n.txt, final: true }', '- n.txt'), 'Write "- name: NAME"'],
  [edited('books.txt', 'titles.txt'), 'Write it with one book a line'],
  [listing(''), 'It needs one book a line'],
  [listing('my book'), 'A list has one book a line'],
  [listing('data/a.txt\ndata_a.txt'), 'so rename one'],
  [inTask('cpus: 2'), 'It belongs under "resources"'],
  [inTask('resources: { mem: 1G }'), 'The keys are: cpus, memory'],
  [inTask('resources: { memory: 16 gigs }'), 'such as 16G'],
  [inTask('resources: { gpus: 1 }'), 'Write { count: 1 }'],
  [inTask('retries: 2'), 'Write { count: 2 }'],
  [inTask('timeout: soon'), 'such as 90s'],
  [inTask('outputs: [n.txt]'), 'Its keys are: pattern'],
  [inTask('depends_on: [total]'), 'Remove one of these links'],
  [inTask('inputs: [fit.ini]'), 'Put what is missing in place'],
  [inTask('operator: apptainer'), 'Declare it under "operators"'],
  [inTask('backend: slurm'), 'Choose from: local'],
  [atTop('backends: { type: slurm }'), 'as in NAME: { type: ... }'],
  [atTop('artifacts: { DATA: "fs://data" }'), 'Put what is missing in place'],
];

describe('the next step is named', { concurrency: 2 }, () => {
  for (const [{ name, files, args = ['run'], hasRun }, advice] of MISTAKES) {
    test(name, async (t) => {
      const place = workspace(t, { 'sflow.yaml': RECIPE, 'books.txt': 'a\nb\n', ...files });
      if (hasRun) await place.ok('run');
      const { stderr } = await place.exits(2, ...args);
      assert.ok(stderr.includes(advice), stderr);
    });
  }
});
