import { flatGroup } from 'd3-array';
import { sum } from '../common/collections.ts';
import { formatSize } from '../common/quantities.ts';
import { sparseTable } from '../common/table.ts';
import { firstLines, printable, titled } from '../common/wording.ts';
import { counted } from '../common/words.ts';
import type { Removable, Survey, Why } from './survey.ts';

const MOST_LEFT = 10;
const TITLES: Record<Why, string> = {
  dropped_unit: 'dropped units',
  dropped_task: 'dropped task',
  selected: 'selected',
  failed_copy: 'failed attempts',
  kept_copy: 'kept copies',
};

export function amountOf(removable: readonly Removable[]): string {
  return `${counted(removable.length, 'path')}, ${formatSize(sum(removable.map(({ bytes }) => bytes)))}`;
}

/** A row for each reason and task. */
export function removableTable(removable: readonly Removable[]): string[] {
  const ordered = Object.keys(TITLES).flatMap((why) => removable.filter((one) => one.why === why));
  const rows = flatGroup(
    ordered,
    ({ why }) => why,
    ({ output }) => output?.key.task ?? '',
  ).map(([why, task, alike]) => {
    const size = formatSize(sum(alike.map(({ bytes }) => bytes)));
    return [TITLES[why], task, alike.length, size, printable(alike[0]?.path ?? '')];
  });
  return sparseTable(['from', 'task', 'paths', 'size', 'such as'], rows);
}

export function leftLines({ left, unfound }: Survey): string[] {
  const all = left.map(({ path, why }) => printable(`${path} ${why}`));
  const lines = [...firstLines(all, MOST_LEFT, ' (--json lists them)')];
  if (unfound > 0)
    lines.push(`${counted(unfound, 'product')} of dropped tasks, found in neither a unit's folder nor the workspace`);
  return titled('Left alone:', lines);
}
