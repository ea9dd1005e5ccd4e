import { closeSync, openSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { version } from '../../../package.json';
import { ifPresent, stampOf, writeWhole } from '../../common/files.ts';
import { type History, journalPath } from '../../journal/history.ts';
import { decodeLine, encodeLine, forEachLine } from '../../journal/lines.ts';
import type { JournalRecord } from '../../journal/records.ts';
import { viewOfState } from '../view.ts';
import { reportOf } from './report.ts';

/** What a saved report was made from. */
interface Source {
  readonly version: string;
  readonly journalLength: number;
  readonly reportStamp: string;
}

/**
 * Keeps what `report --json` prints in the state, and gives its path. Only for the holder of the lease, once its journal
 * is flushed. A run that recorded nothing leaves the file as it is, so it costs no more for having `on_finish`.
 */
export function saveReport(history: History): string {
  const { stateDir } = history;
  const [path, sourcePath] = [join(stateDir, 'report.json'), join(stateDir, 'report.source')];
  const stamp = (): string => ifPresent(path, () => stampOf(statSync(path))) ?? '';
  const last = ifPresent(sourcePath, () => decodeLine<Source>(readFileSync(sourcePath).subarray(0, -1)));
  if (last?.version === version && last.reportStamp === stamp() && isIdleSince(stateDir, last.journalLength))
    return path;
  writeWhole(path, `${JSON.stringify(reportOf(viewOfState(history, false)))}\n`, { flush: true });
  const source: Source = { version, journalLength: statSync(journalPath(stateDir)).size, reportStamp: stamp() };
  writeWhole(sourcePath, encodeLine(source));
  return path;
}

/** Whether runs have only begun and ended since this offset, and at least the present one has. */
function isIdleSince(stateDir: string, offset: number): boolean {
  const fd = openSync(journalPath(stateDir), 'r');
  let [hasRun, isIdle] = [false, true];
  forEachLine(fd, offset, (line) => {
    const type = decodeLine<JournalRecord>(line)?.t;
    hasRun ||= type === 'run';
    isIdle = type === 'run' || type === 'finish';
    return isIdle;
  });
  closeSync(fd);
  return hasRun && isIdle;
}
