import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { decodeLine, encodeLine } from '../../src/journal/lines.ts';
import './services.ts';
import { items } from './campaign.ts';
import { bundle, until } from './workspace.ts';

export const STATE = 'products/.spflow';
export const waitForGo = 'until [[ -e $HERE/go || ! -d $HERE ]]; do sleep 0.1; done';

/** A campaign whose `first` succeeds at once and whose `work` waits for the file `go`. It is cancelled after the test. */
export function waiting(t, options = {}, work = {}) {
  // Before the workspace is made, so that this runs before it is removed.
  t.after(() => spawnSync(process.execPath, [bundle, 'cancel', '--wait', '10'], { cwd: place.dir }));
  const tasks = { first: {}, work: { depends_on: ['first'], script: ['echo $$ > "$HERE/pid"', waitForGo], ...work } };
  const place = items(t, tasks, { ...options, files: { 'items.txt': 'a\n' } });
  const leasePath = () => `${STATE}/${readdirSync(place.path(STATE)).find((name) => /^lease\.\d+$/.test(name))}`;
  return Object.assign(place, {
    status: () => place.json('status'),
    untilState: (wanted) => until(async () => (await place.json('status')).state === wanted, wanted),
    /** Changes what the lease says of its holder. */
    editLease(changes) {
      const holder = decodeLine(Buffer.from(place.read(leasePath()).trimEnd()));
      place.write(leasePath(), encodeLine({ ...holder, ...changes }));
    },
  });
}

export function isAlive(pid) {
  const stat = spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).stdout;
  return /^[^Z]/.test(stat.trim());
}
