import { RUNS_ON } from '../backends/batch-system.ts';
import { getOrCreate } from '../common/collections.ts';
import { formatDuration, formatSize } from '../common/quantities.ts';
import { longTable, sparseTable } from '../common/table.ts';
import { labelled, localTime, paragraphs, printable, timeSince } from '../common/wording.ts';
import { counted, grouped, someOf } from '../common/words.ts';
import { recordedSettings } from '../recipe/settings.ts';
import { type CountsByTask, progressOf, SHOWN, totalOf } from './counts.ts';
import type { RunningAttempt, Status, UnitCount } from './status.ts';
import { waiverLines } from './waivers.ts';

const MOST_RUNNING = 10;
export const HEADLINES: Record<Status['state'], string> = {
  not_started: 'has not been run',
  queued: 'has a shepherd job, and no driver at present',
  unknown: 'has a job whose fate is unknown',
  running: 'is running',
  done: 'is done',
  failed: 'has failures',
  unfinished: 'is unfinished, and not running',
};

export function statusText(status: Status, all: boolean, seesEdits: boolean): string[] {
  const some = (names: readonly string[]): string => someOf(names, all ? names.length : 5);
  const total = totalOf(status.counts);
  const headline = `${status.workflow || 'The workflow'} ${HEADLINES[status.state]}`;
  return paragraphs(
    [total.total > 0 ? `${headline}: ${progressOf(total)}.` : `${headline}.`],
    countsTable(status.counts),
    labelled({
      Driver: describeDriver(status),
      'Last run': status.driver ? undefined : describeLastRun(status),
      Shepherd: status.shepherds.map(
        ({ job, note, after }) =>
          `${job ? `job ${job}` : 'one with no id'}: ${note}${after ? `; the successor of job ${after}` : ''}`,
      ),
      Allocations: describeJobs(status, all),
      Units: status.units.map(describeUnits),
      Temporary: describeTemporary(status),
      Failed: status.failed.length > 0 ? `${some(status.failed)}; see "spflow report"` : undefined,
      Waived: waiverLines(status.waivers, all),
      'Failed files': some(status.failed_products),
      Kept: status.kept.length > 0 ? `${some(status.kept)}; yours to use or delete` : undefined,
      Interrupted: some(status.interrupted.map(({ instance }) => instance)),
      State: status.state_dir,
      Edits:
        recordedSettings(status).continues && status.state === 'done' && !seesEdits
          ? 'not looked for; add -f RECIPE to see what they would redo'
          : undefined,
    }),
    runningTable(status.running, all ? status.running.length : MOST_RUNNING),
  ).map(printable);
}

/** One line for each note, or for all the running batch jobs of a backend. */
function describeJobs({ allocations, shepherds }: Status, all: boolean): string[] {
  const groups = new Map<string, string[]>();
  for (const { backend, job, note, [RUNS_ON]: nodes } of allocations) {
    const shown = all || allocations.length <= MOST_RUNNING || nodes === undefined ? note : 'running';
    getOrCreate(groups, `(${backend}): ${shown}`, () => []).push(job ?? 'with no id');
  }
  const lines = [...groups].map(([how, ids]) =>
    ids.length === 1
      ? `job ${ids[0]} ${how}`
      : `${counted(ids.length, 'job')} ${how} (${someOf(ids, all ? ids.length : 3)})`,
  );
  if (!allocations.some(({ state }) => state === 'orphaned')) return lines;
  const remedy =
    shepherds.length > 0 ? 'the next shepherd takes them over' : 'run again, or end them with "spflow cancel"';
  return [...lines, `These have no driver and may still be running: ${remedy}.`];
}

function describeDriver({ driver }: Status): string | undefined {
  return driver
    ? `pid ${driver.pid} on ${driver.host}, since ${localTime(driver.since)} (${timeSince(driver.since)})`
    : undefined;
}

function describeLastRun({ last_run: run }: Status): string | undefined {
  if (!run) return undefined;
  if (!run.ended) return `began ${localTime(run.started)}; its driver died before the end`;
  const took = formatDuration((Date.parse(run.ended) - Date.parse(run.started)) / 1000);
  return `ended ${localTime(run.ended)} with exit ${run.exit_code}, after ${took}`;
}

function describeUnits({ kind, listed, of, lists_to_come: toCome }: UnitCount): string {
  const more = of ? `, and those of ${counted(toCome, `${of} unit`)} not yet listed` : '; the list is yet to be made';
  return `${kind}: ${grouped(listed)}${toCome > 0 ? more : ''}`;
}

function describeTemporary({ temporary }: Status): string | undefined {
  const { products, bytes, estimated_bytes: estimated, held_by_failures: held } = temporary;
  if (products === 0) return undefined;
  const sizes = [
    bytes > estimated && `${formatSize(bytes - estimated)} measured`,
    estimated > 0 && `${formatSize(estimated)} estimated from declared sizes`,
  ].filter(Boolean);
  const size = sizes.length > 0 ? `, ${sizes.join(' and ')}` : '';
  return `${counted(products, 'product')} on disk${size}${held > 0 ? `; failed and blocked work holds ${formatSize(held)} of that` : ''}`;
}

/** Those that have run longest come first. */
function runningTable(running: readonly RunningAttempt[], most: number): string[] {
  const rows = running
    .slice(0, most)
    .map(({ instance, since, attempt, host, job, note = host, [RUNS_ON]: nodes }) => [
      instance,
      timeSince(since),
      attempt,
      (nodes ?? note) + (job ? ` (job ${job})` : ''),
    ]);
  const left = running.length - rows.length;
  return [
    ...longTable(['running', 'for', 'attempt', 'on'], rows),
    ...(left > 0 ? [`... and ${grouped(left)} more (--all shows them)`] : []),
  ];
}

/** Zeros are left blank and columns of zeros left out, so that the eye falls on what is there. */
export function countsTable(counts: CountsByTask): string[] {
  const isKept = (column: string): boolean => column === 'total' || column === 'done';
  const rows = Object.entries(counts).map(([task, row]) => [
    task,
    ...SHOWN.map((column) => row[column] || (isKept(column) ? 0 : '')),
  ]);
  return sparseTable(['task', ...SHOWN], rows);
}
