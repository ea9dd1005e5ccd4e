// Every command on the ShapePipe recipe, and on shapes unlike it.
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { finish, folder, measure, repository, SPFLOW } from './measure.js';
import { write, writeShapePipe } from './survey.js';

function table(heads, columns) {
  console.log(`\n| seconds | ${heads.join(' | ')} |\n|---|${heads.map(() => '---|').join('')}`);
  for (const what in columns[0])
    console.log(`| ${what} | ${columns.map((column) => column[what].toFixed(2)).join(' | ')} |`);
}

/** `edit` are the arguments that make all finished work stale, and `one` selects one instance. */
function timeCommands(dir, files, { edit, one, append }) {
  const recipe = files.flatMap((file) => ['-f', file]);
  const time = (...args) => measure(dir, [...SPFLOW, ...args], { repeats: 1 }).seconds;
  const times = {
    '`validate`': time('validate', ...recipe),
    '`compose`': time('compose', ...recipe),
    '`visualize`': time('visualize', ...recipe, '--format', 'dot', '-o', '-'),
    '`--dry-run`, new': time('run', ...recipe, '--dry-run'),
    '`adopt`, nothing on disk': time('adopt', ...recipe, '--dry-run'),
  };
  finish(dir, ...files);
  Object.assign(times, {
    '`run`, finished': time('run', ...recipe),
    '`status`': time('status'),
    '`report`': time('report'),
    '`why`': time('why', one),
    '`logs`': time('logs', one),
    '`--dry-run`, all stale': time('run', ...recipe, ...edit, '--dry-run'),
    '`accept`, all stale': time('accept', ...recipe, ...edit),
  });
  append();
  return { ...times, '`--dry-run`, one unit added': time('run', ...recipe, ...edit, '--dry-run') };
}

const BASE = join(repository, 'recipes/base.yaml');

function shapepipe(name, tiles) {
  const dir = folder(name);
  writeShapePipe(dir, tiles);
  return dir;
}

export function commands() {
  const sizes = [4, 7300, 23_000];
  const columns = sizes.map((tiles) => {
    const dir = shapepipe(`shapepipe-${tiles}`, tiles);
    write(join(dir, 'edit.yaml'), 'workflow: { env: { EDITED: "1" } }\n');
    const append = () => appendFileSync(join(dir, 'tiles.txt'), '999.999\n');
    return timeCommands(dir, [BASE], {
      edit: ['-f', 'edit.yaml'],
      one: 'tile_make_cat[210.296]',
      append,
    });
  });
  table(
    sizes.map((tiles) => `${tiles.toLocaleString('en')} tiles`),
    columns,
  );
}

/** The commands that look into a finished campaign, in CPU time. The scripts that they run fail at once, for want of ShapePipe. */
export function inside() {
  const sizes = [4, 7300];
  const columns = sizes.map((tiles) => {
    const dir = shapepipe(`inside-${tiles}`, tiles);
    const cpu = (args, exits = 0) => measure(dir, [...SPFLOW, ...args], { repeats: 2, exits }).cpuSeconds;
    const [first, last] = ['tile_get_images[210.296]', 'tile_make_cat[210.296]'];
    finish(dir, BASE);
    const times = {
      '`show`': cpu(['show', last]),
      '`shell -c`': cpu(['shell', last, '-c', 'true']),
      '`shell --rerun`': cpu(['shell', first, '--rerun', '-c', 'true']),
      '`audit`': cpu(['audit', first], 1),
      '`why PATH`': cpu(['why', 'products/tiles/21/210.296/final_cat-210.296.fits']),
      '`clean`, nothing to remove': cpu(['clean']),
      '`clean --all --dry-run`': cpu(['clean', '--all', '--dry-run']),
    };
    const once = (...args) => measure(dir, [...SPFLOW, ...args], { repeats: 1 }).cpuSeconds;
    return {
      ...times,
      '`report --crate`': once('report', '--crate', 'crate'),
      '`clean --yes`, one tile': once('clean', 'tile=210.296', '--yes'),
    };
  });
  table(
    sizes.map((tiles) => `${tiles.toLocaleString('en')} tiles`),
    columns,
  );
}

const step = (name, for_each, depends_on) => ({
  name,
  for_each,
  depends_on,
  script: ['true'],
  products: { out: { path: name, temporary: true } },
});
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));

const SHAPES = {
  'chain of 2,000 tasks': {
    units: 100,
    tasks: many(2000, (at) => step(`t${at}`, 'item', at > 0 ? [`t${at - 1}`] : [])),
  },
  'fan-in of 200,000': { units: 200_000, tasks: [step('t0', 'item', []), step('all', undefined, ['t0'])] },
  '100,000 share a child': {
    units: 100_000,
    tasks: [step('shared', 'child', []), step('t0', 'item', ['shared'])],
    child: true,
  },
  '500 tasks, 400 units': {
    units: 400,
    tasks: many(500, (at) => step(`t${at}`, 'item', at > 0 ? [`t${(at - 1) >> 1}`] : [])),
  },
};

export function shapes() {
  const columns = Object.values(SHAPES).map(({ units, tasks, child }, index) => {
    const dir = folder(`shape-${index}`);
    const kinds = [
      { name: 'item', file: 'items.txt' },
      ...(child ? [{ name: 'child', of: 'item', shared: true, file: 'child.txt' }] : []),
    ];
    write(join(dir, 'items.txt'), many(units, (at) => `u${at}\n`).join(''));
    write(join(dir, 'child.txt'), 'only\n');
    write(join(dir, 'edit.yaml'), 'workflow: { env: { EDITED: "1" } }\n');
    write(
      join(dir, 'shape.yaml'),
      JSON.stringify({ campaign: { units: kinds }, workflow: { name: 'shape', tasks } }, null, 1),
    );
    const append = () => appendFileSync(join(dir, 'items.txt'), 'added\n');
    return timeCommands(dir, ['shape.yaml'], { edit: ['-f', 'edit.yaml'], one: 't0[u1]', append });
  });
  table(Object.keys(SHAPES), columns);
}
