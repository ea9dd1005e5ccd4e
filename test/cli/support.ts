import { chmodSync, readdirSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import '../support/services.ts';

/** A recipe for Slurm whose one task writes its variable TEXT to text.txt. */
export const onSlurm = (backend = {}, variables = {}) => ({
  version: '0.1',
  variables: { TEXT: 'plain', ...variables },
  backends: [{ name: 'cluster', type: 'slurm', ...backend }],
  workflow: { name: 'job', tasks: [{ name: 'write', script: ['printf %s "$TEXT" > text.txt'] }] },
});

/** Puts a bash script first on the workspace's PATH. */
export function fakeProgram(w, name, body) {
  w.write(`bin/${name}`, `#!/bin/bash\n${body}\n`);
  chmodSync(w.path('bin', name), 0o755);
  w.env.PATH = `${w.path('bin')}:${w.env.PATH}`;
}

/** The folder of the only bulk batch so far, and the rows of its results.csv. */
export function bulkResults(w) {
  const folder = `sflow_output/${readdirSync(w.path('sflow_output')).find((name) => name.startsWith('bulk_'))}`;
  return { folder, rows: parse(w.read(`${folder}/results.csv`), { columns: true }) };
}

export const directivesOf = (script) => [...script.matchAll(/^#SBATCH (.*)$/gm)].map(([, option]) => option);
