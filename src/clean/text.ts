import { sum } from '../common/collections.ts';
import { formatSize } from '../common/quantities.ts';
import { sparseTable } from '../common/table.ts';
import { indented, printable } from '../common/wording.ts';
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
  const groups = new Map<string, [Removable, ...Removable[]]>();
  for (const why of Object.keys(TITLES)) {
    for (const one of removable.filter((it) => it.why === why)) {
      const key = `${why} ${one.output?.key.task}`;
      if (groups.has(key)) groups.get(key)?.push(one);
      else groups.set(key, [one]);
    }
  }
  const rows = [...groups.values()].map((group) => {
    const [{ why, output, path }] = group;
    return [
      TITLES[why],
      output?.key.task ?? '',
      group.length,
      formatSize(sum(group.map(({ bytes }) => bytes))),
      printable(path),
    ];
  });
  return sparseTable(['from', 'task', 'paths', 'size', 'such as'], rows);
}

export function leftLines({ left, unfound }: Survey): string[] {
  const lines = left.slice(0, MOST_LEFT).map(({ path, why }) => printable(`${path} ${why}`));
  if (left.length > MOST_LEFT) lines.push(`and ${left.length - MOST_LEFT} more (--json lists them)`);
  if (unfound > 0)
    lines.push(`${counted(unfound, 'product')} of dropped tasks, found in neither a unit's folder nor the workspace`);
  return lines.length > 0 ? ['Left alone:', ...indented(lines)] : [];
}
