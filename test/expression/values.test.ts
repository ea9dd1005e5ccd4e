import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  compileTemplate,
  Float,
  fromJson,
  inferScalar,
  isTruthy,
  lazyMapping,
  mappingOf,
  overlay,
  toJson,
  toText,
  Verbatim,
  valuesEqual,
} from '../../src/expression/index.ts';
import { refusal, render, show } from './support.ts';

test('a scalar prints as it was typed', () => {
  const numbers = ['210.290', '007', '1.10', '1e3', '+5', '-0', '.5', '4', '2.0', '12345678901234567890123'];
  const texts = ['12:00:00', '0x1F', '1_000', '1234e567', 'nan', 'tRue', '', ' 1'];
  for (const text of [...numbers, ...texts, 'yes', 'OFF']) assert.equal(toText(inferScalar(text)), text);
  for (const text of numbers) assert.equal(show('v is number', { v: inferScalar(text) }), 'True', text);
  for (const text of texts) assert.equal(inferScalar(text), text);
  assert.deepEqual(['4', '2.5', 'TRUE', 'false'].map(inferScalar), [4, new Float(2.5), true, false]);
  assert.deepEqual(inferScalar('007'), new Verbatim('007', 7));
  assert.deepEqual(['on', 'No'].map(inferScalar).map(isTruthy), [true, false]);
});

test('a typed number is its text where text is wanted, and its number in arithmetic', () => {
  const data = { v: inferScalar('210.290'), z: inferScalar('007'), names: { '007': 'found' } };
  const expected = {
    "v[-3:] ~ v.split('.')[1] ~ v | replace('.', '-')": '290290210-290',
    "[v, z] | join(' ') ~ z | quote ~ z | length": '210.290 0070073',
    "v == '210.290' and v == 210.29 and z in ['007'] and z in [7]": 'True',
    "z * 2, z + 1, z + '.fits', v | int": "(14, 8, '007.fits', 210)",
    "'%s %d' % (z, z), names[z], [v, z] | tojson": "('007 7', 'found', '[210.290, 7]')",
  };
  for (const [expression, text] of Object.entries(expected)) assert.equal(show(expression, data), text);
});

test('JSON goes in and comes out', () => {
  const data = JSON.parse('{"a": [1, 2.5, null, true], "__proto__": {"b": "c"}}');
  assert.deepEqual(toJson(fromJson(data)), data);
  assert.ok(valuesEqual(fromJson(data), fromJson(data)));
  assert.ok(!valuesEqual(fromJson(data), fromJson({ ...data, a: [] })));
});

test('evaluate gives the value of a lone expression, and text otherwise', () => {
  const evaluate = (source) => compileTemplate(source).evaluate(mappingOf({}));
  assert.deepEqual(['${{ [1] }}\n', '${{ 1 }}${{ 2 }}', ' ${{ 1 }}'].map(evaluate), [[1], '12', ' 1']);
});

test('a source without an expression is left alone', () => {
  const source = '{% if %} {{ x }}\r\n';
  assert.ok(compileTemplate(source).constant);
  assert.equal(render(source), source);
});

test("a shell's braces are text", () => {
  assert.equal(render('${#a[@]} {# printf "{%s} {%format}" ${{ 1 }}'), '${#a[@]} {# printf "{%s} {%format}" 1');
});

test('an entry wins over a method, which stays callable', () => {
  assert.equal(show('v.items, v.items() | length', { v: { items: 5 } }), '(5, 1)');
  assert.match(refusal(() => show('v.items', { v: {} })).message, /no entry "items"/);
});

test('default covers a whole missing chain, and leaves empty text alone', () => {
  assert.equal(show("a.b.c | default(1), '' | default(2), a | default(b) | default(3)"), "(1, '', 3)");
});

test('path_join starts anew at an absolute part, and leaves out empty ones', () => {
  assert.equal(show("['/work', 'run/', ''] | path_join"), '/work/run');
  assert.equal(show("['/work', '/scratch//a', 'b'] | path_join"), '/scratch/a/b');
  assert.equal(show("['', 'a', './b', 210.290 | string] | path_join"), 'a/b/210.29');
  assert.equal(show("['/work', '/'] | path_join"), '/');
  assert.throws(() => show("'run' | path_join"), /takes a list/);
});

test('minutes reads a time limit as Slurm does', () => {
  const times = ['30', '10:30', '01:30:00', '1-4', '2h', 'unlimited'];
  assert.equal(show("times | map('minutes') | list", { times }), '[30.0, 10.5, 90.0, 1680.0, 120.0, 0.0]');
});

test('quote, basename and dirname', () => {
  assert.equal(show("p | basename ~ ' ' ~ p | dirname | quote", { p: "/it's/a.fits" }), `a.fits '/it'"'"'s'`);
});

test('a mapping may give attributes to its entries', () => {
  const variables = Object.assign(mappingOf({ X: 2, D: mappingOf({ domain: 'own' }), HIDDEN: 1 }), {
    attributeOf: (_key, attribute) => (attribute === 'domain' ? [1, 2] : undefined),
  });
  const scope = overlay(mappingOf({ variables, HIDDEN: null }), variables);
  const text = (source) => compileTemplate(source).render(scope);
  assert.equal(
    text("${{ variables.X.domain, variables['X']['domain'][0], X.domain, D.domain }}"),
    "([1, 2], 1, [1, 2], 'own')",
  );
  assert.equal(text('${{ HIDDEN.domain is defined }}{% set X = 1 %} ${{ X.domain is defined }}'), 'False False');
  assert.equal(text('${{ $count(variables.X.domain) + variables.X }}'), '4');
});

test("a mapping's own error passes through, even under default", () => {
  const failure = new Error('not placed yet');
  const scope = lazyMapping(
    () => [],
    () => assert.fail(failure),
  );
  for (const source of ['${{ a | default(1) }}', '${{ $count(a) }}']) {
    assert.throws(
      () => compileTemplate(source).render(scope),
      (error) => error === failure,
    );
  }
});
