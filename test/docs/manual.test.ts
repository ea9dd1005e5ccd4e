import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { cliReference } from '../../scripts/cli-reference.ts';
import { repository } from '../support/workspace.ts';
import { filesIn, guides, pages, proseOf, read } from './pages.ts';

/** As GitHub makes them. */
const anchorsOf = (page) =>
  proseOf(page)
    .match(/(?<=^#+ ).*/gm)
    .map((heading) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );

test('CLI.md is what `npm run docs` would write', () => {
  assert.equal(read('CLI.md'), cliReference());
});

test('the README lists every guide', () => {
  for (const guide of guides) assert.ok(read('README.md').includes(`](${guide})`), guide);
});

test('a release is named by the present version', () => {
  const { version } = JSON.parse(read('package.json'));
  for (const page of pages)
    for (const [, named] of read(page).matchAll(/\bspflow-(\d+\.\d+\.\d+)/g)) assert.equal(named, version, page);
});

test('every link between pages leads to a file, and to a heading if it names one', () => {
  for (const page of [...pages, 'CHANGELOG.md', 'CLI.md', ...filesIn('src', '.md'), ...filesIn('recipes', '.md')]) {
    for (const [link, file, anchor] of proseOf(page).matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)/g)) {
      const target = file ? join(dirname(page), file) : page;
      assert.ok(existsSync(join(repository, target)), `${page}: ${link}`);
      if (anchor) assert.ok(anchorsOf(target).includes(anchor), `${page}: ${link}`);
    }
  }
});

test('the list of the journal’s records has each of them, with its fields', () => {
  const source = read('src/journal/records.ts');
  const page = read('src/journal/README.md');
  const types = [...source.matchAll(/readonly t: '(\w+)'/g)].map(([, type]) => type);
  assert.ok(types.length > 10);
  for (const type of types) assert.ok(page.includes(`\n- \`${type}\` `), type);
  const records = source.match(/^export interface (\w+Record|Verdict|\w+Key)\b.*?^}/gms).join('\n');
  for (const [, field] of records.matchAll(/^ {2}readonly (\w+)/gm)) assert.ok(page.includes(`\`${field}\``), field);
});
