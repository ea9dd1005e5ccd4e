import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { repository, workspace } from '../support/workspace.ts';

test('reads wait for a descriptor, and thousands at once leave some for others', (t) => {
  const place = workspace(t, {
    'log.txt': 'line\n',
    'read.mts': `
      import { closeSync, openSync } from 'node:fs';
      import { readIfPresent } from '${join(repository, 'src/common/files.ts')}';
      import { readLogLines } from '${join(repository, 'src/probes/log-lines.ts')}';
      const path = process.argv[2];
      const taken = [];
      try {
        for (;;) taken.push(openSync(path));
      } catch {}
      setTimeout(() => {
        taken.forEach((fd) => closeSync(fd));
        setInterval(() => closeSync(openSync(path)), 1).unref();
      }, 50);
      let lines = 0;
      const read = () => Promise.all([readIfPresent(path), readLogLines({ path, from: 0 }, () => lines++)]);
      const texts = await Promise.all(Array.from({ length: 2000 }, read));
      console.log(lines, texts.filter(([text]) => String(text) === 'line\\n').length);`,
  });
  const argv = [process.execPath, '--import=tsx', place.path('read.mts'), place.path('log.txt')];
  const options = { cwd: repository, encoding: 'utf8' };
  assert.equal(execFileSync('bash', ['-c', 'ulimit -n 128; exec "$@"', '-', ...argv], options), '2000 2000\n');
});
