import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';
import { workspace } from '../support/workspace.ts';

const VALUE = 'Zq81-hush-77xK';
const DIGEST = createHash('md5').update(VALUE).digest('hex');
const GIVEN = ['--set', `PHRASE=${VALUE}`];
const BOTH = ['fit[a]', 'fit[b]'];

function campaign(t, PHRASE, fit = {}, top = {}) {
  const script = 'printf %s "${LOGIN#me }" | md5sum > out';
  const place = items(
    t,
    { fit: { script, ...fit } },
    { top: { variables: { PHRASE, LOGIN: 'me ${{ PHRASE }}' }, ...top } },
  );
  place.env.SPFLOW_CONFIG_DIR = place.path('../config');
  return place;
}

function assertNowhere(place) {
  const top = place.path('..');
  for (const name of fs.readdirSync(top, { recursive: true }).filter((one) => fs.statSync(`${top}/${one}`).isFile()))
    assert.ok(!fs.readFileSync(`${top}/${name}`).includes(VALUE), name);
}

test('a secret reaches its task, redoes nothing when renewed, and is in no file or message', async (t) => {
  const place = campaign(t, { value: '', secret: true });
  const commands = [
    ['run', '--dry-run', '-v'],
    ['run', '-v'],
    ['compose'],
    ['compose', '--resolve', '-o', 'whole.yaml'],
    ['visualize', '--show-variables'],
    ['batch', '-p', 'p', '-A', 'a', '-N', '1', '-o', 'job.sh'],
    ['report', '-f', 'sflow.yaml', '--html', 'report.html'],
  ];
  for (const command of commands) assert.ok(!(await place.ok(...command, ...GIVEN)).output.includes(VALUE), command[0]);
  assert.match(place.read('run/a/out'), new RegExp(DIGEST));
  assert.match(place.read('job.sh'), /env\.SPFLOW_SECRET_PHRASE/);
  assertNowhere(place);
  assert.equal((await place.json('why', 'fit')).source, 'recipe');
  place.takeTrace();
  assertRan(await place.ran('--set', 'PHRASE=renewed-phrase'));
});

test('a failure or a mistake does not quote a secret', async (t) => {
  const place = campaign(t, { value: '', secret: true }, { script: 'test -e ${{ PHRASE }}' });
  await place.ranExiting(1, ...GIVEN);
  assert.ok(!place.output.includes(VALUE), place.output);
  assert.ok(!place.read('products/.spflow/journal.jsonl').includes(VALUE));
  await place.ranExiting(2, '--set', `PHRAZE=${VALUE}`);
  assert.ok(!place.output.includes(VALUE), place.output);

  const typed = campaign(t, { value: VALUE, secret: true, type: 'integer' });
  await typed.ranExiting(2);
  assert.match(typed.output, /"\(hidden\)" is not/);
  assert.ok(!typed.output.includes(VALUE), typed.output);
});

test('what an expression makes of a secret is hidden like the secret', async (t) => {
  const forms = [
    ['PHRASE | upper', 'ZQ81-HUSH-77XK'],
    ['LOGIN | replace("-", "") | lower', 'zq81hush77xk'],
    ['PHRASE[2:]', '81-hush-77xK'],
    ['PHRASE.split("-") | reverse | join("+")', '77xK+hush+Zq81'],
    ['$base64encode(PHRASE)', btoa(VALUE)],
  ];
  for (const [expression, made] of forms) {
    const place = campaign(t, { value: '', secret: true }, { script: `echo "no \${{ ${expression} }}"; false` });
    await place.ranExiting(1, ...GIVEN);
    assert.match(place.output, /no \(hidden\)/, expression);
    assert.ok(!place.output.includes(made), place.output);
    assert.ok(!place.read('products/.spflow/journal.jsonl').includes(made), expression);
  }
});

test('a message that cuts a long secret short shows none of it', async (t) => {
  const place = campaign(t, { value: '', secret: true }, { script: 'echo ${{ ["a"].index(PHRASE) }}' });
  const { output } = await place.spflow('run', '--set', `PHRASE=${VALUE.repeat(10)}`);
  assert.match(output, /does not hold '\(hidden\)/);
  assert.ok(!output.includes(VALUE), output);
});

test('a secret is refused where it would show', async (t) => {
  const operator = { type: 'python', extra_args: ['-X', '${{ LOGIN }}'] };
  const place = campaign(t, { value: 'x', secret: true }, { operator, products: { out: '${{ PHRASE }}.txt' } });
  await place.ranExiting(2);
  assert.match(place.output, /The secret PHRASE would show in the operator's command line/);
  assert.match(place.output, /The secret PHRASE would show in a path/);
});

test('any other setting counts, stays out of the state, and is still known to its user', async (t) => {
  const place = campaign(t, 'none');
  await place.ran(...GIVEN);
  assertNowhere(place);
  assert.equal((await place.json('why', 'fit')).source, 'recipe');
  assert.deepEqual(await place.json('accept'), { accepted: {}, renamed: {}, to_run: 0 });
  assert.equal(fs.statSync(place.path('../config/settings.key')).mode & 0o077, 0);

  place.remove('../config');
  assert.equal((await place.json('why', 'fit')).source, 'state');
  assert.match((await place.exits(2, 'accept')).output, /PHRASE, which only the account that ran it can read/);
  assertRan(await place.ran(...GIVEN));
  assertRan(await place.ran('--set', 'PHRASE=another-phrase'), BOTH);
});

test('the journal does not quote a setting from a failure', async (t) => {
  const probes = {
    completeness: { floors: { out: { glob: 'out', min: 1 } }, reasons: { logs: ['said'], patterns: ['re:denied.*'] } },
  };
  const place = campaign(t, 'none', { script: ['echo denied to $PHRASE > said', 'test -e ${{ PHRASE }}'], probes });
  await place.ranExiting(1, ...GIVEN);
  assert.match(place.read('products/.spflow/journal.jsonl'), /denied to \(hidden\)/);
  assert.ok(!place.read('products/.spflow/journal.jsonl').includes(VALUE));
});

test('a campaign refuses a setting that nothing reads, and a plain recipe exports it', async (t) => {
  const variables = { USED: 1, VIA: 1, OUTER: '${{ VIA }}', SUM: 1, IDLE: 1, FOR_IDLE: 1, IDLER: '${{ FOR_IDLE }}' };
  const tasks = { a: { script: ['echo $USED ${{ OUTER }} $((SUM + 1))'] } };
  const plain = { variables, workflow: { name: 'w', tasks } };
  const place = workspace(t, { 'sflow.yaml': { ...plain, campaign: {} }, 'plain.yaml': plain });
  await place.ok('run', '--set', 'USED=2', '--set', 'VIA=2', '--set', 'SUM=2');
  for (const name of ['IDLE', 'FOR_IDLE'])
    assert.match(
      (await place.exits(2, 'run', '--set', `${name}=2`)).output,
      new RegExp(`--set ${name} would change nothing`),
    );
  await place.ok('run', 'plain.yaml', '--set', 'IDLE=2');
});
