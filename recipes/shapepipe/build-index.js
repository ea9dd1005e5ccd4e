// Writes ShapePipe's tile-exposure index and the list of tiles that have no exposure list.
// Usage: node build-index.js UPSTREAM_FILE INDEX MISSING < tile ids
import * as fs from 'node:fs';
import { dirname } from 'node:path';
import { text } from 'node:stream/consumers';
import sqlite from 'node-sqlite3-wasm';

const [upstreamFile, indexFile, missingFile] = process.argv.slice(2);
const lines = (content) => content.split('\n').filter(Boolean);
const wanted = lines(await text(process.stdin));
const listed = lines(fs.readFileSync(upstreamFile, 'utf8')).map((line) => JSON.parse(line));

// Readers never see a half-written index, and SQLite takes no lock on it, when a copy is updated and moved into place.
const draftDir = `${indexFile}.draft`;
const draft = `${draftDir}/index.sqlite`;
fs.rmSync(draftDir, { recursive: true, force: true });
fs.mkdirSync(draftDir, { recursive: true });
// SQLite would make a file that only its owner can read.
fs.writeFileSync(draft, fs.existsSync(indexFile) ? fs.readFileSync(indexFile) : '');

const database = new sqlite.Database(draft);
database.exec(`
  BEGIN;
  CREATE TABLE IF NOT EXISTS tiles (tile_id TEXT PRIMARY KEY, ra_dir TEXT, n_exp INTEGER);
  CREATE TABLE IF NOT EXISTS exposures (exp_id TEXT PRIMARY KEY, name TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS tile_exposures (tile_id TEXT, exp_id TEXT, PRIMARY KEY (tile_id, exp_id));
`);
for (const { id, lists } of listed) {
  database.run('INSERT OR REPLACE INTO tiles VALUES (?, ?, ?)', [id, id.split('.')[0], lists.exposure.length]);
  database.run('DELETE FROM tile_exposures WHERE tile_id = ?', [id]);
  for (const exposure of lists.exposure) {
    database.run('INSERT OR IGNORE INTO exposures VALUES (?, ?)', [exposure.id, exposure.name]);
    database.run('INSERT INTO tile_exposures VALUES (?, ?)', [id, exposure.id]);
  }
}
database.exec('COMMIT');
database.close();
fs.renameSync(draft, indexFile);
fs.rmSync(draftDir, { recursive: true });

const indexed = new Set(listed.map(({ id }) => id));
const missing = wanted.filter((id) => !indexed.has(id));
fs.mkdirSync(dirname(missingFile), { recursive: true });
fs.writeFileSync(missingFile, `${JSON.stringify(missing, null, 2)}\n`);
console.log(`${indexed.size} tiles indexed, ${missing.length} missing`);
