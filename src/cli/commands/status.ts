import { ExitCode } from '../../common/errors.ts';
import { hasEntry } from '../../common/files.ts';
import { type JsonOptions, print, printJson, wantsJson } from '../../common/print.ts';
import { journalPath } from '../../journal/history.ts';
import { type CampaignOptions, locate } from '../../run/locate.ts';
import { submissionsOf } from '../../run/submissions.ts';
import { canBrowse } from '../../views/live/terminal.ts';
import { type Status, statusOf } from '../../views/status.ts';
import { openView } from '../reading.ts';

export interface StatusOptions extends CampaignOptions, JsonOptions {
  readonly all?: boolean;
  readonly watch?: boolean;
}

export async function main(options: StatusOptions): Promise<ExitCode> {
  if (options.target && options.watch) return (await import('../../remote/client/status-watch.ts')).watchThere(options);
  if (options.target) return (await import('../../remote/client/read.ts')).readThere('status', [], options);
  if (options.watch) return watch(options);
  const view = await openView(options);
  const status = statusOf(
    view,
    view.driver,
    await submissionsOf(view.history.stateDir, view.history.state, view.driver),
  );
  if (wantsJson(options)) await printJson(status, options.query);
  else
    print(
      (await import('../../views/status-text.ts'))
        .statusText(status, options.all === true, options.file !== undefined)
        .join('\n'),
    );
  return exitCodeOf(status);
}

async function watch(options: StatusOptions): Promise<ExitCode> {
  const { stateDir } = await locate(options);
  // What `status` would refuse is refused here too, without reading a long journal twice.
  if (!options.file && (options.set || options.artifact || !hasEntry(journalPath(stateDir)))) await openView(options);
  const watcher = new (await import('../../views/live/watcher.ts')).Watcher(stateDir);
  if (!wantsJson(options) && canBrowse(process.stdout))
    return (await import('../../views/live/browse.ts')).browse(watcher);
  const scene = await (await import('../../views/live/plain-watch.ts')).watchPlainly(watcher, options);
  return wantsJson(options) ? exitCodeOf(scene) : main({ ...options, watch: false });
}

function exitCodeOf({ state }: Pick<Status, 'state'>): ExitCode {
  return state === 'unknown' ? ExitCode.unknown : ExitCode.done;
}
