import { oneLine } from '../../common/wording.ts';
import { grouped, shortened } from '../../common/words.ts';
import type { Graph } from '../../plan/graph.ts';
import type { Stage } from '../../plan/stages.ts';
import type { TaskRow } from '../report/totals.ts';
import { layOut, MAX_PARTS, pixelWidthOf } from '../visualize/layout.ts';
import type { TaskGraph } from './types.ts';

const BOX = { height: 34, leastWidth: 150, aroundText: 44 };
const SPACING = { across: 14, down: 26, margin: 2 };

interface Wait {
  readonly from: string;
  readonly to: string;
  /** It only orders the two, or `from` lists the units of `to`. */
  readonly dashed: boolean;
}

export function taskGraphOf({ stages }: Graph, rows: readonly TaskRow[]): TaskGraph | undefined {
  if (stages.length === 0 || stages.length > MAX_PARTS) return undefined;
  const totals = new Map(rows.map(({ task, total }) => [task, total]));
  const boxes = stages.map(({ name: task }, index) => {
    const [label, total] = [shortened(oneLine(task), 40), grouped(totals.get(task) ?? 0)];
    const width = Math.max(BOX.leastWidth, pixelWidthOf(`${label}${total}/${total}`) + BOX.aroundText);
    return { id: `t${index}`, task, label, width, height: BOX.height };
  });
  const laid = layOut(boxes, directWaits(stages), SPACING);
  return (
    laid && {
      width: laid.width,
      height: laid.height,
      boxes: laid.frames.map(([{ task, label }, { x, y, width, height }]) => ({ x, y, width, height, task, label })),
      arrows: laid.routes.map(([{ dashed }, { line, head }]) => ({ line, head, dashed })),
    }
  );
}

/** Leaves out each wait that others imply. */
function directWaits(stages: readonly Stage[]): Wait[] {
  const ancestors = new Map<Stage, bigint>();
  const bitOf = (stage: Stage): bigint => 1n << BigInt(stages.indexOf(stage));
  const idOf = (stage: Stage): string => `t${stages.indexOf(stage)}`;
  return stages.flatMap((to) => {
    const sources = new Map(to.of.line.flatMap(({ lister }) => (lister ? [[lister, true as boolean]] : [])));
    for (const link of to.links) if (!link.implied) sources.set(link.to, link.orderOnly);
    const froms = [...sources.keys()];
    const indirect = froms.reduce((all, from) => all | (ancestors.get(from) ?? 0n), 0n);
    const direct = froms.reduce((all, from) => all | bitOf(from), 0n);
    ancestors.set(to, indirect | direct);
    return [...sources].flatMap(([from, dashed]) =>
      indirect & bitOf(from) ? [] : { from: idOf(from), to: idOf(to), dashed },
    );
  });
}
