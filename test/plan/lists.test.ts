import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, items, survey } from '../support/campaign.ts';

function table(t, file = 'items.csv') {
  const units = [
    { name: 'item', file, id_column: 'tile', dir: 'run/${{ unit.id }}', env: { LABEL: '${{ unit.label }}' } },
  ];
  return items(t, { show: { script: 'printf %s "$LABEL" > seen' } }, { campaign: { units } });
}

test('a list is the same list however it was saved', async (t) => {
  const place = items(t, { show: {} }, { files: { 'items.txt': '210.290\n007\n' } });
  assertRan(await place.ran(), 'show[210.290]', 'show[007]');
  const saved = ['\ufeff210.290\r\n007\r\n', '007\r210.290', '# Felder, 夜\n\n  210.290\t\n007 # again\n007\n\u00a0\n'];
  for (const text of saved) {
    place.write('items.txt', text);
    const plan = await place.json('run', '--dry-run');
    assert.deepEqual([plan.to_run, plan.counts.show.total], [0, 2], JSON.stringify(text));
  }
});

test('a list that is not one id a line is refused at its line', async (t) => {
  const place = items(t, { show: {} });
  for (const [text, message] of [
    ['Tiles of March\na\n', /items\.txt:1:1: .*title/],
    ['a\nb;c\n', /items\.txt:2:1: .*semicolon/],
    ['a\n\n***\n', /items\.txt:3:1: .*no letter or digit/],
    ['a\n210.290 210.291\n', /items\.txt:2:1: .*several numbers/],
    [Buffer.from('\ufeffa\r\n', 'utf16le'), /items\.txt.*UTF-16/],
    ['../a\n', /items\.txt:1:1: /],
    ['# nothing\n', /items\.txt/],
  ]) {
    place.write('items.txt', text);
    assertRan(await place.ranExiting(2));
    assert.match(place.output, message);
  }
});

test('a table is the same table however it was saved, and its cells stay text', async (t) => {
  const place = table(t);
  const label = "Ω it's $(touch x), `y`";
  place.write('items.csv', `label,tile\n"${label}",210.290\n1.10,007\n`);
  await place.ran();
  assert.deepEqual([place.read('run/210.290/seen'), place.read('run/007/seen')], [label, '1.10']);
  for (const text of [
    `\ufefflabel;tile\r\n${label};210.290\r\n;\r\n\r\n1.10;007\r\n`,
    `sep=;\nTile;label;unused\n007;1.10;x\n210.290;${label};y`,
    `Tiles of March\n\nlabel;tile;note\n${label};210.290\n1.10;007;x\n`,
    `label\ttile\r\n${label}\t210.290\r\n1.10\t007\r\n`,
  ]) {
    place.write('items.csv', text);
    assertRan(await place.ran());
    assert.equal((await place.json('status')).counts.show.total, 2);
  }
  place.write('items.csv', `label,tile\n"${label}",210.290\n1.1,007\n`);
  assertRan(await place.ran(), 'show[007]');
});

test('a table that cannot be read one way is refused, naming the cause', async (t) => {
  const place = table(t);
  for (const [text, message] of [
    ['Tiles of March\ntiles,label\na,x\n', /items\.csv:2.*title/s],
    ['tiles,label\na,x\n', /no column "tile"/],
    ['tile,lable\na,x\n', /label.*lable/s],
    ['tile,label\na,x\na,y\n', /items\.csv:3.*listed twice/],
  ]) {
    place.write('items.csv', text);
    assertRan(await place.ranExiting(2));
    assert.match(place.output, message);
  }
});

test('a cell that would lead a path out of its folder fails its unit', async (t) => {
  const units = [{ name: 'item', file: 'items.csv', dir: 'run/${{ unit.field }}/${{ unit.id }}' }];
  const place = items(
    t,
    { show: {} },
    { campaign: { units }, files: { 'items.csv': 'id,field\na,../../outside\nb,north\n' } },
  );
  assertRan(await place.ranExiting(1), 'show[b]');
  assert.match(place.output, /may not hold "\.\."/);
  assert.ok(!place.exists('../outside'));
});

test('a recipe saved with CRLF and a BOM is the same recipe', async (t) => {
  const place = survey(t, { tiles: [1] });
  const clean = place.read('survey.yaml');
  place.write('survey.yaml', `\ufeff${clean.replaceAll('\n', '\r\n')}`);
  await place.ran();
  place.assertCatalogues([1]);
  place.write('survey.yaml', clean);
  assertRan(await place.ran());
});
