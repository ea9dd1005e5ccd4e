import { oneLine } from '../../common/wording.ts';
import { grouped, shortened } from '../../common/words.ts';
import type { Graph } from '../../plan/graph.ts';
import type { Stage } from '../../plan/stages.ts';
import type { TaskRow } from '../report/report.ts';
import { layOut, MAX_PARTS, widthOf } from '../visualize/layout.ts';
import type { TaskGraph } from './types.ts';

const BOX = { height: 34, leastWidth: 150, aroundText: 44 };
const SPACING = { across: 14, down: 26, margin: 2 };

interface Wait {
  readonly from: Stage;
  readonly to: Stage;
  /** It only orders the two, or `from` lists the units of `to`. */
  readonly dashed: boolean;
}

export function taskGraphOf({ stages }: Graph, rows: readonly TaskRow[]): TaskGraph | undefined {
  if (stages.length === 0 || stages.length > MAX_PARTS) return undefined;
  const totals = new Map(rows.map(({ task, total }) => [task, total]));
  const ids = new Map(stages.map((stage, index) => [stage, `t${index}`]));
  const labels = stages.map(({ name }) => shortened(oneLine(name), 40));
  const waits = directWaits(stages);
  const laid = layOut(
    stages.map((stage, index) => {
      const total = grouped(totals.get(stage.name) ?? 0);
      const width = Math.max(BOX.leastWidth, widthOf(`${labels[index]}${total}/${total}`) + BOX.aroundText);
      return { id: ids.get(stage)!, width, height: BOX.height };
    }),
    waits.map(({ from, to }) => ({ from: ids.get(from)!, to: ids.get(to)! })),
    SPACING,
  );
  return (
    laid && {
      width: laid.width,
      height: laid.height,
      boxes: laid.frames.map(({ x, y, width, height }, index) => ({
        x,
        y,
        width,
        height,
        task: stages[index]!.name,
        label: labels[index]!,
      })),
      arrows: laid.routes.map(({ line, head }, index) => ({ line, head, dashed: waits[index]!.dashed })),
    }
  );
}

/** Leaves out each wait that others imply. */
function directWaits(stages: readonly Stage[]): Wait[] {
  const bits = new Map(stages.map((stage, index) => [stage, 1n << BigInt(index)]));
  const ancestors = new Map<Stage, bigint>();
  return stages.flatMap((to) => {
    const sources = new Map(to.of.line.flatMap(({ lister }) => (lister ? [[lister, true as boolean]] : [])));
    for (const link of to.links) if (!link.implied) sources.set(link.to, link.orderOnly);
    const indirect = [...sources.keys()].reduce((all, from) => all | ancestors.get(from)!, 0n);
    ancestors.set(
      to,
      [...sources.keys()].reduce((all, from) => all | bits.get(from)!, indirect),
    );
    return [...sources].flatMap(([from, dashed]) => (indirect & bits.get(from)! ? [] : [{ from, to, dashed }]));
  });
}
