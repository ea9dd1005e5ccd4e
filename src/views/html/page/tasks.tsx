import type { JSX } from 'preact';
import { formatCoreTime } from '../../../common/quantities.ts';
import { grouped } from '../../../common/words.ts';
import type { TaskRow } from '../../report.ts';
import { Section, Table } from './parts.tsx';
import { Bar, STATES } from './states.tsx';

export function Tasks({ tasks }: { tasks: readonly TaskRow[] }): JSX.Element {
  const columns = (['total', ...STATES, 'reclaimed'] as const).filter((column) => tasks.some((row) => row[column] > 0));
  const rows = tasks.map((row) => [
    <code key="task">{row.task}</code>,
    <Bar key="bar" counts={row} />,
    ...columns.map((column) => row[column] > 0 && grouped(row[column])),
    row.core_seconds > 0 && formatCoreTime(row.core_seconds),
  ]);
  const head = ['Task', 'Progress', ...columns.map((column) => `${column}#`), 'Core time reserved#'];
  return (
    <Section id="tasks" title="Tasks" note="in instances; warned ones are counted in done too">
      <Table head={head} rows={rows} />
    </Section>
  );
}
