import assert from 'node:assert/strict';
import { test } from 'node:test';
import { items } from '../support/campaign.ts';
import { requires } from '../support/services.ts';
import { workspace } from '../support/workspace.ts';

const FAILING = `campaign: {}
variables: { MANY: "true\\ntrue\\ntrue" }
workflow:
  name: w
  setup: ['echo "$FINE_IN_SETUP"']
  tasks:
    - name: piped
      script:
        - "true"
        - |
          \${{ variables.MANY }}
          false | \\
            cat
    - name: called
      script:
        - f() { false; }
        - f now
    - name: trapped
      script: ["trap 'true' EXIT", "test 1 = 2"]
    - name: exits
      script:
        - "false || exit 3"
    - name: unset
      script:
        - echo "$MIN_Q"
    - name: early
      setup: [ls /no/such]
      script: ["true"]
    - name: lax
      fail_fast: false
      script:
        - "false"
        - (exit 4)
`;

test('a failure names its line in the recipe, and the command as it was written', async (t) => {
  const place = workspace(t, { 'sflow.yaml': FAILING });
  assert.match((await place.exits(1, 'run')).output, /^ +line +\S*sflow\.yaml:\d+: /m);
  const lines = {
    piped: '12: false | cat',
    called: '17: f now',
    trapped: '19: ',
    exits: '22: false || exit 3',
    unset: '25: echo "$MIN_Q"',
    early: '27: ls /no/such',
    lax: '33: (exit 4)',
  };
  for (const [task, line] of Object.entries(lines)) {
    const { output } = await place.spflow('why', task);
    assert.ok(output.includes(`sflow.yaml:${line}`), output);
    if (task === 'unset') assert.match(output, /\$MIN_Q is not set.* begin the script with "set \+u"/);
  }
});

test('a failing pipe names the command that failed first', async (t) => {
  const pipes = {
    'echo | (exit 3) | cat': 'exit code 3 from command 2 of 3 in the pipe',
    '(exit 2) | grep x': 'exit code 1, after exit code 2 from command 1 of 2 in the pipe',
    'yes | (exit 4)': 'exit code 4 from command 2 of 2 in the pipe',
    'yes | head -1': 'exit code 141 (SIGPIPE) from command 1 of 2 in the pipe',
    'false | cat || true; (exit 5)': 'exit code 5',
  };
  const tasks = Object.keys(pipes).map((script, at) => [`t${at}`, { for_each: '', script }]);
  const place = items(t, Object.fromEntries(tasks));
  await place.ranExiting(1, '-j', '1');
  const ends = place.records().filter(({ t }) => t === 'end');
  const messages = ends.toSorted((a, b) => a.task.localeCompare(b.task)).map(({ failure }) => failure.message);
  assert.deepEqual(messages, Object.values(pipes));
});

test('a long pipe is shown to its last stage', async (t) => {
  const script = [`echo ${'word '.repeat(100)}\\\n  | sort --no-such-option`];
  const place = workspace(t, { 'sflow.yaml': { campaign: {}, workflow: { name: 'w', tasks: { a: { script } } } } });
  assert.match((await place.exits(1, 'run')).output, /^ +line .*: echo word .* \| sort --no-such-option$/m);
});

test('"set +u" and a plain recipe allow unset variables', async (t) => {
  const workflow = (...first) => ({ name: 'w', tasks: { a: { script: [...first, 'echo "$NOT_SET"'] } } });
  await workspace(t, { 'sflow.yaml': { campaign: {}, workflow: workflow('set +u') } }).ok('run');
  await workspace(t, { 'sflow.yaml': { workflow: workflow() } }).ok('run');
});

test('a script of megabytes keeps its line numbers and its options', async (t) => {
  const script = [`: ${'é'.repeat(1.5e6)}`, 'echo "$LINENO" > line', 'test 1 = 2', 'touch after'];
  const place = items(t, { big: { for_each: null, script } });
  await place.ranExiting(1);
  assert.deepEqual([place.read('line'), place.exists('after')], ['3\n', false]);
  assert.match(place.output, /sflow\.yaml:\d+: test 1 = 2$/m);
});

test('a Python script of megabytes runs', requires('python'), async (t) => {
  const script = [`text = "${'x'.repeat(3e6)}"`, 'open("out", "w").write(str(len(text)))'];
  const workflow = { name: 'w', tasks: { a: { operator: 'py', script } } };
  const place = workspace(t, { 'sflow.yaml': { campaign: {}, operators: { py: { type: 'python' } }, workflow } });
  await place.ok('run');
  assert.equal(place.read('out'), '3000000');
});

test('more variables than Linux has room for are refused by name', async (t) => {
  const env = Object.fromEntries([...Array(70).keys()].map((at) => [`V${at}`, "${{ 'x' * 100000 }}"]));
  const place = items(t, { wide: { for_each: null, env } });
  await place.ranExiting(1);
  assert.match(place.output, /The variables and setup of wide take .* Linux has room for/);
});

test("another machine's full disk in a log stops nothing", async (t) => {
  const words = 'echo "scp: Disk quota exceeded; No space left on device"';
  const place = items(t, { copy: { script: `[[ \${{ unit.id }} = b ]] || { ${words}; exit 1; }` } });
  assert.deepEqual(await place.ranExiting(1, '-j', '1'), ['copy[a]', 'copy[b]']);
  assert.deepEqual(place.filesIn('run'), []);
});

test('a failure in a file that a function sources names the line of the call', async (t) => {
  const script = ['load() { source ./lib.sh; }', 'echo first', 'load now', 'echo never'];
  const place = workspace(t, {
    'sflow.yaml': { campaign: {}, workflow: { name: 'w', tasks: { a: { script } } } },
    'lib.sh': 'echo no such genome\nfalse\necho never\n',
  });
  const { output } = await place.exits(1, 'run');
  assert.match(output, /sflow\.yaml:\d+: load now$/m);
  assert.match(output, /exit code 1: no such genome$/m);
  assert.doesNotMatch(output, /pop_var_context/);
});

test('a list of files that reaches a script without "args" is warned of', async (t) => {
  const tasks = {
    make: { for_each: 'item', script: 'touch out', products: { out: 'out' } },
    own: { for_each: 'item', depends_on: ['make'], script: 'cat ${{ products.make.out }}' },
    all: {
      depends_on: ['make'],
      inputs: { refs: ['ref'] },
      script: ['ls ${{ products.make.out }} ${{ inputs.refs }}', 'ls ${{ products.make.out | args }}'],
    },
  };
  const campaign = { units: { item: { values: ['a', 'b'] } } };
  const place = workspace(t, { 'sflow.yaml': { campaign, workflow: { name: 'w', tasks } }, ref: '' });
  const { output } = await place.ok('run', '--dry-run');
  assert.deepEqual(output.match(/\S+(?= is a list, .*Add "\| args")/g), ['products.make.out', 'inputs.refs']);
  assert.match((await place.exits(2, 'run', '--only', 'item/a/out')).output, /chosen by the instance that makes it/);
});
