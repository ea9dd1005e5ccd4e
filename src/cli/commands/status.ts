import { liveDriver } from '../../backends/shepherds.ts';
import { ExitCode } from '../../common/errors.ts';
import { hasEntry } from '../../common/files.ts';
import { type JsonOptions, printResult, wantsJson } from '../../common/print.ts';
import { journalPath } from '../../journal/history.ts';
import { type CampaignOptions, locate } from '../../run/locate.ts';
import { submissionsOf } from '../../run/submissions.ts';
import { canBrowse } from '../../views/live/terminal.ts';
import type { Status } from '../../views/status.ts';
import { statusText } from '../../views/status-text.ts';
import { lookUpStatus, openView } from '../reading.ts';

interface StatusOptions extends CampaignOptions, JsonOptions {
  readonly all?: boolean;
  readonly watch?: boolean;
}

export async function main(options: StatusOptions): Promise<ExitCode> {
  if (options.target && options.watch)
    return (await import('../../remote/client/status-watch.ts')).watchThere(options.target, options);
  if (options.target) return (await import('../../remote/client/read.ts')).statusThere(options.target, options);
  if (options.watch) return watch(options);
  const status = await lookUpStatus(await openView(options));
  await printResult(options, status, () => [
    statusText(status, options.all === true, options.file !== undefined).join('\n'),
  ]);
  return exitCodeOf(status);
}

async function watch(options: StatusOptions): Promise<ExitCode> {
  const { stateDir } = await locate(options);
  // What `status` would refuse is refused here too, without reading a long journal twice.
  if (!options.file && (options.set || options.artifact || !hasEntry(journalPath(stateDir)))) await openView(options);
  const watcher = new (await import('../../views/live/watcher.ts')).Watcher(stateDir, { liveDriver, submissionsOf });
  if (!wantsJson(options) && canBrowse(process.stdout))
    return (await import('../../views/live/browse.ts')).browse(watcher);
  const view = await (await import('../../views/live/plain-watch.ts')).watchPlainly(watcher, options);
  return wantsJson(options) ? exitCodeOf(view) : main({ ...options, watch: false });
}

function exitCodeOf({ state }: Pick<Status, 'state'>): ExitCode {
  return state === 'unknown' ? ExitCode.unknown : ExitCode.done;
}
