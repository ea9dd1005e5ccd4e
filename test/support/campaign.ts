import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { encodeLine } from '../../src/journal/lines.ts';
import { until, workspace } from './workspace.ts';

const SURVEY = fs.readFileSync(new URL('survey.yaml', import.meta.url), 'utf8');
export const JOURNAL = 'products/.spflow/journal.jsonl';

export const numbers = (count) => Array.from({ length: count }, (_, index) => index + 1);

/** A workspace whose scripts append their names to `trace`. `files` must hold sflow.yaml. */
export function traced(t, files, options) {
  const place = workspace(t, files, options);
  return Object.assign(place, {
    /** The names traced since the last call, sorted. */
    takeTrace() {
      const names = place.lines('trace').sort();
      place.write('trace', '');
      return names;
    },
    /** Runs the campaign, expects `code`, and gives what ran. */
    async ranExiting(code, ...args) {
      place.output = (await place.exits(code, 'run', ...args)).output;
      return place.takeTrace();
    },
    ran: (...args) => place.ranExiting(0, ...args),
    untilRunning: (name) => until(() => place.lines('trace').includes(name), name),
    /** The files under `dir`, less logs. */
    filesIn(dir) {
      const names = place.exists(dir) ? fs.readdirSync(place.path(dir), { recursive: true }) : [];
      return names
        .filter((name) => !name.endsWith('.log') && !fs.lstatSync(place.path(dir, name)).isDirectory())
        .sort();
    },
    records: (path = JOURNAL) => place.lines(path).map((line) => JSON.parse(line)),
    /** Replaces each record by what `change` gives, which may be `[]`, and drops the snapshot that would disagree. */
    rewriteJournal(change) {
      const records = place.records().flatMap(({ crc, ...record }) => change(record));
      place.write(JOURNAL, records.map(encodeLine).join(''));
      fs.rmSync(place.path(JOURNAL, '../snapshot'), { force: true });
    },
  });
}

/** A campaign of `tasks` over items a and b. A task runs for each item unless it says otherwise, and is traced. */
export function items(t, tasks, { files, campaign, workflow, top, ...options } = {}) {
  const place = traced(t, { 'items.txt': 'a\nb\n', ...files }, options);
  place.define = (entries) => {
    const units = [{ name: 'item', file: 'items.txt', dir: 'run/${{ unit.id }}' }];
    const full = Object.entries(entries).map(([name, { script = [], for_each = 'item', ...rest }]) => {
      const trace = `echo ${name}${for_each ? '[${{ unit.id }}]' : ''} >> "$HERE/trace"`;
      return [name, { ...(for_each && { for_each }), ...rest, script: [trace, script].flat() }];
    });
    place.write('sflow.yaml', {
      ...top,
      campaign: { state_dir: 'products/.spflow', units, ...campaign },
      workflow: { name: 'items', env: { HERE: '${{ workspace.dir }}' }, ...workflow, tasks: Object.fromEntries(full) },
    });
  };
  place.define(tasks);
  return place;
}

/** survey.yaml over `tiles`, with `overlay` merged on top. */
export function survey(t, { tiles = [1, 2], overlay = {}, ...options } = {}) {
  const place = traced(t, { 'survey.yaml': SURVEY, 'fit.ini': 'v1\n' }, options);
  const faultOf = (instance) => `faults/${instance.replace(/\[(.*)\]/, '.$1')}`;
  Object.assign(place, {
    overlay: (changes) => place.write('sflow.yaml', { include: ['survey.yaml'], ...changes }),
    edit: (tasks) => place.overlay({ workflow: { tasks } }),
    list: (...ids) => place.write('tiles.txt', `${ids.join('\n')}\n`),
    /** Makes an instance run `script` before its work. */
    fault: (instance, script = 'exit 1') => place.write(faultOf(instance), script),
    /** Makes an instance wait until it is mended. */
    hold: (instance) => place.fault(instance, `while [[ -e $HERE/${faultOf(instance)} ]]; do sleep 0.02; done`),
    mend: (instance) => place.remove(instance ? faultOf(instance) : 'faults'),
    intermediates: () => place.filesIn('run').filter((name) => !name.endsWith('exposures.txt')),
    assertCatalogues(ids, { objects = 5, model = 'plain', config = 'v1' } = {}) {
      for (const id of ids) {
        const models = [`e${id}`, `e${id + 1}`].sort().map((exposure) => `${exposure}-${model}`);
        const expected = numbers(objects).map((object) => `${object} ${models.join(' ')} ${config}`);
        assert.deepEqual(place.lines(`products/${id}.txt`), expected, `the catalogue of tile ${id}`);
      }
    },
  });
  place.overlay(overlay);
  place.list(...tiles);
  return place;
}

export const psfs = (...ids) => ids.map((id) => `psf[e${id}]`);
export const fromFit = (tile) => [`fit_0[${tile}]`, `fit_1[${tile}]`, `catalogue[${tile}]`];
export const fromStamps = (tile) => [`stamps[${tile}]`, ...fromFit(tile)];
export const wholeTile = (tile) => [`find[${tile}]`, ...fromStamps(tile)];

/** Compares a trace with the names given, in any order and nesting. */
export function assertRan(trace, ...expected) {
  assert.deepEqual(trace, expected.flat(2).sort());
}
