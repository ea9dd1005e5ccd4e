import { ExitCode, messageOf } from '../common/errors.ts';
import { Monitoring } from '../monitor/monitoring.ts';
import type { Session } from '../run/session.ts';
import { STOPPING_SIGNALS } from './live/terminal.ts';

/** What follows the closing of the run folder: the monitor's reports, then `upload_all`. Gives the run's exit code. */
export async function wrapUp(session: Session, exitCode: ExitCode): Promise<ExitCode> {
  const aborter = new AbortController();
  const { signal } = aborter;
  for (const [name, code] of Object.entries(STOPPING_SIGNALS)) process.once(name, () => aborter.abort(code));

  await reportHardware(session, signal);
  const wasStopped = signal.aborted || exitCode === ExitCode.interrupted || exitCode === ExitCode.terminated;
  const isFine = await uploadRunFolder(session, wasStopped, signal);
  if (signal.aborted) return signal.reason;
  return isFine || exitCode !== ExitCode.done ? exitCode : ExitCode.taskFailed;
}

async function reportHardware({ hooks, office }: Session, signal: AbortSignal): Promise<void> {
  const monitoring = hooks.find((hook) => hook instanceof Monitoring);
  if (!monitoring || monitoring.consumers.size === 0) return;
  try {
    const { writeMonitorReports } = await import('../monitor/reports/index.ts');
    office.notice(`Hardware use: ${await writeMonitorReports(monitoring, office.layout.recipe.name, signal)}`);
  } catch (error) {
    if (!signal.aborted) monitoring.warn(`The monitor's reports cannot be written: ${messageOf(error)}`);
  }
}

async function uploadRunFolder(session: Session, wasStopped: boolean, signal: AbortSignal): Promise<boolean> {
  const { office } = session;
  const { uploadAll } = office.layout.recipe;
  if (!uploadAll) return true;
  office.notice(
    wasStopped ? 'The run was stopped, so upload_all is left out.' : 'Zipping and uploading the run folder.',
  );
  if (wasStopped) return true;
  const { Uploader } = await import('../uploads/uploader.ts');
  return new Uploader(office, signal).sendRunFolder(uploadAll, session.context());
}
