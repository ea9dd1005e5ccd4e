import { setTimeout as pause } from 'node:timers/promises';
import { ExitCode, UserError } from '../../common/errors.ts';
import { print, printJson, remark, wantsJson } from '../../common/print.ts';
import { isoTime, printable } from '../../common/wording.ts';
import { HEADLINES } from '../status-text.ts';
import { figuresJson, plainLine } from './figures.ts';
import { LineTimer } from './timing.ts';
import type { LiveView, Watcher } from './watcher.ts';

const POLL_MS = 500;

/** Prints a line now and then until no driver is at work and no shepherd is to come, and gives the last view. */
export async function watchPlainly(watcher: Watcher, options: { json?: boolean; query?: string }): Promise<LiveView> {
  const lineTimer = new LineTimer();
  let hasReader = true;
  process.stdout.once('error', () => (hasReader = false));
  let told: { state?: string; trouble?: string } = {};
  for (; ; await pause(POLL_MS)) {
    const view = await watcher.look();
    const { state, tally, submissions } = view;
    const { trouble } = watcher;
    const isOver = !hasReader || (!view.driver && (state === 'done' || submissions.shepherds.length === 0));
    if (trouble && isOver) throw new UserError(trouble, ExitCode.unknown);
    if (trouble && trouble !== told.trouble) remark(trouble);
    const now = Date.now();
    const isTurn = state !== told.state;
    const isDue = !trouble && (isTurn || lineTimer.mayBeDue(now)) && (lineTimer.takes(tally, now) || isTurn);
    told = { state, trouble };
    if (isDue && wantsJson(options)) {
      const { name } = view.overview.graph.outline;
      await printJson({ at: isoTime(now), workflow: name, state, ...figuresJson(tally, now) }, options.query);
    } else if (isDue && !isOver) {
      const line = plainLine(tally, now, lineTimer.takesFailure(tally));
      print(printable(view.driver ? line : `It ${HEADLINES[state]}: ${line}`));
    }
    if (isOver) return view;
  }
}
