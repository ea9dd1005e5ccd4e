import assert from 'node:assert/strict';
import { test } from 'node:test';
import { UserError } from '../../src/common/errors.ts';
import { parseTable } from '../../src/common/table-file.ts';

for (const [form, text] of Object.entries({
  commas: 'id,note\n210.290,"a, b"\n007,',
  'semicolons and CRLF': 'id;note\r\n210.290;a, b\r\n007;\r\n',
  'tabs and CR': 'id\tnote\r210.290\ta, b\r007\t\r',
  "Excel's hint": 'sep=|\nid|note\n210.290|a, b\n007|\n',
  'blank rows and comments': '\n# a; b; "c\n,\nid,note\n\n210.290,"a, b"\n , \n  # d, e\n"# f, g",\n007,\n',
  'a header that begins with #': '# Tiles\n#id\tnote\n#types\ttext\n210.290\ta, b\n007\t\n',
  'a header as NumPy writes it': '# id,note\n210.290,"a, b"\n007,\n',
  'a comment in the shape of a header': '#tile,remark\nid,note\n210.290,"a, b"\n007,\n',
  padding: ' id ,\tnote \n 210.290 , "a, b" \n007 , \n',
  'empty columns': ',id,note,,\n,210.290,"a, b",,\n,007,\n',
  'a title': 'Tiles of the field\n\nid;note\n210.290;a, b\n007;\n',
  'a title that holds a comma': 'Tiles, by Ann\nid\tnote\n210.290\ta, b\n007\t\n',
  "a title in a spreadsheet's first row": 'Tiles,\n,\nid,note\n210.290,"a, b"\n007,\n',
  'short rows': 'id,note\n210.290,"a, b"\n007\n',
  "the row numbers of R's write.csv": '"","id","note"\n"1","210.290","a, b"\n"2","007",NA\n',
  "the row numbers of R's write.csv2, after a filter": '"";"id";"note"\n"4";"210.290";"a, b"\n"9";"007";NA\n',
  "the row numbers of R's write.table": '"id"\t"note"\n"1"\t"210.290"\t"a, b"\n"2"\t"007"\tNA\n',
  'the index of pandas': ',id,note\n0,210.290,"a, b"\n1,007,\n',
  'a repeated header': 'id,note\n210.290,"a, b"\nid,note\n007,\n',
})) {
  test(`a table with ${form} reads clean`, () => {
    const { header, rows } = parseTable(text, 'units.csv');
    assert.deepEqual(
      [header, ...rows.map((row) => row.cells)],
      [
        ['id', 'note'],
        ['210.290', 'a, b'],
        ['007', ''],
      ],
    );
  });
}

test("R's row names are a column, and only its NA without quotes is empty", () => {
  const { header, rows } = parseTable('"","country","n"\n"a","NA",NA\n', 'units.csv');
  assert.deepEqual(
    [header, rows[0].cells],
    [
      ['rowname', 'country', 'n'],
      ['a', 'NA', ''],
    ],
  );
  assert.deepEqual(parseTable('"id","n"\n"a",NA\n', 'units.csv').rows[0].cells, ['a', 'NA']);
});

test('a row knows the line it begins on', () => {
  assert.deepEqual(parseTable('# note\r\nid,note\r\n\r\na,"x\r\ny"\r\nb,#2\r\n', 'units.csv').rows, [
    { cells: ['a', 'x\ny'], line: 4 },
    { cells: ['b', '#2'], line: 6 },
  ]);
});

for (const [text, message] of [
  ['Tiles\nplot;ra\na;1', /^units.csv:2: .* header on line 1. If that line is a title/],
  ['Tiles,\nplot,ra\na,1', /^units.csv:2: .* If that line is a title/],
  ['id,ra\na,1\nb;2', /^units.csv:3: this row has 1 of the 2 cells/],
  ['id,ra\na,1\nChecked by Ann', /^units.csv:3: this row has 1 of the 2 cells/],
  ['"","ra"\n"2605",1\n"2607",2', /^units.csv:1: the first column has no name, and its numbers may be ids/],
  ['id,ra\na,1,5', /^units.csv:2: "5" is in column 3, which has no name/],
  ['id,,ra\na,b,1', /^units.csv:2: "b" is in column 2, which has no name/],
  ['id,ra,id\na,1,b', /^units.csv:1: columns 1 and 3 are both "id"/],
  ['#tile,ra\n210.290,1', /^units.csv:1: this line begins with "#" but has the shape of a header/],
  ['# Plots\n# plot; soil\n\nnorth;\nsouth;sand', /^units.csv:2: .* so line 4 may be the header or the first row/],
  ['#plot\tsoils\nnorth\ta,b,c\nsouth\td,e,f', /^units.csv:1: this line begins with "#"/],
  ['#plot\nnorth\nsouth', /^units.csv:1: this line begins with "#"/],
  ['##id,ra\n210.290,1', /^units.csv:2: "210.290" is no column name/],
  ['id,ra\n"a",1\n\nb,"2\nc,3', /^units.csv:4: a quote opens/],
  ['id,n\na,1\nb,2\nTotal,3', /^units.csv:4: this looks like a row of totals/],
  ['\n,,\n', /^units.csv: the file is empty/],
]) {
  test(`${JSON.stringify(text)} is refused with its cause`, () => {
    assert.throws(() => parseTable(text, 'units.csv'), { constructor: UserError, message });
  });
}
