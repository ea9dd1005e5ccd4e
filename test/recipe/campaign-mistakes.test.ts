import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, survey } from '../support/campaign.ts';

/** Each edit of survey.yaml marks with ^ where the error must point. */
const mistakes = [
  ['a misspelt key', 'depends_on: [psf]', '^depend_on: [psf]', /depends_on/],
  ['a missing dependency', 'depends_on: [psf]', 'depends_on: [^psff]', /psff.*psf/s],
  ['a bad expression', 'begin psf ${{ unit.id }}', 'begin psf ${{ unit.id + ^}}', /express|expected/i],
  ['a missing tile list', 'file: tiles.txt', 'file: ^tile.txt', /tile\.txt/],
  ['an unknown kind', 'for_each: exposure', 'for_each: ^exposures', /exposure/],
  ['unquoted data in a script', 'begin psf ${{ unit.id }}', 'begin psf ${{ ^unit.name }}', /quote/],
  ['a missing input', 'inputs: [fit.ini]', 'inputs: [^fit.cfg]', /fit\.cfg/],
];

for (const [what, right, wrong, message] of mistakes) {
  test(`${what} gives file, line, column and exit 2`, async (t) => {
    const place = survey(t);
    const marked = place.read('survey.yaml').replace(right, () => wrong.replace('^', '\0'));
    const before = marked.slice(0, marked.indexOf('\0')).split('\n');
    place.write('survey.yaml', marked.replace('\0', ''));
    assertRan(await place.ranExiting(2));
    assert.ok(place.output.includes(`survey.yaml:${before.length}:${before.at(-1).length + 1}: `), place.output);
    assert.match(place.output, message);
    assert.doesNotMatch(place.output, /^\s+at /m);
  });
}

test('a link between unrelated kinds is refused', async (t) => {
  const units = [{ name: 'band', values: ['r'] }];
  const tasks = { flat: { for_each: 'band', depends_on: ['psf'], script: ['true'] } };
  const place = survey(t, { overlay: { campaign: { units }, workflow: { tasks } } });
  assert.match((await place.exits(2, 'run')).output, /sflow\.yaml:\d+:\d+: .*band.*exposure/s);
});

test('a state folder that cannot be made is a message, not a stack trace', async (t) => {
  const place = survey(t);
  place.write('products', 'a file');
  const { code, output } = await place.spflow('run');
  assert.notEqual(code, 0);
  assert.match(output, /products/);
  assert.doesNotMatch(output, /^\s+at /m);
});

test('running another recipe on a campaign’s state by mistake costs no finished work', async (t) => {
  const place = survey(t, { tiles: [1] });
  await place.ran();
  place.overlay({ workflow: { name: 'another', tasks: { psf: { script: ['false'] } } } });
  await place.spflow('run');
  place.overlay({});
  place.takeTrace();
  assertRan(await place.ran());
});
