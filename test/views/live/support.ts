import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { commandLine } from '../../../src/common/shell.ts';
import { items } from '../../support/campaign.ts';
import { terminal } from '../../support/tmux.ts';
import { bundle, until } from '../../support/workspace.ts';

/** Holds a task until the test writes the file `name`. */
export const gate = (name) => `until [[ -e $HERE/${name} || ! -d $HERE ]]; do sleep 0.05; done`;

/** `first` is done at once. Of `work`, b fails, c succeeds and a waits for the file `go`; `last` follows it. */
export function halfWay(t, options = {}) {
  // Before the workspace is made, so that this runs before it is removed.
  t.after(() => spawnSync(process.execPath, [bundle, 'cancel', '--wait', '10'], { cwd: place.dir }));
  const script = [
    'echo made > store',
    'case ${{ unit.id }} in',
    `  a) echo waiting; ${gate('more')}; cat "$HERE/more"; ${gate('go')} ;;`,
    '  b) [[ -e $HERE/mended ]] || { echo "No stars in image 7"; exit 3; } ;;',
    'esac',
  ];
  const tasks = {
    first: {},
    work: { depends_on: ['first'], script, products: { store: { path: 'store', temporary: true, size: '1M' } } },
    last: { depends_on: ['work'] },
  };
  const place = items(t, tasks, { files: { 'items.txt': 'a\nb\nc\n' }, campaign: { disk_budget: '10M' }, ...options });
  return Object.assign(place, {
    startRun: (...args) => place.start('run', '-j', '3', ...args),
    isHalfWay: () =>
      until(async () => {
        const { stdout } = await place.spflow('status', '--query', '[counts.work.failed, counts.last.done]');
        return stdout.trim() === '[1,1]';
      }),
    finish() {
      place.write('more', '');
      place.write('go', '');
    },
  });
}

/** A bash in tmux, in the workspace. `spflow` is a command there, and colour is allowed. */
export async function shell(t, place, size = {}) {
  const launcher = `#!/bin/sh\nexec ${commandLine([process.execPath, bundle])} "$@"\n`;
  fs.writeFileSync(place.path('../spflow'), launcher, { mode: 0o755 });
  const unset = { NO_COLOR: undefined, FORCE_COLOR: undefined, CI: undefined };
  const env = { ...unset, LC_ALL: 'C.UTF-8', PATH: `${place.path('..')}:${place.env.PATH}` };
  const bash = ['env', 'PS1=$ ', 'HISTFILE=/dev/null', 'bash', '--norc', '--noprofile'];
  const { tmux, press } = terminal(t, place, bash, { ...size, env });
  const screen = (...flags) => tmux('capture-pane', '-p', ...flags);
  const ask = (format) => tmux('display-message', '-p', format).trim();
  let marks = 0;
  const term = {
    screen,
    ask,
    press,
    enter: (command) => press(command, 'Enter'),
    close: () => tmux('respawn-pane', '-k', 'true'),
    resize: (x, y) => tmux('resize-window', '-x', `${x}`, '-y', `${y}`),
    /** Waits until the rows match all the patterns at once, and gives them. */
    async shows(...patterns) {
      let text = '';
      const matches = () => {
        text = screen();
        return patterns.every((pattern) => pattern.test(text)) || pause(40);
      };
      await until(matches).catch(() => assert.fail(`${patterns.join(' and ')} never showed on:\n${text}`));
      return text;
    },
    /** Waits for the shell to have the terminal again as it was, and gives the last command's exit code. */
    async isBack() {
      await until(() => ask('#{pane_current_command} #{alternate_on}') === 'bash 0' || pause(40));
      const mark = `mark${++marks}`;
      term.enter(`echo "${mark}=$? $(stty -a | grep -ow -e '-\\?icanon' -e '-\\?echo' | xargs)."`);
      const pattern = new RegExp(`${mark}=(\\d+) (.*)\\.`);
      const [, code, modes] = pattern.exec(await term.shows(pattern));
      assert.equal(modes, 'icanon echo');
      assert.equal(ask('#{alternate_on} #{cursor_flag} #{wrap_flag}'), '0 1 1');
      return Number(code);
    },
  };
  await term.shows(/^\$/m);
  return term;
}
