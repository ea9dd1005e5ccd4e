import assert from 'node:assert/strict';
import { test } from 'node:test';
import { offered, pipeline } from '../../inspect/support.ts';
import { requires } from '../../support/services.ts';
import { terminal } from '../../support/tmux.ts';
import { bundle } from '../../support/workspace.ts';
import { backends, containers } from './support.ts';

test('a failure is rerun by hand in its container, which has a terminal', requires('docker', 'tmux'), async (t) => {
  const place = pipeline(t, { top: { backends: backends() }, files: { broken: '', 'items.txt': 'a\n' } });
  await place.ranExiting(1);
  const screen = terminal(t, place, [process.execPath, bundle, ...offered(place.output, 'shell')]);
  await screen.shows(/exited with 1, at sflow.*\(fit\[a\]\) a [$#]/s);
  screen.type('test -e /.dockerenv && rm "$HERE/broken"; rerun; cat fit.txt; exit\n');
  await screen.shows(/^fitted$.*does not count/ms);
  assert.deepEqual(containers(), []);
});
