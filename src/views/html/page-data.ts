import { getOrCreate, sum } from '../../common/collections.ts';
import { looksSecret } from '../../common/secrets.ts';
import { oneLine } from '../../common/wording.ts';
import { grouped, shortened } from '../../common/words.ts';
import type { PositionOutline } from '../../journal/outline.ts';
import type { Graph, Instance } from '../../plan/graph.ts';
import type { Kind } from '../../plan/kinds.ts';
import { placerOf } from '../../plan/positions.ts';
import type { Stage } from '../../plan/stages.ts';
import { HIDDEN } from '../../recipe/concealed.ts';
import { countUnits, totalOf } from '../counts.ts';
import { reportFrom } from '../report/report.ts';
import { requestsFragment } from '../report/requests.ts';
import { instancesWithResults, resultGrid, resultRowsOf } from '../report/results.ts';
import { type TaskRow, Totals, type UnitRow } from '../report/totals.ts';
import type { Status } from '../status.ts';
import type { View } from '../view.ts';
import { layOut, MAX_PARTS, pixelWidthOf } from '../visualize/layout.ts';
import { cardsOf } from './cards.ts';
import type { Redact } from './redaction.ts';
import { timelineOf } from './timeline.ts';
import type { KindData, PageData, TaskGraph, TaskResults, UnitMap, UnitStatus } from './types.ts';

const MOST = {
  failures: 10_000,
  warnings: 2000,
  reasons: 50,
  parts: 2000,
  unitsOfPart: 200,
  checks: 200,
  results: 10_000,
};

interface PageRequest {
  readonly status: Status;
  readonly selectors: readonly string[];
  readonly selection: readonly Instance[] | undefined;
  /** Lifts the limits. */
  readonly all: boolean;
  readonly redact: Redact;
}

export async function pageDataOf(view: View, request: PageRequest): Promise<PageData> {
  const { status, selectors, selection, all, redact } = request;
  const { graph } = view.overview;
  const most = (what: keyof typeof MOST): number => (all ? Number.POSITIVE_INFINITY : MOST[what]);
  const totals = new Totals(view, selection);
  const report = reportFrom(totals);
  const reasons = report.reasons.slice(0, most('reasons'));
  const chosen = selection && new Set(selection.map(({ name }) => name));
  return {
    workflow: report.workflow,
    writtenAt: Date.now(),
    selectors,
    status: { state: status.state, state_dir: status.state_dir, temporary: status.temporary },
    total: totalOf(report.counts),
    tasks: report.tasks,
    kinds: kindsOf(graph, report.units, redact),
    graph: taskGraphOf(graph, report.tasks),
    past: timelineOf(view, status.driver !== null, chosen),
    ...(await cardsOf(view, { selection, warned: totals.warned, reasons, most, redact })),
    reasons: reasons.map((row) => ({ ...row, reason: redact(row.reason) })),
    checks: report.checks
      .filter(({ state }) => state === 'warned')
      .slice(0, most('checks'))
      .map((row) => ({ ...row, values: redact(row.values) })),
    waivers: report.waivers.map((row) => ({ ...row, reason: redact(row.reason), shortfall: redact(row.shortfall) })),
    losses: report.losses,
    parts: report.parts
      .slice(0, most('parts'))
      .map((row) => ({ ...row, units: row.units.slice(0, most('unitsOfPart')), unitCount: row.units.length })),
    results: taskResultsOf(view, selection, most('results'), redact),
    requests: report.requests,
    betterRequests: requestsFragment(report.requests).join('\n'),
  };
}

const IDS_SHOWN = 5;

function kindsOf(graph: Graph, units: readonly UnitRow[], redact: Redact): KindData[] {
  return graph.outline.kinds.flatMap(({ name, position }) => {
    const rows = units.filter(({ kind }) => kind === name);
    if (rows.length === 0) return [];
    const kind = graph.kindNamed(name);
    const map = position && kind && mapOf(position, graph, kind, rows, redact);
    return [{ name, counts: { ...countUnits(rows), skipped: rows.filter(isSkipped).length || undefined }, map }];
  });
}

function isSkipped({ skipped, total }: UnitRow): boolean {
  return skipped === total;
}

function mapOf(position: PositionOutline, graph: Graph, kind: Kind, rows: readonly UnitRow[], redact: Redact): UnitMap {
  const place = placerOf(position, graph, kind);
  const statuses: UnitStatus[] = [];
  const numbers = new Map<string, number>();
  const units: UnitMap['units'][number][] = [];
  const unplaced = new Map<string, { problem: string; count: number; ids: string[] }>();
  for (const row of rows) {
    const { unit: id, done, total, task, detail, blocked_by } = row;
    const state = isSkipped(row) ? 'skipped' : row.state;
    const placed = place(kind.units.find(id)!);
    if ('problem' in placed) {
      const group = getOrCreate(unplaced, placed.problem.replace(/["'].*["']/s, ''), () => ({
        problem: shortened(redact(oneLine(placed.problem)), 200),
        count: 0,
        ids: [],
      }));
      if (group.count++ < IDS_SHOWN) group.ids.push(id);
      continue;
    }
    const add = (): number => statuses.push({ state, done, total, task, detail: redact(detail), blocked_by }) - 1;
    units.push([id, placed.x, placed.y, getOrCreate(numbers, `${state} ${done} ${total} ${task} ${detail}`, add)]);
  }
  const [x, y] = position.axes ?? [];
  return {
    axes: [x ?? axisName(position.x), y ?? axisName(position.y)],
    statuses,
    units,
    unplaced: [...unplaced.values()],
  };
}

/** `${{ unit.ra }}` gives `ra`, and any other expression stands as it is written. */
function axisName(source: string): string {
  return shortened(oneLine(source.replace(/\$\{\{\s*|\s*\}\}/g, '').replace(/^unit\.(?=\w+$)/, '')), 60);
}

const BOX = { height: 34, leastWidth: 150, aroundText: 44 };
const SPACING = { across: 14, down: 26, margin: 2 };

interface Wait {
  readonly from: string;
  readonly to: string;
  /** It only orders the two, or `from` lists the units of `to`. */
  readonly dashed: boolean;
}

function taskGraphOf({ stages }: Graph, rows: readonly TaskRow[]): TaskGraph | undefined {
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
    const sources = new Map(to.of.above.flatMap(({ lister }) => (lister ? [[lister, true as boolean]] : [])));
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

const OWN = ['instance', 'state'] as const;
const LONGEST_CELL = 200;

/** A table for each task, since each has columns of its own. The tasks share `most` rows equally. */
function taskResultsOf(
  view: View,
  selection: readonly Instance[] | undefined,
  most: number,
  redact: Redact,
): TaskResults[] {
  const byTask = instancesWithResults(view, selection);
  const each = sum([...byTask.values()].map(({ length }) => length)) <= most ? most : Math.ceil(most / byTask.size);
  return [...byTask].map(([{ name: task }, own]) => {
    const { head, rows } = resultGrid(resultRowsOf(view, own.slice(0, each)), OWN);
    const isSecret = head.map((name) => looksSecret(name, ''));
    const shown = (cell: string, column: number): string => {
      if (column < OWN.length || cell === '') return cell;
      if (isSecret[column]) return HIDDEN;
      return Number.isFinite(Number(cell)) ? cell : shortened(redact(oneLine(cell)), LONGEST_CELL);
    };
    return { task, total: own.length, head: head.map(oneLine), rows: rows.map((row) => row.map(shown)) };
  });
}
