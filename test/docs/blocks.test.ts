// Every code block of the manual is read by whatever would read it for a user. Calls of spflow are in commands.test.ts.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { parse, stringify } from 'yaml';
import { resolved, schema } from '../../scripts/recipe-reference.ts';
import { parseTable } from '../../src/common/table-file.ts';
import { decodeLine } from '../../src/journal/lines.ts';
import { repository, workspace } from '../support/workspace.ts';
import { commandsIn, parse as parseCommand } from './command-lines.ts';
import { blocksOf, filesOf, pages, read } from './pages.ts';
import { stepsOf } from './session.ts';

/** What an excerpt may take for granted. */
const SMALL_BASE = `
variables: { THREADS: 2, WORKERS: 2 }
backends: { cluster: { type: slurm } }
campaign:
  units:
    tile: { file: tiles.txt }
    exposure: { of: tile, listed_by: find, file: "\${{ parent.dir }}/exposures.txt" }
workflow:
  name: survey
  tasks:
    find: { for_each: tile, script: [find] }
    catalogue: { for_each: tile, script: [gather] }
`;
/** Where an excerpt belongs in a recipe, by the definition that has all its keys. */
const HOMES = {
  task: (keys) => ({ workflow: { tasks: { excerpt: { for_each: 'tile', replicas: {}, script: ['x'], ...keys } } } }),
  unitKind: (keys) => ({ campaign: { units: { excerpt: { values: [1], ...keys } } } }),
  artifact: (keys) => ({ artifacts: { EXCERPT: { uri: 'file://excerpt', ...keys } } }),
  kubernetesBackend: (keys) => ({ backends: { excerpt: { type: 'kubernetes', ...keys } } }),
};

const hasAll = (part, value) => Object.keys(value).every((key) => key in resolved(part).properties);

function asFragment(text) {
  const value = parse(text) ?? {};
  if (Array.isArray(value)) return stringify({ workflow: { tasks: value } });
  if (hasAll(schema, value)) return text;
  const home = Object.keys(HOMES).find((name) => hasAll(schema.definitions[name], value));
  return home ? stringify(HOMES[home](value)) : text;
}

/** The lists of files that the page's commands merge, less `own`. */
function recipesOn(page, own) {
  const calls = blocksOf(page).flatMap(({ language, text }) =>
    /^(sh|console)$/.test(language) ? commandsIn(text) : [],
  );
  return calls.map((args) => (parseCommand(args).options.file ?? []).filter((file) => file !== own));
}

async function checkRecipe(t, page, { text, file = 'excerpt.yaml' }) {
  const fragment = asFragment(text);
  const { workflow, include } = parse(fragment) ?? {};
  const lists = { 'tiles.txt': '210.290\n', 'list.txt': 'cat\n', 'reads/a.fa': '' };
  const place = workspace(t, { ...lists, ...filesOf(page), 'small.yaml': SMALL_BASE, [file]: fragment });
  for (const [, path] of text.matchAll(/fs:\/\/(\w[\w/]*)/g)) mkdirSync(place.path(path), { recursive: true });

  const bases =
    workflow?.name || include ? [[]] : [['small.yaml'], ...recipesOn(page, file).filter(({ length }) => length)];
  const refusals = [];
  for (const base of new Set(bases.map((files) => files.join(' ')))) {
    const { code, output } = await place.spflow('validate', ...base.split(' ').filter(Boolean), file);
    if (code === 0) return;
    refusals.push(`over "${base}": ${output}`);
  }
  assert.fail(refusals.join('\n'));
}

/** `doctor` reads every target, and contacts none unless it is told to. */
async function checkTarget(t, text) {
  const place = workspace(t, { 'config/targets/example.yaml': text });
  place.env.SPFLOW_CONFIG_DIR = place.path('config');
  const { findings } = JSON.parse((await place.spflow('doctor', '--json')).stdout);
  const about = findings.filter(({ message }) => message.includes('example'));
  assert.deepEqual([...new Set(about.map(({ verdict }) => verdict))], ['ok'], JSON.stringify(findings));
}

function checkShell(text) {
  const { status, stderr } = spawnSync('bash', ['-n'], { input: text, encoding: 'utf8' });
  assert.equal(status, 0, stderr);
  const { scripts } = JSON.parse(read('package.json'));
  for (const [, name] of text.matchAll(/\bnpm run (\S+)/g)) assert.ok(name in scripts, `npm run ${name}`);
  for (const [path] of text.matchAll(/(?<![\w/])(test|bench|scripts|\.ci)\/[\w./-]+/g))
    assert.ok(existsSync(join(repository, path)), path);
}

const CHECKS = {
  yaml: (t, page, block) => (parse(block.text)?.kind ? checkTarget(t, block.text) : checkRecipe(t, page, block)),
  sh: (_t, _page, { text }) => checkShell(text),
  console: (_t, _page, { text }) => {
    assert.match(text, /^\$ /);
    for (const { command } of stepsOf(text)) checkShell(command);
  },
  csv: (_t, _page, { text, place }) => assert.ok(parseTable(text, place).rows.length > 0),
  json: (_t, _page, { text }) =>
    assert.ok(text.startsWith('{"crc"') ? decodeLine(Buffer.from(text.trim())) : JSON.parse(text)),
  // A picture in characters, or output that takes too long to make. It must not be a recipe or a command in disguise.
  text: (_t, _page, { text }) => assert.doesNotMatch(text, /^(spflow |workflow:|campaign:|backends:)/m),
};

describe('a code block holds what it says', { concurrency: 2 }, () => {
  for (const page of pages) {
    for (const block of blocksOf(page)) {
      test(`${block.place}, ${block.language}`, (t) => {
        assert.ok(Object.hasOwn(CHECKS, block.language), `Fence it as one of ${Object.keys(CHECKS).join(', ')}.`);
        return CHECKS[block.language](t, page, block);
      });
    }
  }
});
