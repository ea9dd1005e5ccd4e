import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { describe, test } from 'node:test';
import { parse } from 'yaml';
import { assertRan, items } from '../support/campaign.ts';
import { requires } from '../support/services.ts';
import { copiesIn, pipeline } from './support.ts';

describe('audit', { ...requires('strace'), concurrency: 2 }, () => {
  test("one product's path that cannot be used keeps no other from being put back", async (t) => {
    const make = { script: 'echo 1 | tee deep/one > two', products: { one: 'deep/one', two: 'two' } };
    const place = items(t, { make });
    await place.ran();
    place.remove('run/a/deep');
    place.write('run/a/deep', 'a file');
    place.write('run/a/two', 'mine');
    await assert.rejects(place.ok('audit', 'make[a]'), /where a folder is needed/);
    assert.equal(place.read('run/a/two'), 'mine');
  });

  test('it names a module that a script imports, and its inputs line makes an edit count', async (t) => {
    const files = {
      'code/fit.py': 'import json, helper, sys\nprint(helper.VALUE, open(sys.argv[1] + ".txt").read())\n',
      'code/helper.py': 'VALUE = 1\n',
      'fit.ini': '',
      'notes/a.txt': 'A',
      'notes/b.txt': 'B',
    };
    const script = ['python3 "$HERE/code/fit.py" "$HERE/notes/${{ unit.id }}" > fit.txt'];
    const fit = { inputs: ['fit.ini'], script, products: { fit: { path: 'fit.txt', final: true } } };
    const place = items(t, { fit }, { files, env: { PYTHONDONTWRITEBYTECODE: undefined } });
    await place.ran();
    assert.ok(place.exists('code/__pycache__'));
    const { stdout } = await place.ok('audit', 'fit[a]');
    assert.match(stdout, /read 2 undeclared files.*\n {2}code\/helper\.py\n {2}notes\/a\.txt\n/);
    const line = /^ {2}(inputs: .*)/m.exec(stdout)[1];
    assert.deepEqual(parse(line).inputs, ['fit.ini', 'code/helper.py', 'notes/${{ unit.id }}.txt']);
    assert.deepEqual(copiesIn(place, 'run'), []);
    place.takeTrace();
    assertRan(await place.ran());

    place.define({ fit: { ...fit, ...parse(line) } });
    await place.ok('accept');
    assert.deepEqual((await place.json('audit', 'fit[b]')).undeclared_reads, []);
    place.write('code/helper.py', 'VALUE = 22\n');
    await place.ran();
    assert.equal(place.read('run/b/fit.txt'), '22 B\n');
  });

  test('it follows children into other folders, and names stray writes and products read without leave', async (t) => {
    const files = {
      'tools/run.sh':
        'cd "$HERE/tools"; ./true; cat "odd >, \\"name"; echo x > "$OLDPWD/a"; cd "$OLDPWD"; mv a stray; echo > gone; rm gone',
      'tools/odd >, "name': '',
    };
    const script = ['bash "$HERE/tools/run.sh"', 'echo said', 'cat raw/data > last.txt'];
    const more = { last: { depends_on: ['fit'], script, products: { last: 'last.txt' } } };
    const place = pipeline(t, { more, files });
    fs.copyFileSync('/bin/true', place.path('tools/true'));
    await place.ran('--no-clean');
    const found = await place.json('audit', 'last[a]');
    assert.deepEqual(found.undeclared_reads, ['tools/odd >, "name', 'tools/true']);
    assert.deepEqual(found.undeclared_writes, ['run/a/stray', 'trace']);
    assert.match(found.undeclared_products[0].advice, /add last to "read_by" of its product "raw"/);
  });

  test('it sees into a container, and says where a failing script stopped', requires('apptainer'), async (t) => {
    const operators = [{ name: 'box', type: 'apptainer', image: process.env.APPTAINER_LAB_SANDBOX }];
    const files = { 'run.sh': 'cat "$HERE/table"', table: '' };
    const place = items(
      t,
      { fit: { operator: 'box', script: ['bash "$HERE/run.sh"', 'false'] } },
      { top: { operators }, files },
    );
    await place.ranExiting(1);
    const { stdout } = await place.exits(1, 'audit', 'fit');
    assert.match(stdout, /inputs: \[table\].*exited with 1, at sflow\.yaml:\d+: false/s);
  });
});
