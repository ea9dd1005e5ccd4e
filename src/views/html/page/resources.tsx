import type { JSX } from 'preact';
import { formatCoreTime, formatDuration, formatSize } from '../../../common/quantities.ts';
import { grouped } from '../../../common/words.ts';
import type { RequestRow } from '../../report/requests.ts';
import type { TaskRow } from '../../report/totals.ts';
import type { PageData } from '../types.ts';
import { Bar, Section, Sign, STATES, Table } from './parts.tsx';

const FORMATS = { cpus: String, memory: formatSize, seconds: formatDuration };
const TIGHT = 0.8;

export function Resources({ data: { requests, betterRequests } }: { data: PageData }): JSX.Element {
  const title = 'Used against asked';
  if (requests.length === 0) return <Section id="resources" title={title} note="No instance has finished yet." />;
  const rows = requests.map((row) => [
    <code key="task">{row.task}</code>,
    grouped(row.instances),
    ...(['cpus', 'memory', 'seconds'] as const).map((what) => <Use key={what} row={row} what={what} />),
  ]);
  return (
    <Section id="resources" title={title} note="the most that one finished instance used">
      <Table head={['Task', 'Finished#', 'CPUs', 'Memory', 'Time']} rows={rows} />
      {betterRequests ? (
        <details class="advice">
          <summary>Better requests, as a fragment to pass with -f</summary>
          <pre>{betterRequests}</pre>
        </details>
      ) : (
        <p class="note advice">
          There is nothing to suggest:{' '}
          {requests.some(({ sampled }) => sampled > 0)
            ? 'no request that was measured is worth changing.'
            : 'no finished instance ran long enough for its CPUs and memory to be measured.'}
        </p>
      )}
    </Section>
  );
}

function Use({ row, what }: { row: RequestRow; what: keyof typeof FORMATS }): JSX.Element {
  const [used, asked, suggested] = [row[`${what}_used`], row[`${what}_asked`], row[`${what}_suggested`]];
  const format = FORMATS[what];
  const share = used !== null && asked ? used / asked : undefined;
  // A task that keeps its CPUs busy is in no danger.
  const isTight = what !== 'cpus' && (share ?? 0) > TIGHT;
  return (
    <div class="use">
      <span>
        {isTight && <Sign state="warned" />} {used === null ? <span class="note">not sampled</span> : format(used)}{' '}
        <span class="note">
          {asked ? (used === null ? `(${format(asked)} asked)` : `of ${format(asked)}`) : '(none asked)'}
        </span>
      </span>
      {suggested !== null && <span class="note">try {format(suggested)}</span>}
      {share !== undefined && (
        <span class={`gauge ${isTight ? 'warned' : 'running'}`}>
          <span style={{ width: `${100 * Math.min(1, share)}%` }} />
        </span>
      )}
    </div>
  );
}

export function Tasks({ tasks }: { tasks: readonly TaskRow[] }): JSX.Element {
  const columns = (['total', ...STATES, 'reclaimed'] as const).filter((column) => tasks.some((row) => row[column]));
  const rows = tasks.map((row) => [
    <code key="task">{row.task}</code>,
    <Bar key="bar" counts={row} />,
    ...columns.map((column) => (row[column] ? grouped(row[column]) : '')),
    row.core_seconds > 0 && formatCoreTime(row.core_seconds),
  ]);
  const head = ['Task', 'Progress', ...columns.map((column) => `${column}#`), 'Core time reserved#'];
  return (
    <Section id="tasks" title="Tasks" note="in instances; warned and skipped ones are counted in done too">
      <Table head={head} rows={rows} />
    </Section>
  );
}
